"""LSTM, GRU, RNN and QuantLSTMCell: a `Recurrence` for each direction."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from finnlike.core.graph.nodes import describe
from finnlike.core.recurrent.layer import (
    DIRECTION_AXIS,
    Direction,
    directions_of,
    state_in,
    state_positions,
    weight_positions,
)
from finnlike.custom_ops.streams.recurrence import Recurrence
from finnlike.transformation.allowances import OF_SIZE
from finnlike.transformation.streamline.drafting.arithmetic import centred, levelled
from finnlike.transformation.streamline.drafting.joins import concatenated
from finnlike.transformation.streamline.nodes._cells import (
    STEP_ERROR,
    StateForm,
    body_of,
    state_forms,
    translate_cell,
)
from finnlike.transformation.streamline.nodes.linear import integer_weights
from finnlike.transformation.streamline.source import ALL, CellPoints, Checkpoint, Source
from finnlike.transformation.streamline.values.expression import MAXIMUM, SELECT, Reals, X
from finnlike.transformation.streamline.values.forms import (
    EXACT,
    Affine,
    Fixed,
    Live,
    Stream,
    Unmappable,
    View,
    varies,
)
from finnlike.transformation.streamline.values.precision import REMEDY, Precision

# A state below this many errors of one step may be a zero that roundings have moved.
_RESIDUE = 64
_FRAMES = 4
# What messages advise instead of more quantizers, for which a recurrent node has no place.
STATE_REMEDY = (
    "use bounded activations such as Tanh, fewer steps, or a quantized cell such as Brevitas's "
    "QuantLSTM"
)


def translate_recurrent(source: Source, node: NodeProto) -> None:
    if source.type(node.input[0]).dtype != np.float32:
        raise Unmappable("only float32 has hardware; export the model in that")
    for position in weight_positions(node):
        weights = source.reals(node.input[position])
        integer_weights(
            source.fixed(node.input[position]), weights.reshape(-1, weights.shape[-1]).T
        )
    if ALL in source.writable:
        warnings.warn(f"the weights of {describe(node)} stay fixed: it is recurrent", stacklevel=2)
    x = source.affine(node.input[0])
    try:
        directions = directions_of(node, x.view.shape, partial(source.optional, node))
    except ValueError as error:
        raise Unmappable(f"{error}; export the model again") from None
    used = [output for output, name in enumerate(node.output) if source.is_used(name)]
    shown = 1 + max(map(state_in, used))
    runs, cells = zip(*(_run(source, node, each, x, shown) for each in directions), strict=True)
    for output in used:
        pairs = zip(directions, runs, strict=True)
        parts = [run[state_in(output)].moved(partial(each.share, output)) for each, run in pairs]
        value = concatenated(source.draft, parts, len(parts[0].view.shape) + DIRECTION_AXIS)
        source.values[node.output[output]] = value
        source.checkpoints[node.output[output]] = Checkpoint(value, cells=cells)


def _run(
    source: Source, node: NodeProto, direction: Direction, x: Affine, shown: int
) -> tuple[list[Affine], CellPoints]:
    """Adds the `Recurrence` of one direction, and gives all steps of the first `shown` states.

    Later layers take those as exact.
    """
    draft, x = source.draft, x.moved(direction.run_of)
    if varies(x.scale, (0,)) or varies(x.bias, (0,)):
        x = levelled(draft, centred(draft, x), (0,), bias=False)
    sequence, (steps, *shape) = draft.in_order(x.view, (0, 1, 2)).stream, x.view.shape
    size = sequence.elements // steps
    share = Stream(
        "x", sequence.datatype, size, sequence.range.per(size), sequence.errors_per(size)
    )
    step = Affine.of(View.of(share, tuple(shape)), x.scale[0], x.bias[0])

    cell = Source(direction.cell, (), Precision({node.name: draft.widths.value}))
    cell.draft.origin = node.name
    for each in cell.model.graph.node:
        if each.op_type == "MatMul":
            cell.values[each.input[1]] = Fixed(cell.executor.constants[each.input[1]], True)
    starts = [_start(source, node, direction, n, cell.shape("h")) for n in state_positions(node)]
    try:
        forms = state_forms(cell, step, starts, steps)
        nexts = translate_cell(cell, step, forms)
    except Unmappable as reason:
        raise Unmappable(str(reason).replace(REMEDY, STATE_REMEDY)) from None
    source.proof.shortfalls += cell.proof.shortfalls

    streamed = {
        number: _streamed(source, form, start)
        for number, (form, start) in enumerate(zip(forms, starts, strict=True), 1)
        if not isinstance(start, np.ndarray)
    }
    initial = [
        form.of_constant(start) if isinstance(start, np.ndarray) else np.zeros(start.view.shape)
        for form, start in zip(forms, starts, strict=True)
    ]

    def over_steps(result: Affine) -> Affine:
        own = result.view.stream
        op = Recurrence(
            body=body_of(cell, [own, *(state.view.stream for state in nexts)]),
            steps=steps,
            initial=np.ravel(initial).astype(np.int64),
            streamed=tuple(streamed),
            streamed_types=tuple(stream.datatype for stream in streamed.values()),
        )
        stream = draft.add(op, replace(sequence, errors=EXACT), *streamed.values())
        index = np.arange(steps)[:, None, None] * own.elements + result.view.index
        return Affine.of(View(replace(stream, range=own.range), index), result.scale, result.bias)

    whole = over_steps(concatenated(cell.draft, nexts[:shown], 1, of_codes=True))
    units = range(cell.shape("h")[1])
    runs = [
        whole.moved(partial(np.take, indices=np.add(units, number * len(units)), axis=2))
        for number in range(shown)
    ]
    if forms[0].exact:
        source.proof.probes.start_at(whole, 0.0)
    for number, state in enumerate(nexts):
        if error := float(state.view.stream.errors.max()):
            # A state that no output shows gets layers only for measuring, which nothing reads.
            run = runs[number] if number < shown else over_steps(state)
            usual = _size_in_design(source, run, error) or _size_in_model(source, node, number)
            bearable = min(OF_SIZE * usual or np.inf, STEP_ERROR)
            source.proof.require(error * float(run.scale.max()), bearable)

    return runs, CellPoints(whole.view.stream.name, tuple(nexts), cell.checkpoints)


def _size_in_design(source: Source, run: Affine, error: float) -> float:
    """The usual size of a state, by probes of the draft. One step leaves it `error` codes off."""
    # What the roundings leave of a zero says nothing about a size.
    ordinary = SELECT(MAXIMUM(X, -X) - _RESIDUE * error, run.expression, 0)
    return source.proof.probes.size(run.view, ordinary)


def _size_in_model(source: Source, node: NodeProto, state: int) -> float:
    """The usual size of a state, by running the model's node on random inputs.

    Only that tells a state that is zero from one that the design's roundings drown.
    """
    rng = np.random.default_rng(0)

    def usual(name: str) -> NDArray[Any]:
        if source.executor.is_constant(name):
            return source.executor.constants[name]
        x = source.live(name)
        size = source.proof.probes.size(x.view, x.expression)
        return rng.uniform(-size, size, (_FRAMES, *source.shape(name))).astype(np.float32)

    results = source.executor.run_node(node, [usual(name) if name else None for name in node.input])
    shown = (n for n, name in enumerate(node.output) if name and state_in(n) == state)
    return max((float(np.abs(results[n]).max()) for n in shown), default=0.0)


def _start(
    source: Source, node: NodeProto, direction: Direction, position: int, shape: tuple[int, ...]
) -> Live | Reals:
    name = node.input[position] if position < len(node.input) else ""
    if not name:
        return np.zeros(shape)
    if isinstance(source.value(name), Fixed):
        return direction.start(source.reals(name))
    return source.live(name).moved(direction.start)


def _streamed(source: Source, form: StateForm, start: Live) -> Stream:
    view = form.of(source.draft, start)
    source.proof.require_close(form.on(view))
    return view.as_exact().stream
