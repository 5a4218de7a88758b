"""Finds the mask in a tensor: a constant with huge entries, or `(1 - mask) * -1e9` and its like."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from finnlike.transformation.allowances import LEAST_MASK, LEAST_SMALL_MASK, MASK_GAP, OF_SIZE
from finnlike.transformation.streamline.drafting.curves import table_size, values_of
from finnlike.transformation.streamline.drafting.masks import (
    expanded,
    is_fill,
    is_huge,
    magnitude,
    note_switch,
    tabulated,
)
from finnlike.transformation.streamline.nodes.float32 import as_stored
from finnlike.transformation.streamline.nodes.movement import is_move, moves_of, pads_a_constant
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.expression import Reals
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Fixed,
    Live,
    Masked,
    Shape,
    Unmappable,
    View,
    compact,
)

# A mask is a function of a narrow integer.
_MOST_CASES = 1 << 8
_LARGEST_TABLE = 1 << 24


def has_mask(source: Source, name: str) -> bool:
    value = source.value(name)
    if isinstance(value, Fixed):
        return bool(is_fill(value.values).any())
    return mask_in(source, name) is not None


def mask_in(source: Source, name: str) -> Masked | None:
    """The tensor as a masked one, if its values are either ordinary or far beyond those."""
    value = source.value(name)
    if not isinstance(value, Affine | Curve):
        return value if isinstance(value, Masked) else None
    if not _has_few_cases(value) or magnitude(value) < LEAST_MASK:
        return None
    # In the model's own arithmetic, which is what makes 1 - 255 * (1 / 255) zero.
    table = _by_cases(as_stored(source, name))
    hidden = is_huge(table)
    ordinary = np.where(hidden, 0, table)
    if not (hidden.any() and np.abs(ordinary).max() <= OF_SIZE * np.abs(table[hidden]).min()):
        return None
    shown: Live = Curve(value.view, tabulated(value.view, ordinary))
    if not ordinary.any():
        shown = Affine.of(value.view, 0.0)
    return Masked.of(shown, value.view, hidden, table)


def brings_mask(source: Source, constants: Reals, names: Iterable[str]) -> bool:
    """Whether constants that go beside these tensors are far beyond them, or one has a mask."""
    computed = [name for name in names if not isinstance(source.value(name), Fixed)]
    if is_huge(constants).any() or any(mask_in(source, name) for name in computed):
        return True
    values = (source.live(name) for name in computed)
    sizes = (source.proof.probes.size(value.view, value.expression) for value in values)
    return bool(is_fill(constants).any() and np.abs(constants).max() >= MASK_GAP * max(sizes))


def small_mask_in(value: Live) -> Masked | None:
    """A term like `(1 - mask) * -1e4`, or one with -1e4 in its bias, as the rest plus fills."""
    if isinstance(value, Affine):
        spread = np.abs(value.scale) * value.view.range.magnitude
        large = np.abs(value.bias) >= np.maximum(LEAST_SMALL_MASK, 2 * spread)
        if large.any():
            rest = Affine.of(value.view, value.scale, np.where(large, 0, value.bias))
            return Masked.of(rest, None, large, value.bias)
    if not _has_few_cases(value) or magnitude(value) < LEAST_SMALL_MASK:
        return None
    table = _by_cases(Curve(value.view, value.expression))
    large = np.abs(table) >= LEAST_SMALL_MASK
    ordinary = Curve(value.view, tabulated(value.view, np.where(large, 0, table)))
    return Masked.of(ordinary, value.view, large, table)


def note_added_masks(source: Source, node: NodeProto) -> None:
    """Keeps a term like `(1 - mask) * -1e4` out of the sizes, if it is far beyond the others."""
    values = (source.value(name) for name in node.input)
    terms = [x.shown if isinstance(x, Masked) else x for x in values if not isinstance(x, Fixed)]
    live = [term for term in terms if isinstance(term, Affine | Curve)]
    if len(live) < 2:
        return
    for term in live:
        if (small := small_mask_in(term)) and small.switch and small.hidden.any():
            sizes = (source.proof.probes.size(x.view, x.expression) for x in live if x is not term)
            if np.median(np.abs(small.used_fills)) >= MASK_GAP * max(sizes, default=np.inf):
                note_switch(source.draft, small.switch, small.fills)


def summed_masks(source: Source, name: str) -> list[Masked]:
    """The masks by an input, such as `(1 - mask) * -1e4`, that are summed into a tensor."""
    value, node = source.value(name), source.producers.get(name)
    if isinstance(value, Masked):
        return [value] if value.switch and not is_huge(value.fills).any() else []
    if not (node and isinstance(value, Affine | Curve)):
        return []
    small = small_mask_in(value)
    if small and small.switch and small.switch.stream.name in source.draft.showing:
        return [] if is_huge(small.fills).any() else [small]
    constants = [x for x in node.input if x and isinstance(source.value(x), Fixed)]
    terms: Sequence[tuple[str, Reals | int]]
    if node.op_type in ("Add", "Sub", "Sum"):
        signs = (1, -1) if node.op_type == "Sub" else [1] * len(node.input)
        terms = list(zip(node.input, signs, strict=True))
    elif node.op_type == "Mul" and len(constants) == 1:
        terms = [(x, source.reals(constants[0])) for x in node.input]
    elif node.op_type == "Div" and constants == node.input[1:]:
        terms = [(node.input[0], 1 / source.reals(constants[0]))]
    elif is_move(node) and not pads_a_constant(node):
        move = moves_of(source, node)[list(node.output).index(name)]
        return [mask.moved(move) for mask in summed_masks(source, node.input[0])]
    else:
        return []
    return [
        replace(wide, fills=wide.fills * factor)
        for term, factor in terms
        for wide in (expanded(mask, source.shape(name)) for mask in summed_masks(source, term))
    ]


def _has_few_cases(value: Live) -> bool:
    reach = value.view.range
    if reach.most - reach.least >= _MOST_CASES or value.view.stream.errors.any():
        return False
    return table_size(value) <= _LARGEST_TABLE


def operand(source: Source, node: NodeProto, name: str, shape: Shape) -> Masked:
    """Any input of the node as a masked tensor of this shape, even if nothing in it is hidden."""
    value = source.value(name)
    if not isinstance(value, Fixed):
        mask = mask_in(source, name) or Masked.of(source.live(name), None, False, 0.0)
        return expanded(mask, shape)
    values = source.reals(name)
    if np.isnan(values).any():
        raise Unmappable(f"its constant {name!r} holds NaN; check the model's export")
    # A constant is all padding, of any stream that comes once a frame.
    other = next(source.value(x) for x in node.input if not isinstance(source.value(x), Fixed))
    assert isinstance(other, Affine | Curve | Masked)
    view = (other.shown if isinstance(other, Masked) else other).view
    view = replace(view, index=np.broadcast_to(np.int64(-1), shape))
    shown = Affine.of(view, 0.0, np.where(is_fill(values), 0, values))
    return Masked.of(shown, None, is_fill(values), values)


def condition_of(source: Source, name: str) -> tuple[View | None, Reals]:
    """The integers that decide a condition, unless it is constant, and its truth by their cases."""
    if isinstance(source.value(name), Fixed):
        return None, compact(source.reals(name), len(source.shape(name)))[None]
    value = source.affine(name)
    return value.view, _by_cases(Curve(value.view, value.expression))


def _by_cases(curve: Curve) -> Reals:
    return np.moveaxis(values_of(curve), -1, 0)
