"""The cheapest hardware for a tail: an elementwise function with the quantizer that ends it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.integers import Range, type_of
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.pointwise.writable_threshold import WritableThreshold, covering
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.transformation.prices import price_of_one_lane
from finnlike.transformation.streamline.drafting import _multiply_shift
from finnlike.transformation.streamline.drafting._fixed_ramp import FixedRamp, fixed_ramp
from finnlike.transformation.streamline.drafting._staircase import Staircase, find_steps
from finnlike.transformation.streamline.drafting.draft import (
    Draft,
    Rounding,
    multiply_add,
    require_fit,
)
from finnlike.transformation.streamline.values.deviation import worst_deviation
from finnlike.transformation.streamline.values.expression import (
    ADD,
    Call,
    Expression,
    Ramp,
    Reals,
    X,
    as_ramp,
    constants_of,
    evaluate,
    in_order,
    rebuilt,
    rounder,
    without_noise,
)
from finnlike.transformation.streamline.values.forms import (
    EXACT,
    Affine,
    Curve,
    Stream,
    Unmappable,
    View,
)
from finnlike.transformation.streamline.values.grids import Integers
from finnlike.transformation.streamline.values.precision import FLOAT64_BITS, REMEDY, KeptBits

# A ramp with more levels gets its constants from its formula, not from a list of its steps.
MOST_LISTED_LEVELS = 1 << 10
# So does one with more than these, if its input is too wide for constants that meet every step.
_MOST_FORCED_THRESHOLDS = 63
# Entries of any one table, over all channels.
LARGEST_TABLE = 1 << 22


@dataclass(frozen=True, eq=False)
class Levels:
    """The codes of a quantizer, in hardware. Its steps may be off by `slack` levels."""

    value: Affine
    slack: float = 0.0


def to_integers(draft: Draft, tail: Curve, writable: tuple[int, int] | None = None) -> Levels:
    """A curve whose values are whole numbers, computed in the fabric.

    They count as exact: the caller answers for what errors do at the steps. With `writable` limits,
    they come from thresholds that serve any monotonic curve between those, if this is one.
    """
    view, function, domain = by_channel(draft, tail)
    view = view.as_exact()
    if writable and 0 < writable[1] - writable[0] < MOST_LISTED_LEVELS:
        steps = find_steps(function, domain)
        if steps.falling is not None:
            op = _thresholds(view.stream, steps, steps.falling, writable)
            return Levels(Affine.of(through(draft, view, [_writable(draft, op, view.stream)])))
    chain, slack = _chain(view.stream, function, domain, draft.widths)
    if len(chain) == 1 and (line := _as_line(chain[0], domain)):
        return Levels(Affine.of(view, *line), float(slack.max()))
    return Levels(Affine.of(through(draft, view, chain)), float(slack.max()))


def to_nearest_integers(draft: Draft, curve: Curve, *, whole: bool) -> Affine:
    """Integers that stand in for the curve's values, and know their errors.

    With `whole`, its values are whole numbers already, if its input has no error.
    """
    view, function, domain = by_channel(draft, curve)
    ends = domain.low.astype(np.float64), domain.high.astype(np.float64)
    errors = worst_deviation(function, ends, view.stream.errors_per(domain.low.size))
    chain, slack = _chain(view.stream, rounder("HALF_EVEN")(function), domain, draft.widths)
    errors = errors + slack + (0.0 if whole else 0.5)
    if len(chain) == 1 and not errors.any() and (line := _as_line(chain[0], domain)):
        return Affine.of(view, *line)
    rounding = Rounding(view.stream.name, function, domain.low.size)
    view = through(draft, view.as_exact(), chain)
    draft.roundings[view.stream.name] = rounding
    return Affine.of(replace(view, stream=view.stream.with_more_errors(errors)))


def by_channel(draft: Draft, curve: Curve) -> tuple[View, Expression, Range]:
    """The curve with its constants by the channels of a stream, and each channel's inputs."""
    constants = [constant.values for constant in constants_of(curve.expression)]
    view, channels = draft.by_channel(curve.view, constants)
    stream, unit = draft.shortened(view.stream, FLOAT64_BITS)
    function = rebuilt(curve.expression, channels.pick, X if unit == 1 else X * unit)
    return replace(view, stream=stream), function, stream.range.per(len(channels))


def through(draft: Draft, view: View, chain: Sequence[HardwareOp]) -> View:
    for op in chain:
        view = replace(view, stream=draft.add(op, view.stream))
    return view


