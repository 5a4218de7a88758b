"""What a model carries in its metadata from pass to pass, so that a saved one is complete.

FINN's passes come in any order, and each of our stages works on a whole model. So a rewritten
model keeps the one that it was made from, and a digest that tells whether it was edited since.
"""

import base64
import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

from onnx import AttributeProto, NodeProto, StringStringEntryProto, numpy_helper

from finnlike.core.graph.edits import keep_only
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.partition import is_streamlined
from finnlike.devices.target import DEFAULT_BOARD, DEFAULT_CLOCK_MHZ

SOURCE = "finnlike_source"
DATAFLOW = "finnlike_dataflow"
# The attribute in which a node under one of FINN's names says what it stands for.
FACTS = "finnlike"
_DIGEST = "finnlike_digest"
_NOTES = "finnlike_notes"


@dataclass
class Notes:
    """What the passes so far have said."""

    standalone_thresholds: bool | None = None
    pools_through_windows: bool | None = None
    strides_through_windows: bool = False
    input_thresholds: bool = False
    branches_abreast: bool = False
    old_names: bool = False
    board: str = DEFAULT_BOARD
    clock_ns: float = 1000 / DEFAULT_CLOCK_MHZ
    layers: dict[str, dict[str, Any]] = field(default_factory=dict)  # foldings, under our names

    @staticmethod
    def of(model: ModelWrapper) -> "Notes":
        return Notes(**json.loads(model.get_metadata_prop(_NOTES) or "{}"))

    def store(self, model: ModelWrapper) -> None:
        embed(model, _NOTES, json.dumps(asdict(self)))


def is_converted(model: ModelWrapper) -> bool:
    return has(model, DATAFLOW)


def has(model: ModelWrapper, key: str) -> bool:
    return any(entry.key == key for entry in model.model.metadata_props)


def as_text(model: ModelWrapper) -> str:
    return base64.b64encode(model.model.SerializeToString(deterministic=True)).decode()


def from_text(text: str) -> ModelWrapper:
    return ModelWrapper(base64.b64decode(text), fix_missing_initializer_valueinfo=False)


@lru_cache(maxsize=4)
def shared(text: str) -> ModelWrapper:
    """Like `from_text`, for callers that only read."""
    return from_text(text)


def take_over_metadata(model: ModelWrapper, former: ModelWrapper) -> None:
    """Copies the user's own metadata, which a stage that makes a new graph would lose."""
    for entry in (*former.model.metadata_props, *former.graph.metadata_props):
        if not entry.key.startswith("finnlike_"):
            model.set_metadata_prop(entry.key, entry.value)


def without_cargo(model: ModelWrapper) -> ModelWrapper:
    """A copy without the metadata that finnlike keeps in it."""
    unload(bare := ModelWrapper(model.model, make_deepcopy=True))
    return bare


def unload(model: ModelWrapper) -> list[StringStringEntryProto]:
    """Takes finnlike's metadata out of the model, and returns it for `load`."""
    entries = model.model.metadata_props
    cargo = [entry for entry in entries if entry.key.startswith("finnlike_")]
    keep_only(entries, lambda entry: not entry.key.startswith("finnlike_"))
    return cargo


def load(model: ModelWrapper, cargo: list[StringStringEntryProto]) -> None:
    model.model.metadata_props.extend(cargo)


def seal(model: ModelWrapper) -> None:
    """Records the digest, by which `is_intact` later tells whether the model was edited."""
    embed(model, _DIGEST, digest(model))


def is_intact(model: ModelWrapper) -> bool:
    return sealed_digest(model) == digest(model)


def sealed_digest(model: ModelWrapper) -> str | None:
    return model.get_metadata_prop(_DIGEST)


def embed(model: ModelWrapper, key: str, text: str) -> None:
    keep_only(model.model.metadata_props, lambda entry: entry.key != key)
    model.model.metadata_props.add(key=key, value=text)


def digest(model: ModelWrapper) -> str:
    """A digest of what the graph computes, regardless of names, order, folding and FIFOs."""
    graph, known = model.graph, {"": b""}
    converted = is_converted(model)
    # The hardware of the other graphs has settled these, and states them in its attributes.
    is_open = not (converted or is_streamlined(model))
    for number, port in enumerate(graph.input):
        # Until conversion, a new type for an input is handed on to the source.
        datatype = model.get_tensor_datatype(port.name) if converted else None
        shape = [model.get_tensor_shape(port.name)] if is_open else []
        known[port.name] = _hashed(number, datatype, *shape)
    for tensor in graph.initializer:
        values, annotated = numpy_helper.to_array(tensor), model.get_tensor_datatype(tensor.name)
        stored = values.dtype, values.shape, values.tobytes()
        known[tensor.name] = _hashed(*stored, *([annotated] if is_open else []))
    for node in graph.node:
        operands = [known.get(name, b"?") for name in node.input]
        if node.op_type.startswith(("StreamingFIFO", "StreamingDataWidthConverter")):
            known[node.output[0]] = operands[0]
            continue
        call = _hashed(*_meaning(node), *operands)
        known.update((name, _hashed(call, at)) for at, name in enumerate(node.output) if name)
    return _hashed(*(known.get(port.name, b"?") for port in graph.output)).hex()


def _meaning(node: NodeProto) -> list[object]:
    stated: dict[str, AttributeProto] = {each.name: each for each in node.attribute}
    if FACTS in stated:
        return [stated[FACTS].s]
    return [node.op_type, *(stated[name].SerializeToString() for name in sorted(stated))]


def _hashed(*parts: object) -> bytes:
    total = hashlib.sha256()
    for part in parts:
        total.update(
            hashlib.sha256(part if isinstance(part, bytes) else str(part).encode()).digest()
        )
    return total.digest()
