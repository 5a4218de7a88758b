"""Finds the mask in a tensor: a constant with huge entries, or `(1 - mask) * -1e9` and its like."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto

from finnlike.core._allowances import LEAST_MASK, OF_SIZE
from finnlike.transformation.streamline._curves import table_size, values_of
from finnlike.transformation.streamline._expression import Reals
from finnlike.transformation.streamline._float32 import as_stored
from finnlike.transformation.streamline._masks import expanded, is_huge, magnitude, tabulated
from finnlike.transformation.streamline._source import Source
from finnlike.transformation.streamline._values import (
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
        return bool(is_huge(value.values).any())
    return mask_in(source, name) is not None


def mask_in(source: Source, name: str) -> Masked | None:
    """The tensor as a masked one, if its values are either ordinary or far beyond those."""
    value = source.value(name)
    if not isinstance(value, Affine | Curve):
        return value if isinstance(value, Masked) else None
    reach = value.view.range
    if reach.most - reach.least >= _MOST_CASES or value.view.stream.errors.any():
        return None
    if magnitude(value) < LEAST_MASK or table_size(value) > _LARGEST_TABLE:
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
    shown = Affine.of(view, 0.0, np.where(is_huge(values), 0, values))
    return Masked.of(shown, None, is_huge(values), values)


def condition_of(source: Source, name: str) -> tuple[View | None, Reals]:
    """The integers that decide a condition, unless it is constant, and its truth by their cases."""
    if isinstance(source.value(name), Fixed):
        return None, compact(source.reals(name), len(source.shape(name)))[None]
    value = source.affine(name)
    return value.view, _by_cases(Curve(value.view, value.expression))


def _by_cases(curve: Curve) -> Reals:
    return np.moveaxis(values_of(curve), -1, 0)