def _chain(
    stream: Stream, function: Expression, domain: Range, widths: KeptBits
) -> tuple[Sequence[HardwareOp], Reals]:
    """The cheapest operators for a function to whole numbers, and how far off its steps are."""
    channels = domain.low.size
    if not (rounded := _rounded_ramp(function, channels)):
        # Neither float32's roundings nor a whole number added at the end change the slope, and
        # only that is used.
        line = without_noise(function)
        if isinstance(line, Call) and line.function is ADD:
            line = line.arguments[0]
        rounded = _rounded_ramp(line, channels)
        return _cheapest(stream, find_steps(function, domain), rounded), EXACT
    ends = evaluate(function, np.stack([domain.low, domain.high]))
    require_fit(float(np.abs(ends).max()) * 4)
    levels, fixed = np.ptp(ends), None
    if levels > _MOST_FORCED_THRESHOLDS:
        fixed = fixed_ramp(stream, *rounded, ends, _origin(function, domain), widths)
    if not fixed and min(levels, domain.most - domain.least) > LARGEST_TABLE:
        raise Unmappable(f"its integers are too wide to multiply; {REMEDY}")
    if levels <= MOST_LISTED_LEVELS:
        steps = find_steps(function, domain, _crossings(*rounded, ends))
        chain = _cheapest(stream, steps, rounded, fixed)
    else:
        chain = fixed.chain if fixed else _cheapest(stream, find_steps(function, domain), rounded)
    return chain, fixed.slack if fixed and chain is fixed.chain else EXACT


def _crossings(ramp: Ramp, mode: str, levels: Reals) -> Reals:
    """For each channel, the inputs at which its line passes from one level to the next."""
    borders = np.arange(levels.min(), levels.max() + 1) + (0.5 if mode.startswith("HALF") else 0)
    with np.errstate(all="ignore"):
        return (borders - ramp.offset[:, None]) / ramp.slope[:, None]


def _rounded_ramp(function: Expression, channels: int) -> tuple[Ramp, str] | None:
    if not (isinstance(function, Call) and function.function.rounding):
        return None
    ramp = as_ramp(function.arguments[0])
    if ramp is None or not np.isfinite(ramp.slope + ramp.offset).all():
        return None
    parts = (np.broadcast_to(part, channels) for part in vars(ramp).values())
    return Ramp(*parts), function.function.rounding


def _origin(function: Expression, domain: Range) -> Integers:
    """For each channel, the input that is nearest to a zero before any work is done on it."""
    sums = (part for part in in_order(function) if isinstance(part, Call) and part.function is ADD)
    line = next((as_ramp(part) for part in sums if X in in_order(part)), None)
    with np.errstate(divide="ignore", invalid="ignore"):
        root = np.rint(-line.offset / line.slope) if line else np.zeros(())
    return np.where((domain.low <= root) & (root <= domain.high), root, 0).astype(np.int64)


def _as_line(op: HardwareOp, domain: Range) -> tuple[int, int] | None:
    """Factor and offset of an operator that a scale and a bias can stand in for."""
    if not isinstance(op, Requantize) or op.shift or np.ptp(op.factors) or np.ptp(op.offsets):
        return None
    factor, offset = int(op.factors[0]), int(op.offsets[0])
    ends = (domain.least * factor + offset, domain.most * factor + offset)
    return (factor, offset) if factor and op.low <= min(ends) and max(ends) <= op.high else None


def _cheapest(
    stream: Stream,
    steps: Staircase,
    rounded: tuple[Ramp, str] | None,
    fixed: FixedRamp | None = None,
) -> Sequence[HardwareOp]:
    chains: list[Sequence[HardwareOp]] = list(_candidates(stream, steps))
    if rounded and (op := _multiply_shift.matching(stream, rounded[0].slope, rounded[1], steps)):
        if _as_line(op, steps.domain):
            return [op]
        chains.append([op])
    elif fixed:
        chains.append(fixed.chain)
    if not chains:
        raise Unmappable(
            f"its activation needs too large a table; use fewer bits around it, or {REMEDY}"
        )
    return min(chains, key=lambda chain: price_of(stream, chain))


def tabulated(stream: Stream, steps: Staircase) -> Sequence[HardwareOp]:
    """The cheapest thresholds and tables with these steps."""
    return _cheapest(stream, steps, None)


