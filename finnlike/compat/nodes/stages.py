"""Converts a script's graph to FINN's hardware nodes, which show the design of its source."""

import warnings
from dataclasses import fields, replace
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from finnlike.compat.build_directory.nodes import Network, Release
from finnlike.compat.nodes import carried, foreign
from finnlike.compat.nodes.carried import DATAFLOW, SOURCE, Notes, is_converted
from finnlike.compat.nodes.depthwise import restore_depthwise
from finnlike.compat.nodes.edited import around_design
from finnlike.compat.nodes.kinds import PARTITION
from finnlike.compat.nodes.operators import HWCustomOp, hardware_ops
from finnlike.compat.nodes.sources import (
    Edit,
    has_source,
    imported,
    is_parent,
    like,
    name_ports,
    source_of,
)
from finnlike.compat.nodes.view import finn_view
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.partition import is_streamlined, read_partition
from finnlike.devices.catalogue import find_board
from finnlike.errors import InputError
from finnlike.transformation.general import GiveUniqueNodeNames
from finnlike.transformation.infer_datatypes import InferDataTypes
from finnlike.transformation.lower import LowerToDataflow
from finnlike.transformation.streamline import Streamline


def converted(model: ModelWrapper, **changes: Any) -> ModelWrapper:
    """The model with FINN's hardware nodes. The `changes` to its notes decide which those are."""
    if is_parent(model):
        raise InputError(
            f"the hardware is in the child model: open the file that the attribute 'model' of "
            f"the {PARTITION} node names, and apply the pass to that"
        )
    notes = replace(Notes.of(model), **changes)
    if not is_converted(model):
        if any(map(foreign.is_foreign, model.graph.node)):
            notes = replace(notes, **foreign.notes_for(model))
            return _shown(model, _text_of(foreign.as_plain_onnx(model)), notes)
        return _shown(model, _text_of(source_of(model)), notes)
    if not carried.is_intact(model):
        return _shown(model, _text_of(_edited_source(model)), notes)
    if notes == Notes.of(model):
        return model
    if any(op.is_specialized for op in hardware_ops(model)) or is_child(model):
        raise InputError(
            "the conversions decide which nodes there are, so run all of them before "
            "CreateDataflowPartition and SpecializeLayers"
        )
    source, dataflow = (model.get_metadata_prop(key) or "" for key in (SOURCE, DATAFLOW))
    return _shown(model, source, notes, dataflow)


def extended(model: ModelWrapper, name: str, edit: Edit) -> ModelWrapper:
    """The model after an edit at its ports, which is made to its source as well."""
    if is_parent(model) or is_child(model):
        raise InputError(f"run {name} before CreateDataflowPartition")
    if is_converted(model):
        model = converted(model)
        source = edit(source_of(model))
        return _shown(model, _text_of(source), Notes.of(model), ports=source)
    if not has_source(model):
        return edit(model)
    source = edit(source_of(model))
    if is_streamlined(model):
        return source
    result = edit(carried.without_cargo(model)).cleanup()
    carried.embed(result, SOURCE, carried.as_text(source.cleanup()))
    carried.seal(result)
    return result


def _edited_source(model: ModelWrapper) -> ModelWrapper:
    """The old source with the new types of the inputs, or else the old design with a new host."""
    source, dataflow = (model.get_metadata_prop(key) or "" for key in (SOURCE, DATAFLOW))
    pristine = _view(source, dataflow, Notes.of(model))
    if not is_child(model) and len(model.graph.input) == len(pristine.graph.input):
        restored = ModelWrapper(model.model, make_deepcopy=True)
        for ours, theirs in zip(restored.graph.input, pristine.graph.input, strict=True):
            restored.set_tensor_datatype(ours.name, pristine.get_tensor_datatype(theirs.name))
        if carried.is_intact(restored) and not is_streamlined(carried.shared(source)):
            return like(carried.from_text(source), model)
    return around_design(model, pristine, read_partition(carried.shared(dataflow)))


def _text_of(source: ModelWrapper) -> str:
    """The source, imported and with its data types, as text for the metadata.

    With its types, an output keeps the fixed-point type of the table that it comes from.
    """
    if not is_streamlined(source):
        source, _ = InferDataTypes().apply(imported(restore_depthwise(source)))
    return carried.as_text(source)


def _shown(
    former: ModelWrapper,
    source: str,
    notes: Notes,
    dataflow: str | None = None,
    ports: ModelWrapper | None = None,
) -> ModelWrapper:
    """The source's hardware nodes, with the attributes that the `former` graph had set."""
    dataflow = dataflow or dataflow_of(source)
    result = _view(source, dataflow, notes)
    _take_over_attributes(hardware_ops(result), hardware_ops(former))
    carried.embed(result, SOURCE, source)
    carried.embed(result, DATAFLOW, dataflow)
    notes.store(result)
    name_ports(result, ports or former)
    carried.take_over_metadata(result, former)
    carried.seal(result)
    return GiveUniqueNodeNames().apply(result)[0]


def _view(source: str, dataflow: str, notes: Notes) -> ModelWrapper:
    return finn_view(network(source, dataflow, notes), release(notes), notes.old_names)


def _take_over_attributes(new: list[HWCustomOp], old: list[HWCustomOp]) -> None:
    """Gives each new node the attributes of the old one of its kind and size in the same place."""
    before, after = ([(op.facts.kind, op.facts.products) for op in ops] for ops in (old, new))
    blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
    pairs = {new[b + step]: old[a + step] for a, b, size in blocks for step in range(size)}
    mode = max((op.get_nodeattr("exec_mode") for op in old), default="")
    for op in new:
        former = pairs.get(op)
        if former.is_specialized if former else old and all(x.is_specialized for x in old):
            op.specialize((former or op).style)
        stated = {"exec_mode": mode} if former is None else attributes(former.onnx_node)
        for name, value in (former.settings() if former else {}).items():
            op.set_nodeattr(name, value)
        for name in ("exec_mode", "preferred_impl_style", "automatic"):
            if stated.get(name):
                op.set_nodeattr(name, stated[name])
    lost = (op for op in old if op not in pairs.values() and not op.is_plumbing)
    if names := [
        describe(op.onnx_node)
        for op in lost
        if any(op.get_nodeattr(key) > 1 for key in ("PE", "SIMD"))
    ]:
        warnings.warn(
            f"the attributes of {', '.join(names)} have no effect, since the design has no such "
            "node; its work is folded to suit the others",
            stacklevel=2,
        )


def network(source: str, dataflow: str, notes: Notes) -> Network:
    partition, family = read_partition(carried.shared(dataflow)), find_board(notes.board).family
    return Network(carried.shared(source), partition, bool(notes.standalone_thresholds), family)


def release(notes: Notes) -> Release:
    return Release(*(bool(getattr(notes, each.name)) for each in fields(Release)))


def is_child(model: ModelWrapper) -> bool:
    return model.graph.name == PARTITION


@lru_cache(maxsize=2)
def dataflow_of(source: str) -> str:
    integer_graph, _ = Streamline().apply(carried.from_text(source))
    return carried.as_text(LowerToDataflow().apply(integer_graph)[0])
