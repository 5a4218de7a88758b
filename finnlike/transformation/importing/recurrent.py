"""Gives recurrent nodes one form: steps first, all of them taken, and every output named."""

import numpy as np
from onnx import NodeProto, helper

from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.recurrent.layer import GATES, STANDARD, is_recurrent, state_positions
from finnlike.errors import InputError
from finnlike.transformation.importing.rewriter import Rewriter, take_attribute

_LENGTHS = 4  # the position of `sequence_lens`


def expand_recurrent(node: NodeProto, rewriter: Rewriter) -> bool:
    """Emits a recurrent node with what its form takes around it, and tells whether it did."""
    if node.op_type == "Squeeze" and not node.domain:
        _squeeze_direction(node, rewriter)
    if not is_recurrent(node):
        return False
    states, fresh = state_positions(node), rewriter.walk.names.fresh
    given = [*node.output, "", "", ""][: len(states) + 1]
    node.output[:] = outputs = [name or fresh(f"{node.name}_unused") for name in given]
    if node.op_type not in STANDARD:
        rewriter.emit(node)
        return True

    # Zeros are the default. With rows first, torch's exporter gives them a wrong shape.
    for position in (position for position in states if position < len(node.input)):
        if not rewriter.walk.values.get(node.input[position], np.ones(())).any():
            node.input[position] = ""
    swapped = take_attribute(node, "layout", 0)
    if swapped:
        for position in (0, *states):
            if position < len(node.input) and (name := node.input[position]):
                node.input[position] = rewriter.add(node, "Transpose", [name], perm=[1, 0, 2])
    idle = _cut_to_length(node, rewriter)
    for position in range(len(outputs) if swapped else int(idle > 0)):
        node.output[position] = fresh(f"{node.name}_result")
    results = list(node.output)
    _check_shapes(node, rewriter)
    rewriter.emit(node)
    if idle:
        pads = rewriter.constant(node, "pads", [0, 0, 0, 0, idle, 0, 0, 0], np.int64)
        whole = "" if swapped else outputs[0]
        results[0] = rewriter.add(node, "Pad", [results[0], pads], output=whole)
    if swapped:
        for position, (result, name) in enumerate(zip(results, outputs, strict=True)):
            order = [1, 0, 2] if position else [2, 0, 1, 3]
            rewriter.add(node, "Transpose", [result], output=name, perm=order)
    return True


def _check_shapes(node: NodeProto, rewriter: Rewriter) -> None:
    """Refuses weights and states of wrong shapes, few of which ONNX's inference looks at."""
    (_, rows, inputs), stated = rewriter.shape(node.input[0]), attributes(node)
    ways = 2 if stated.get("direction") == "bidirectional" else 1
    units = rewriter.shape(node.input[2])[-1]
    sums, state = GATES[node.op_type] * units, (ways, rows, units)
    wanted = [(ways, sums, inputs), (ways, sums, units), (ways, 2 * sums), (), state, state]
    for name, shape in zip(node.input[1:], (*wanted, (ways, 3 * units)), strict=False):
        if name and rewriter.shape(name) != shape:
            raise InputError(
                f"{describe(node)}: {name!r} must have the shape {list(shape)}, not "
                f"{list(rewriter.shape(name))}; export the model again"
            )
    if "hidden_size" not in stated:  # onnxruntime needs it.
        node.attribute.append(helper.make_attribute("hidden_size", units))


def _cut_to_length(node: NodeProto, rewriter: Rewriter) -> int:
    """Takes `sequence_lens` away, and returns the steps that it leaves out."""
    if not (node.input[_LENGTHS:] and node.input[_LENGTHS]):
        return 0
    name, steps = node.input[_LENGTHS], rewriter.shape(node.input[0])[0]
    lengths = np.unique(rewriter.walk.values.get(name, ()))
    if lengths.size != 1 or not 0 < lengths[0] <= steps:
        raise InputError(
            f"{describe(node)} needs one constant length from 1 to {steps} in {name!r}, since "
            "hardware takes the same steps in every frame; export the model without packed or "
            "masked sequences"
        )
    node.input[_LENGTHS] = ""
    if lengths[0] < steps:
        ends = (rewriter.constant(node, "steps", [end], np.int64) for end in (0, lengths[0]))
        node.input[0] = rewriter.add(node, "Slice", [node.input[0], *ends])
    return steps - int(lengths[0])


def _squeeze_direction(node: NodeProto, rewriter: Rewriter) -> None:
    """Mends a Squeeze after an LSTM that names the axis beside that of the directions.

    Brevitas exports that, which works only if both axes are 1.
    """
    axes = rewriter.walk.values.get(node.input[1]) if node.input[1:] else None
    shape = rewriter.shape(node.input[0])
    if axes is None or axes.tolist() not in ([1], [2]) or len(shape) != 4:
        return
    (named,), nodes = axes.tolist(), rewriter.walk.model.graph.node
    if shape[named] == 1 or shape[3 - named] != 1:
        return
    producers = {name: each for each in nodes for name in each.output}
    source = producers.get(node.input[0])
    if source and attributes(source).get("perm") == [2, 0, 1, 3]:
        source = producers.get(source.input[0])
    if source and source.op_type == "LSTM":
        node.input[1] = rewriter.constant(node, "axes", [3 - named], np.int64)