def table_chains(stream: Stream, steps: Staircase) -> list[list[HardwareOp]]:
    """Every way to have these steps without a multiplier, with the types of its results."""
    return [list(_typed(stream, chain)) for chain in _candidates(stream, steps)]


def price_of(stream: Stream, chain: Sequence[HardwareOp]) -> float:
    """The cost of a chain of operators on this stream, in LUTs, for one lane."""
    return sum(price_of_one_lane(op) for op in _typed(stream, chain))


def _typed(stream: Stream, chain: Sequence[HardwareOp]) -> Iterator[HardwareOp]:
    bounds = stream.range
    for op in chain[:-1]:
        yield op.typed(bounds)
        bounds = op.output_range(bounds)
    yield from (op.typed(bounds) for op in chain[-1:])


def _candidates(stream: Stream, steps: Staircase) -> Iterator[list[HardwareOp]]:
    """The chains of thresholds and tables that have these steps, and are not too large."""
    channels, counts = steps.domain.low.size, np.diff(steps.first)
    if counts.max() == 1:
        yield [multiply_add(stream, [0], steps.level)]
        return
    if steps.falling is not None and channels * int(np.ptp(steps.level)) <= LARGEST_TABLE:
        yield [_thresholds(stream, steps, steps.falling)]
    # Negative inputs wrap to the end of the table, for free if its size is a power of two.
    rows = max(steps.domain.most, 0) - min(steps.domain.least, 0) + 1
    rows = 1 << (rows - 1).bit_length() if steps.domain.least < 0 else rows
    if channels * rows <= min(LARGEST_TABLE, 64 * len(steps.level) + 256):
        inputs = np.arange(rows)
        inputs[max(steps.domain.most, 0) + 1 :] -= rows
        yield [_table(stream, _levels_at(steps, inputs))]
    if channels * int(counts.max()) <= LARGEST_TABLE:
        number = np.arange(len(steps.level)) - steps.first[steps.channel]
        numbering = _thresholds(stream, replace(steps, level=number), np.zeros(channels, np.int64))
        stretch = np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        numbers = replace(stream, datatype=type_of(number))
        yield [numbering, _table(numbers, steps.level[steps.first[:-1, None] + stretch])]


def _levels_at(steps: Staircase, inputs: Integers) -> Integers:
    rows = []
    for first, stop in zip(steps.first[:-1], steps.first[1:], strict=True):
        stretch = np.searchsorted(steps.start[first:stop], inputs, side="right") - 1
        rows.append(steps.level[first + np.maximum(stretch, 0)])
    return np.stack(rows)


def _table(stream: Stream, levels: Integers) -> Lookup:
    return Lookup(elements=stream.elements, input_type=stream.datatype, table=levels[:, :, None])


def _writable(draft: Draft, op: Threshold, stream: Stream) -> WritableThreshold:
    """The thresholds as writable ones, with a set for each column of the matrix before them.

    Sets that are alike in this model may differ in the next.
    """
    writer = next((layer.op for layer in draft.layers if stream.name in layer.outputs), None)
    columns = writer.weights[:, 0].size if isinstance(writer, MatrixVector) else 1
    channel = np.arange(np.lcm(columns, len(op.thresholds))) % len(op.thresholds)
    return WritableThreshold(
        elements=op.elements,
        input_type=op.input_type,
        thresholds=op.thresholds[channel],
        falling=op.falling[channel],
        threshold_type=covering(op.input_type),
        base=op.base,
    )


def _thresholds(
    stream: Stream, steps: Staircase, falling: Integers, limits: tuple[int, int] | None = None
) -> Threshold:
    base, top = limits or (int(steps.level.min()), int(steps.level.max()))
    # How many stretches of each channel lie below each level from `base + 1` to `top`.
    channels, levels = len(falling), top - base + 1
    places = steps.channel * levels + np.clip(steps.level - base, 0, levels - 1)
    counts = np.bincount(places, minlength=channels * levels).reshape(channels, levels)
    below, first, stop = (
        counts.cumsum(axis=1)[:, :-1],
        steps.first[:-1, None],
        steps.first[1:, None],
    )
    crossing = np.where(falling[:, None], stop - below, first + below)
    starts = steps.start.take(crossing, mode="clip")
    thresholds = np.where(crossing < stop, starts, steps.domain.high[:, None] + 1)
    return Threshold(
        elements=stream.elements,
        input_type=stream.datatype,
        thresholds=thresholds,
        falling=falling,
        threshold_type=type_of(thresholds),
        base=base,
    )
