"""One operator in place of one from each block, with their constants in turn.

In each turn it gives exactly what that block's operator gives, on the inputs which that can have.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar, cast

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import MAX_BITS, IntArray, Range, type_of
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.ratio import Ratio
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.hardware_op import HardwareOp, Port
from finnlike.dataflow.turns import arrays_of

_Op = TypeVar("_Op", bound=HardwareOp)

# The fields that may hold the type of an operator's first input, and of its second.
_INPUT_FIELDS = ("input_type", "datatype"), ("other_type", "divisor_type", "row_type")
# Thresholds whose levels lie further apart would be mostly filling, of any size.
_MOST_FILLED_LEVELS = 1 << 12


class Unlike(Exception):
    """The blocks differ too much for one copy of the hardware."""


@dataclass(frozen=True, eq=False)
class Part:
    """A block's operator, and the bounds of its first input."""

    op: HardwareOp
    given: Range


def covering(types: Iterable[DataType]) -> DataType:
    first, *others = each = list(types)
    if all(other == first for other in others):
        return first
    both = DataType.for_range(int(min(x.min() for x in each)), int(max(x.max() for x in each)))
    if both.bitwidth() > MAX_BITS:
        raise Unlike
    return both


def line(port: Port, factor: int, offset: int, bounds: Range) -> Requantize:
    """x * factor + offset, for values within these bounds and a factor that is not negative."""
    low, high = (end * factor + offset for end in (bounds.least, bounds.most))
    factors, offsets = np.array([factor]), np.array([offset])
    return Requantize(
        elements=port.elements,
        input_type=port.datatype,
        output_type=DataType.for_range(low, high),
        factors=factors,
        offsets=offsets,
        factor_type=type_of(factors),
        offset_type=type_of(offsets),
        low=low,
        high=high,
    )


def stacked(parts: Sequence[Part], types: Sequence[DataType]) -> list[HardwareOp]:
    """A chain of operators that does each part's work in turn, on inputs of these types."""
    ops: list[Any] = [part.op for part in parts]
    if isinstance(ops[0], Requantize):
        return _requantizers(parts, types[0])
    if isinstance(ops[0], Threshold):
        return [_thresholds(parts, types[0])]
    if isinstance(ops[0], Spline):
        return _splines(parts, types[0])
    if isinstance(ops[0], Ratio):
        return _ratios(ops, types)
    if isinstance(ops[0], Reorder | Window):
        return _readers(parts, types[0])
    if isinstance(ops[0], MatrixVector | Depthwise | Elementwise | Lookup):
        return [_in_turns(ops, types)]
    return [_common(ops, types)]


def _common(ops: Sequence[_Op], types: Sequence[DataType], **changes: Any) -> _Op:
    """One operator for all of these, which may differ only in types and in the `changes`."""
    first = ops[0]
    for names, datatype in zip(_INPUT_FIELDS, types, strict=False):
        changes |= {name: datatype for name in names if hasattr(first, name)}
    if hasattr(first, "input_types"):
        changes["input_types"] = tuple(types)
    for name in (field.name for field in fields(first) if field.name not in changes):
        values = [getattr(op, name) for op in ops]
        if isinstance(values[0], DataType):
            changes[name] = covering(values)
        elif not all(np.array_equal(value, values[0]) for value in values):
            raise Unlike
    return replace(first, **changes)


def _in_turns(ops: Sequence[_Op], types: Sequence[DataType], **changes: Any) -> _Op:
    """One operator with the constants of each of these in turn.

    Constants repeat along their first axis, so all get the same length.
    """
    each = [arrays_of(op) for op in ops]
    length = math.lcm(*(len(array) for arrays in each for array in arrays.values()))
    sets: dict[str, IntArray] = {}
    for name in each[0]:
        if len({arrays[name].shape[1:] for arrays in each}) > 1:
            raise Unlike
        sets[name] = np.stack([x[name][np.arange(length) % len(x[name])] for x in each])
    turns = 1 if all((values == values[0]).all() for values in sets.values()) else len(ops)
    changes |= {name: np.concatenate(values[:turns]) for name, values in sets.items()}
    return _common(ops, types, turns=turns, **changes)


