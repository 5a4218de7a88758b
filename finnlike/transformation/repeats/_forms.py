"""An elementwise function of one block, in the form that another block's has."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range, type_of
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.dataflow.hardware_op import Port
from finnlike.dataflow.turns import arrays_of
from finnlike.errors import InputError
from finnlike.transformation.repeats._stacking import Part, Unlike, covering, line
from finnlike.transformation.repeats.flow import Flow

_MOST_STEPS = (1 << 10) - 1
# Entries of one block's table, unless a block has one of about that size already.
_LARGEST_TABLE = 1 << 14


def as_requantize(flow: Flow, argument: str, result: str) -> Part:
    """The one operator from `argument` to `result`, or a `Requantize` that changes nothing."""
    given = flow.ranges[argument]
    same = result == argument
    return Part(line(flow.ports[argument], 1, 0, given) if same else flow.writers[result].op, given)


def as_threshold(flow: Flow, argument: str, result: str) -> Part:
    """A `Threshold` in place of the operator that `as_requantize` gives."""
    part, reach = as_requantize(flow, argument, result), flow.ranges[result]
    op, given = part.op, part.given
    if isinstance(op, Threshold):
        return part
    if not isinstance(op, Requantize) or op.repeat > 1 or reach.most - reach.least > _MOST_STEPS:
        raise Unlike
    levels = np.arange(reach.least, max(reach.most, reach.least + 1))[:, None] + 1
    falling, each = op.factors < 0, given.per(len(op.factors))
    # Halves the inputs down to the first at which each level is reached, or lost.
    low, high = (np.tile(end, (len(levels), 1)) for end in (each.low, each.high + 1))
    while (is_open := low < high).any():
        middle = (low + high) >> 1
        beyond = (op.reference(middle)[0] >= levels) != falling
        low = np.where(is_open & ~beyond, middle + 1, low)
        high = np.where(is_open & beyond, middle, high)
    thresholds = Threshold(
        elements=op.elements,
        input_type=op.input_type,
        output_type=Range.of(reach.least, int(levels.max())).datatype,
        thresholds=low.T,
        falling=falling.astype(np.int64),
        threshold_type=type_of(low),
        base=reach.least,
    )
    return Part(thresholds, given)


def as_tables(flow: Flow, arguments: Sequence[str], results: Sequence[str]) -> list[Part]:
    """A `Lookup` for each block's function of a narrow stream. All have the same rows."""
    pairs = list(zip(arguments, results, strict=True))
    domains = [_domain(flow, *pair) for pair in pairs]
    least = min(0, *(domain.least for domain in domains))
    most = max(0, *(domain.most for domain in domains))
    # Negative inputs wrap to the end of the table, for free if its size is a power of two.
    rows = 1 << (most - least).bit_length() if least else most + 1
    channels = math.lcm(*(_period(flow, *pair) for pair in pairs))
    largest = max(
        (
            x.size
            for pair in pairs
            for layer in flow.between(pair[:1], pair[1:])
            for x in arrays_of(layer.op).values()
        ),
        default=0,
    )
    if rows * channels > max(_LARGEST_TABLE, 4 * largest):
        raise Unlike
    inputs = np.arange(rows)
    inputs[most + 1 :] -= rows
    parts = []
    for (argument, result), domain in zip(pairs, domains, strict=True):
        given = np.tile(inputs.clip(domain.least, domain.most)[:, None], channels)
        table, port = _evaluated(flow, argument, result, given).T[:, :, None], flow.ports[argument]
        op = Lookup(elements=port.elements, input_type=port.datatype, table=table)
        parts.append(Part(op.typed(domain), domain))
    return parts


def idling(flow: Flow, argument: str, result: str) -> Part:
    """An operator that feeds a function harmless constants, in the turns of other blocks.

    With them, no layer of the function leaves its type or its table.
    """
    port, given = flow.ports[argument], flow.ranges[argument]
    constants = np.clip(0, given.low, given.high)
    constants = constants if np.ptp(constants) else constants[:1]
    values: dict[str, IntArray] = {argument: np.resize(constants, (1, port.elements))}
    for layer in flow.between([argument], [result]):
        try:
            (values[layer.outputs[0]],) = layer.op.reference(*(values[x] for x in layer.inputs))
        except InputError:
            raise Unlike from None
        if not np.all(layer.op.outputs[0].datatype.allowed(values[layer.outputs[0]])):
            raise Unlike
    op = replace(line(port, 1, 0, given), factors=np.zeros_like(constants), offsets=constants)
    return Part(op, given)


def picking(earlier: Port, results: Sequence[Port], second: Sequence[bool]) -> list[Part]:
    """For each block, a sum that gives its first input, or else its second."""
    output_type = covering(port.datatype for port in results)
    ops = (
        Elementwise(
            elements=earlier.elements,
            function="add",
            input_type=earlier.datatype,
            other_type=output_type,
            output_type=output_type,
            factors=np.array([[not picked, picked]], np.int64),
            factor_type=DataType["BINARY"],
        )
        for picked in second
    )
    return [Part(op, Range.of_type(earlier.datatype)) for op in ops]


def _domain(flow: Flow, argument: str, result: str) -> Range:
    """The range of a function's argument, cut to the rows of any table that it indexes."""
    least, most = flow.ranges[argument].least, flow.ranges[argument].most
    for layer in flow.between([argument], [result]):
        if isinstance(layer.op, Lookup) and layer.inputs == (argument,):
            rows = layer.op.table.shape[1]
            least, most = max(least, -rows), min(most, rows - 1)
    return Range.of(least, most)


def _period(flow: Flow, argument: str, result: str) -> int:
    ops = (layer.op for layer in flow.between([argument], [result]))
    by_channel = (op for op in ops if not isinstance(op, Spline))
    return math.lcm(
        *(len(x) * getattr(op, "repeat", 1) for op in by_channel for x in arrays_of(op).values())
    )


def _evaluated(flow: Flow, argument: str, result: str, given: IntArray) -> IntArray:
    """The function's results for these inputs.

    Inputs that never come may give anything, and are kept within types and tables.
    """
    values = {argument: given}
    for layer in flow.between([argument], [result]):
        op, inputs = layer.op, [values[name] for name in layer.inputs]
        if isinstance(op, Lookup):
            inputs = [inputs[0].clip(-op.table.shape[1], op.table.shape[1] - 1)]
        reach = flow.ranges[layer.outputs[0]]
        found = op.reference(*inputs)[0].astype(np.int64)
        values[layer.outputs[0]] = found.clip(reach.least, reach.most)
    return values[result]
