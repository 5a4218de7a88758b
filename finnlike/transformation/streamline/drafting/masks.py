"""Masks as flags: a constant such as -1e9 replaces some elements, and costs the others no bit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from finnlike.transformation.allowances import LEAST_FILL, LEAST_MASK, LEAST_SMALL_MASK
from finnlike.transformation.streamline.drafting.arithmetic import add, combined, multiply
from finnlike.transformation.streamline.drafting.curves import settled
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.tails import to_integers
from finnlike.transformation.streamline.values.expression import (
    Expression,
    Function,
    Interval,
    Reals,
    X,
    bounds,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Fixed,
    Live,
    Masked,
    Shape,
    Unmappable,
    View,
    broadcast,
    compact,
)

# The most values that a switch may have, after masks from several inputs have met.
_MOST_CASES = 1 << 12

# A whole number for each element: 0 where it is shown, else by the order and sign of its fill.
Ranks = Affine | Fixed


def is_huge(values: Any) -> Any:
    """Which values are so large that they erase what they are added to."""
    return np.abs(np.asarray(values, np.float64)) >= LEAST_MASK


def is_fill(values: Any) -> Any:
    """Which values are so large that they would cost others on their stream precision."""
    return np.abs(np.asarray(values, np.float64)) >= LEAST_FILL


def magnitude(value: Live) -> float:
    """The largest size that the value can have, by its proven range."""
    reach = value.view.range
    ends = bounds(value.expression, np.array(float(reach.least)), np.array(float(reach.most)))
    return float(np.nan_to_num(np.abs(np.broadcast_arrays(*ends)), nan=np.inf, posinf=np.inf).max())


def simplest(draft: Draft, value: Masked) -> Masked | Live:
    """The value, unmasked if nothing is hidden, or if its fills are ordinary and stay in place."""
    if np.isnan(value.used_fills).any():
        raise Unmappable("it makes NaN of a mask's infinity; use a finite constant, such as -1e9")
    if not value.hidden.any():
        return value.shown
    if value.switch is None and isinstance(value.shown, Affine) and not is_fill(value.fills).any():
        return merged(draft, value)
    return value


def part_from(draft: Draft, mask: Masked, least: float) -> Masked:
    """The mask with only its fills of size `least` or more. Smaller ones join what is shown.

    That is needed where, say, -1 and -1e9 hide different places.
    """
    large = np.abs(mask.fills) >= least
    if large[mask.hidden != 0].all():
        return mask
    shown = merged(draft, Masked.of(mask.shown, mask.switch, mask.hidden * ~large, mask.fills))
    return Masked.of(shown, mask.switch, large, mask.fills)


def note_switch(draft: Draft, switch: View, table: Reals) -> None:
    """Keeps the fills of this table, which goes by case, out of the sizes that probes find."""
    counts = (np.abs(table) >= LEAST_SMALL_MASK).reshape(len(table), -1).sum(axis=1)
    if np.ptp(counts):
        cases = np.flatnonzero(counts == counts.min())
        draft.showing[switch.stream.name] = cases + switch.range.least


def merged(draft: Draft, value: Masked) -> Affine:
    """The masked value as plain integers, for a reader that computes with its fills."""
    if not np.isfinite(value.fills).all():
        raise Unmappable(
            "it computes with a mask's infinity. Only a Softmax, a maximum, a minimum, an "
            "activation or a quantizer can take that away; put one before this node"
        )
    x = settled(draft, value.shown)
    if value.switch is None:
        (hidden,), (fills,) = value.hidden, value.fills
        return Affine.of(x.view, np.where(hidden, 0, x.scale), np.where(hidden, fills, x.bias))
    note_switch(draft, value.switch, value.fills)
    kept = multiply(draft, x, _of_switch(draft, value.switch, 1 - value.hidden))
    if not value.fills.any():
        return kept
    fills = _as_line(value.switch, value.fills) or Curve(
        value.switch, tabulated(value.switch, value.fills)
    )
    return add(draft, kept, settled(draft, fills))


def filled(draft: Draft, mask: Masked, x: View, integers: Reals) -> View:
    """`x`, with these `integers` in place of the hidden elements. They go by the mask's cases."""
    kept, offsets = 1 - mask.hidden, np.where(mask.hidden, integers, 0)
    if mask.switch is None:
        return draft.scaled(x, kept[0], offsets[0])
    x = combined(draft, "mul", x, whole(draft, _of_switch(draft, mask.switch, kept)))
    if not offsets.any():
        return x
    return combined(draft, "add", x, whole(draft, _of_switch(draft, mask.switch, offsets)))