def _requantizers(parts: Sequence[Part], datatype: DataType) -> list[HardwareOp]:
    """One `Requantize` for all parts, with a common shift, rounding and clamp.

    A `Clamp` follows if some had a closer one.
    """
    ops = [_without_spare_bounds(cast("Requantize", part.op)) for part in parts]
    modes = {op.rounding for op in ops if op.shift} or {"FLOOR"}
    rounding = max(modes, key=lambda mode: (mode.startswith("HALF"), mode))
    ops = [_rounding_as(op, rounding) for op in ops]
    shift, repeat = max(op.shift for op in ops), math.gcd(*(op.repeat for op in ops))
    low, high = min(op.low for op in ops), max(op.high for op in ops)
    alike, bounds = [], []
    for op, part in zip(ops, parts, strict=True):
        factors, offsets = (
            np.repeat(x.astype(np.int64), op.repeat // repeat) for x in (op.factors, op.offsets)
        )
        gained = shift - op.shift
        product = int(np.abs(factors).max()) * max(part.given.magnitude, 1)
        most = product + int(np.abs(offsets).max()) + (1 << op.shift)
        if (most << gained).bit_length() >= MAX_BITS:
            raise Unlike
        finer = replace(op, factors=factors << gained, offsets=offsets << gained)
        alike.append(
            replace(finer, shift=shift, rounding=rounding, repeat=repeat, low=low, high=high)
        )
        reach = alike[-1].output_range(part.given)
        bounds.append(
            (op.low if reach.least < op.low else low, op.high if reach.most > op.high else high)
        )
    one = _in_turns(alike, [datatype])
    one = replace(one, factor_type=type_of(one.factors), offset_type=type_of(one.offsets))
    if set(bounds) == {(low, high)}:
        return [one]
    lows, highs = np.array(bounds).T
    types: dict[str, Any] = {"input_type": one.output_type, "output_type": one.output_type}
    return [one, Clamp(elements=one.elements, turns=len(ops), low=lows, high=highs, **types)]


def _without_spare_bounds(op: Requantize) -> Requantize:
    """The operator with its clamp cut to its output type, beyond which it never acts."""
    least, most = int(op.output_type.min()), int(op.output_type.max())
    return replace(op, low=min(max(op.low, least), most), high=max(min(op.high, most), least))


def _rounding_as(op: Requantize, rounding: str) -> Requantize:
    if op.rounding == rounding or not op.shift:
        return op
    if op.rounding not in ("FLOOR", "CEIL"):
        raise Unlike
    factors, offsets = op.factors.astype(np.int64), op.offsets.astype(np.int64)
    almost_one = (1 << op.shift) - 1
    offsets = offsets + almost_one * (op.rounding == "CEIL")
    if rounding == "FLOOR":
        return replace(op, offsets=offsets, rounding=rounding)
    if not rounding.startswith("HALF"):
        raise Unlike
    # Just under a half less is never a tie, and nearest to the floor.
    offsets = 2 * offsets - almost_one
    return replace(op, factors=2 * factors, offsets=offsets, shift=op.shift + 1, rounding=rounding)


def _thresholds(parts: Sequence[Part], datatype: DataType) -> Threshold:
    """One `Threshold` for all parts. A level that one lacks is always passed, or never."""
    ops = [cast("Threshold", part.op) for part in parts]
    base = min(op.base for op in ops)
    top = max(op.base + op.thresholds.shape[1] for op in ops)
    if top - base > max(op.thresholds.shape[1] for op in ops) + _MOST_FILLED_LEVELS:
        raise Unlike
    alike = []
    for op, part in zip(ops, parts, strict=True):
        own, falling = op.thresholds.astype(np.int64), op.falling[:, None] != 0
        least = min(part.given.least, int(own.min()))
        beyond = max(part.given.most + 1, int(own.max()))
        always, never = np.where(falling, beyond, least), np.where(falling, least, beyond)
        before, after = op.base - base, top - op.base - own.shape[1]
        full = np.hstack([always.repeat(before, axis=1), own, never.repeat(after, axis=1)])
        alike.append(replace(op, thresholds=full, base=base))
    one = _in_turns(alike, [datatype])
    return replace(one, threshold_type=type_of(one.thresholds))


def _splines(parts: Sequence[Part], datatype: DataType) -> list[HardwareOp]:
    """One `Spline` with the segments of all parts, behind what moves inputs onto their own."""
    ops = [cast("Spline", part.op) for part in parts]
    shift, terms = max(op.shift for op in ops), max(op.coefficients.shape[1] for op in ops)
    moves, rows = [], np.zeros((0, terms), np.int64)
    for op, part in zip(ops, parts, strict=True):
        first, last = part.given.least >> op.shift, part.given.most >> op.shift
        if last - first > 2 * len(op.coefficients):
            raise Unlike
        factor, offset = 1 << (shift - op.shift), (len(rows) - first) << shift
        moves.append(Part(line(op.inputs[0], factor, offset, part.given), part.given))
        own = op.coefficients[np.arange(first, last + 1) % len(op.coefficients)]
        rows = np.vstack([rows, np.pad(own, ((0, 0), (0, terms - own.shape[1])))])
    rows = np.pad(rows, ((0, (1 << (len(rows) - 1).bit_length()) - len(rows)), (0, 0)))
    chain = _requantizers(moves, datatype)
    return [*chain, _common(ops, [chain[-1].outputs[0].datatype], coefficients=rows, shift=shift)]


def _ratios(ops: Sequence[Ratio], types: Sequence[DataType]) -> list[HardwareOp]:
    """One `Ratio` with the most bits of all, and what cuts its quotients to each block's."""
    bits = max(op.bits for op in ops)
    one = _common(ops, types, bits=bits)
    if all(op.bits == bits for op in ops):
        return [one]
    one = one.typed(*map(Range.of_type, types))
    bounds = Range.of_type(one.output_type)
    same = line(one.outputs[0], 1, 0, bounds)
    cuts = (replace(same, shift=bits - op.bits, rounding="DOWN") for op in ops)
    return [one, *_requantizers([Part(cut, bounds) for cut in cuts], one.output_type)]


def _readers(parts: Sequence[Part], datatype: DataType) -> list[HardwareOp]:
    """One `Reorder` or `Window` for all parts.

    If they pad with different values, each block's are offset to pad with 0, and then restored.
    """
    ops = [cast("Reorder | Window", part.op) for part in parts]
    if len({op.pad_value for op in ops}) == 1:
        return [_common(ops, [datatype])]
    before, after = [], []
    for op, part in zip(ops, parts, strict=True):
        bounds = part.given.including(op.pad_value)
        moved = Range.of(bounds.least - op.pad_value, bounds.most - op.pad_value)
        before.append(Part(line(op.inputs[0], 1, -op.pad_value, bounds), bounds))
        after.append(Part(line(op.outputs[0], 1, op.pad_value, moved), moved))
    chain = _requantizers(before, datatype)
    datatype = chain[-1].outputs[0].datatype
    return [*chain, _common(ops, [datatype], pad_value=0), *_requantizers(after, datatype)]
