"""The base class of hardware operators, which are small immutable records.

Each states its reference, its output range, its foldings, its schedule and its cost. It hands
parameters and constant data to the back ends, which know no operator by name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.dataflow.schedule import Schedule
from finnlike.devices.family import Family
from finnlike.devices.resources import UNKNOWN, Resources
from finnlike.errors import InputError

_T = TypeVar("_T")

# The widest stream of Vitis HLS. A wider beat is split there, and chosen only where it is needed.
MAX_BEAT_BITS = 4096
# No beat is wider: tools need not take a longer vector in Verilog.
WIDEST_BEAT_BITS = 1 << 16
# The generated code counts a frame's beats, and those of a ring beyond it, in signed 32 bits.
MOST_BEATS = 1 << 30


@dataclass(frozen=True)
class Port:
    """One stream of an operator. Elements go in row-major order, `lanes` of them a beat."""

    datatype: DataType
    elements: int
    lanes: int

    @property
    def beats(self) -> int:
        return self.elements // self.lanes

    @property
    def bits(self) -> int:
        return self.lanes * self.datatype.bitwidth()


@dataclass(frozen=True, eq=False)
class Memory:
    """Constant data. The first axis is the address; the others, row-major, make up one word."""

    values: IntArray
    datatype: DataType
    style: str = "auto"  # or "block", "distributed"


class Flags(int):
    """A parameter that is a vector of bits, made from a string with the lowest bit first."""

    width: int

    def __new__(cls, bits: str) -> Self:
        flags = super().__new__(cls, bits[::-1], 2)
        flags.width = len(bits)
        return flags


@dataclass(frozen=True, eq=False)
class Kernel:
    """An instance of the template `name`, with everything that the template needs."""

    name: str
    parameters: Mapping[str, int | tuple[int, ...]]
    types: Mapping[str, DataType]
    memories: Mapping[str, Memory] = field(default_factory=dict)


class HlsForm(Enum):
    """What an operator is in C++.

    Unless it has a ring, it takes each beat of a `Buffered` input from the stream when a step needs
    it, and at most one a cycle.
    """

    FRAME_LOOP = auto()  # a process that ends after each frame, and is started again
    ENDLESS_LOOP = auto()  # a process whose loop asks `goes_on`
    RING = auto()  # the same, with the ring of its `Buffered` input, and no access that blocks
    STREAM = auto()  # no process: its input and output are one stream


def folding(default: _T, attribute: str) -> _T:
    """Declares a field that changes cost or timing but no result, stored as `attribute`."""
    return field(default=default, metadata={"folding": attribute})


@dataclass(frozen=True, eq=False, kw_only=True)
class HardwareOp(ABC):
    """One operator of a design: what it computes, how long it takes and what it costs.

    Fields are ints, strings, tuples of ints, data types or integer arrays.

    Streams hold two's-complement or unsigned integers, never BIPOLAR codes.
    """

    # The field that `typed` fills, for operators whose output type is not their input type.
    result_field: ClassVar[str | None] = None
    hls_form: ClassVar[HlsForm] = HlsForm.FRAME_LOOP
    has_registers: ClassVar[bool] = False  # whether the host addresses it over AXI-Lite

    @property
    def op_type(self) -> str:
        return type(self).__name__

    @property
    @abstractmethod
    def inputs(self) -> tuple[Port, ...]: ...

    @property
    @abstractmethod
    def outputs(self) -> tuple[Port, ...]: ...

    @abstractmethod
    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        """The outputs for these inputs, each of shape (frames, elements), in any integer type."""

    def output_range(self, *ranges: Range) -> Range:
        """Proven bounds of the output. The default suits operators that only move elements."""
        return ranges[0]

    def foldings(self) -> Iterator["HardwareOp"]:
        """Every legal way to build this operator. Some may be other operators."""
        yield self

    @property
    def cycles(self) -> int:
        """Cycles a frame when nothing stalls. Cheap, unlike the schedule."""
        return max(port.beats for port in (*self.inputs, *self.outputs))

    @abstractmethod
    def schedule(self) -> Schedule: ...

    def resources(self) -> Resources:
        """Estimated cells. Called for every folding, so it does not walk over constant data."""
        return UNKNOWN

    @abstractmethod
    def kernel(self) -> Kernel: ...

    def rtl_kernel(self) -> Kernel:
        """The kernel for the RTL, if that lays out its constants otherwise than the C++."""
        return self.kernel()

    @property
    def device_family(self) -> Family | None:
        """The field `family`, which only operators whose hardware differs by family have."""
        family = getattr(self, "family", None)
        return family if isinstance(family, Family) else None

    def for_family(self, family: Family) -> Self:
        changes: dict[str, Any] = {"family": family}
        return self if self.device_family in (None, family) else replace(self, **changes)

    def with_depth(self, depth: int) -> Self:
        """This operator with another size of ring for its `Buffered` input, in field `depth`."""
        changes: dict[str, Any] = {"depth": depth}
        return replace(self, **changes)

    def typed(self, *ranges: Range) -> Self:
        """This operator with exactly the output bits that these inputs need."""
        if self.result_field is None:
            return self
        changes: dict[str, Any] = {self.result_field: self.output_range(*ranges).datatype}
        return replace(self, **changes)

    @classmethod
    @cache
    def folding_fields(cls) -> Mapping[str, str]:
        """The fields declared with `folding`, by the names of their ONNX attributes."""
        return {f.metadata["folding"]: f.name for f in fields(cls) if "folding" in f.metadata}

    @property
    def folding(self) -> dict[str, int | str]:
        return {key: getattr(self, name) for key, name in self.folding_fields().items()}


def require_divisor(name: str, value: int, legal: tuple[int, ...]) -> None:
    if value not in legal:
        raise InputError(f"{name} must be one of {list(legal)}, not {value}")