def whole(draft: Draft, value: Affine) -> View:
    """Integers that are the value itself."""
    return draft.scaled(value.view, value.scale, value.bias)


def jointly(draft: Draft, masks: Sequence[Masked]) -> list[Masked]:
    """The same masks, of one shape, with one switch and so with the same cases."""
    done = [masks[0]]
    for mask in masks[1:]:
        a, b = done[0].switch, mask.switch
        if a is None or b is None or a.same_as(b):
            done = [replace(each, switch=a or b) for each in (*done, mask)]
            continue
        count = b.range.most - b.range.least + 1
        if (a.range.most - a.range.least + 1) * count > _MOST_CASES:
            raise Unmappable("its masks have too many values; give each mask input one bit")
        both = combined(draft, "add", draft.scaled(a, count, 0), b)
        cases = np.arange(both.range.least, both.range.most + 1) - b.range.least
        first, second = cases // count - a.range.least, cases % count
        done = [*(_picked(each, both, first) for each in done), _picked(mask, both, second)]
    return done


def _picked(mask: Masked, switch: View, cases: np.typing.NDArray[np.int64]) -> Masked:
    hidden, fills = (table.take(cases, 0, mode="clip") for table in (mask.hidden, mask.fills))
    return Masked(mask.shown, switch, hidden, fills)


def rank_table(mask: Masked, fills: Reals) -> Reals:
    """The rank of the fill of each element in each case, or 0 where it is shown.

    `fills` are distinct and sorted, and include all of the mask's own.
    """
    ranks = np.searchsorted(fills, mask.fills) - (fills < 0).sum() + (mask.fills >= 0)
    return np.where(mask.hidden, ranks, 0.0)


def through_ranks(
    draft: Draft, shown: Live, masks: Sequence[Masked], work: Callable[[list[Ranks]], Ranks]
) -> Masked | Live:
    """`shown`, under the mask that results if the masks are moved, joined or pooled by `work`."""
    fills = np.unique(np.hstack([mask.used_fills for mask in masks]))
    ranks: list[Ranks] = []
    for mask in masks:
        table = rank_table(mask, fills)
        if mask.switch is None:
            ranks.append(Fixed(np.broadcast_to(table[0], mask.shown.view.shape)))
        else:
            ranks.append(Affine.of(whole(draft, _of_switch(draft, mask.switch, table))))
    result, rank = work(ranks), len(shown.view.shape)
    if isinstance(result, Fixed):
        switch, table = None, compact(result.values, rank)[None]
    else:
        switch = whole(draft, result)
        table = np.arange(switch.range.least, switch.range.most + 1.0).reshape(-1, *[1] * rank)
    position = (table + (fills < 0).sum() - (table > 0)).astype(np.intp)
    return simplest(draft, Masked.of(shown, switch, table != 0, fills.take(position, mode="clip")))


def expanded(mask: Masked, shape: Shape) -> Masked:
    switch = mask.switch and broadcast(Affine.of(mask.switch), shape).view
    tables = (
        table.reshape(len(table), *[1] * (len(shape) + 1 - table.ndim), *table.shape[1:])
        for table in (mask.hidden, mask.fills)
    )
    return Masked(broadcast(mask.shown, shape), switch, *tables)


def tabulated(switch: View, table: Reals) -> Expression:
    """The function of the switch's integers that has these values, by case."""
    columns = table.reshape(len(table), -1)
    distinct, kinds = np.unique(columns, axis=1, return_inverse=True)
    least = switch.range.least

    def at(x: Reals, kind: Reals) -> Any:
        case = np.clip(x - least, 0, len(distinct) - 1)
        return distinct[case.astype(np.intp), kind.astype(np.intp)]

    def over(x: Interval, kind: Interval) -> Interval:
        value, unknown = at(x[0], kind[0]), x[0] != x[1]
        return np.where(unknown, distinct.min(), value), np.where(unknown, distinct.max(), value)

    return Function(at, over)(X, kinds.reshape(table.shape[1:]))


def _as_line(switch: View, table: Reals) -> Affine | None:
    steps = np.diff(table, axis=0)
    if (steps != steps[:1]).any():
        return None
    slope = steps[0] if len(steps) else np.zeros(())
    return Affine.of(switch, slope, table[0] - slope * switch.range.least)


def _of_switch(draft: Draft, switch: View, table: Reals) -> Affine:
    """The entries of a table of whole numbers that the switch selects, in hardware."""
    return (
        _as_line(switch, table) or to_integers(draft, Curve(switch, tabulated(switch, table))).value
    )
