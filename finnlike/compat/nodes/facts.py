"""What a FINN-style node stores about its layers, so that it can answer without its model."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from finnlike.core.datatype import DataType


@dataclass(frozen=True)
class StreamTensor:
    """A stream of the design, as the tensor that a node reads or writes."""

    stream: str
    datatype: str
    shape: list[int]
    scale: float = 1.0  # a fixed-point tensor is the stream's integers times this

    @property
    def type(self) -> DataType:
        return DataType[self.datatype]


@dataclass(frozen=True)
class Facts:
    """A node's kind, its streams, and the layers that it stands for.

    A node without `layers` passes its stream on: its work is part of another's here.
    """

    kind: str
    inputs: list[StreamTensor]
    outputs: list[StreamTensor]
    layers: list[str] = field(default_factory=list)
    layer: str | None = None  # the one among them that the node's attributes fold
    style: str = "rtl"  # unless it is specialized otherwise
    choices: dict[str, list[int]] = field(default_factory=dict)  # with the legal PE and SIMD
    products: int = 0  # multiplications a frame

    def as_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @staticmethod
    def from_json(text: str | bytes) -> "Facts":
        values: dict[str, Any] = json.loads(text)
        for side in ("inputs", "outputs"):
            values[side] = [StreamTensor(**each) for each in values[side]]
        return Facts(**values)
