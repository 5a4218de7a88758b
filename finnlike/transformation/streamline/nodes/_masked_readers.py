"""Nodes that take a mask away: quantizers, Softmax, maxima and rankings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import NodeProto

from finnlike.transformation.allowances import LEAST_FILL
from finnlike.transformation.streamline.drafting.arithmetic import levelled
from finnlike.transformation.streamline.drafting.curves import settled
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.joins import maximum, with_constants
from finnlike.transformation.streamline.drafting.masks import (
    Ranks,
    filled,
    is_fill,
    magnitude,
    part_from,
    rank_table,
    through_ranks,
    whole,
)
from finnlike.transformation.streamline.nodes import reductions
from finnlike.transformation.streamline.nodes.mask_operands import mask_in, operand
from finnlike.transformation.streamline.nodes.quantizing import quantized
from finnlike.transformation.streamline.nodes.softmax import NEGLIGIBLE_GAP, softmax, softmax_axis
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.expression import Reals, evaluate
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Fixed,
    Live,
    Masked,
    Shape,
    Unmappable,
)
from finnlike.transformation.streamline.values.quantizers import QUANTIZERS


def translate_reader(source: Source, node: NodeProto) -> bool:
    """Translates a node that takes a mask away, and tells whether this is one."""
    kind, value = node.op_type, source.value(node.input[0])
    if kind in QUANTIZERS and isinstance(value, Masked):
        _quantize(source, node, value)
        return True
    if kind not in _READERS:
        return False
    name = reductions.scores_of(source, node) if kind in reductions.RANKINGS else node.input[0]
    mask = mask_in(source, name)
    if mask is None:
        return False
    least = max(LEAST_FILL, 2 * magnitude(mask.shown))
    if not (np.abs(mask.fills) >= least).any():
        return False
    mask = part_from(source.draft, mask, least)
    gaps = np.diff(np.unique(mask.used_fills))
    if not _lies_outside(mask) or (kind == "Softmax" and (gaps < NEGLIGIBLE_GAP).any()):
        return False
    _READERS[kind](source, node, mask)
    return True


def _lies_outside(mask: Masked) -> bool:
    """Whether every fill is far below all that is shown, or far above it."""
    fills = np.abs(mask.used_fills)
    return bool(is_fill(fills).all() and (fills >= 2 * magnitude(mask.shown)).all())


def _quantize(source: Source, node: NodeProto, mask: Masked) -> None:
    quantization = source.quantization_at(node)
    quantizer = quantization.quantizer
    codes = quantized(source, mask.shown, replace(quantizer, scale=np.ones(()), bias=np.zeros(())))
    fills = np.stack([evaluate(quantizer.code, case) for case in mask.fills])
    if not np.isfinite(fills).all():
        raise Unmappable("it does not clamp a mask's infinity; put a Clip before it")
    view = filled(source.draft, mask, whole(source.draft, codes), fills)
    source.record(quantization, Affine.of(view, quantizer.scale, quantizer.bias))


def _comparable(draft: Draft, mask: Masked, axes: Shape, gap: float = 0.0) -> Affine:
    """Integers that compare along the axes as the masked values do.

    Each fill gets a stand-in beyond what is shown, more than `gap` from the next.
    """
    x = levelled(draft, settled(draft, mask.shown), axes, bias=True)
    view, scale = draft.scaled(x.view, x.scale != 0, 0), np.where(x.scale == 0, 1, x.scale)
    ranks = rank_table(mask, np.unique(mask.used_fills))
    ends = np.where(ranks < 0, view.range.least, view.range.most)
    return Affine(filled(draft, mask, view, ends + ranks * (gap // scale + 1)), scale, x.bias)


def _softmax(source: Source, node: NodeProto, mask: Masked) -> None:
    axis = softmax_axis(source, node)
    if (mask.used_fills == np.inf).any():
        raise Unmappable("its mask holds plus infinity, which makes NaN; use a finite constant")
    if (mask.fills == -np.inf).all(axis=(0, axis + 1)).any():
        raise Unmappable("its mask hides every score of a row; leave at least one")
    scores = _comparable(source.draft, mask, (axis,), NEGLIGIBLE_GAP)
    source.values[node.output[0]] = softmax(source.draft, scores, axis)


def _extreme(
    draft: Draft,
    mask: Masked,
    axes: Shape,
    pick: Callable[[Affine], Affine],
    pick_constants: Callable[[Reals], Reals],
    *,
    largest: bool,
) -> Masked | Live:
    """The maximum or minimum of a masked tensor, which `pick` takes of a plain one.

    Hidden elements lose against shown ones, and the ranks tell where a fill has won.
    """
    x = levelled(draft, settled(draft, mask.shown), axes, bias=True)
    view = x.view
    loser = view.range.least if largest else view.range.most
    if mask.switch is None:
        hidden = np.broadcast_to(mask.hidden[0] != 0, view.shape)
        view = draft.in_order(view) if (view.index[~hidden] < 0).any() else view
        view = replace(view, index=np.where(hidden, -1, view.index), pad=loser)
    else:
        view = filled(draft, mask, view, np.array(float(loser)))

    def picked(ranks: list[Ranks]) -> Ranks:
        (each,) = ranks
        return Fixed(pick_constants(each.values)) if isinstance(each, Fixed) else pick(each)

    return through_ranks(draft, pick(replace(x, view=view)), [mask], picked)


def _pool(source: Source, node: NodeProto, mask: Masked) -> None:
    def of_constants(ranks: Reals) -> Reals:
        others = [source.executor.constants[name] if name else None for name in node.input[1:]]
        frame = ranks[None].astype(source.type(node.input[0]).dtype)
        results: Reals = source.executor.run_node(node, [frame, *others])[0][0]
        return results

    pick, axes = partial(reductions.extreme, source, node), reductions.extreme_axes(source, node)
    largest = reductions.takes_largest(node)
    result = _extreme(source.draft, mask, axes, pick, of_constants, largest=largest)
    source.values[node.output[0]] = result


def _rank(source: Source, node: NodeProto, mask: Masked) -> None:
    if node.op_type == "TopK" and source.is_used(node.output[0]):
        _pool(source, node, mask)
    axes = reductions.extreme_axes(source, node)
    shown = levelled(source.draft, settled(source.draft, mask.shown), axes, bias=True)
    source.proof.require_close(shown)
    exact = replace(mask, shown=replace(shown, view=shown.view.as_exact()))
    reductions.record_winners(source, node, _comparable(source.draft, exact, axes))


def joined(draft: Draft, parts: Sequence[Masked], axis: int) -> Masked | Live:
    def side_by_side(values: Sequence[Affine | Fixed]) -> Ranks:
        arrays = [each.values for each in values if isinstance(each, Fixed)]
        if len(arrays) == len(values):
            return Fixed(np.concatenate(arrays, axis))
        return with_constants(draft, values, axis)

    shown = [settled(draft, part.shown) for part in parts]
    values: Sequence[Affine | Fixed]
    values = [x if x.scale.any() else Fixed(np.broadcast_to(x.bias, x.view.shape)) for x in shown]
    values = shown if all(isinstance(each, Fixed) for each in values) else values
    return through_ranks(draft, with_constants(draft, values, axis), parts, side_by_side)


def between_streams(source: Source, node: NodeProto) -> Masked | Live | None:
    """Max or Min of several computed tensors."""
    names = [name for name in node.input if not isinstance(source.value(name), Fixed)]
    masks = [mask for name in names if (mask := mask_in(source, name))]
    if len(names) < 2 or not masks:
        return None
    draft, shape, largest = source.draft, source.shape(node.output[0]), node.op_type == "Max"
    parts = [operand(source, node, name, shape).moved(lambda x: x[None]) for name in node.input]
    stack = joined(draft, parts, 0)
    if not (isinstance(stack, Masked) and _lies_outside(stack)):
        return None

    def pick(x: Affine) -> Affine:
        best = maximum(draft, x, (0,)) if largest else -maximum(draft, -x, (0,))
        return best.moved(lambda array: array[0])

    def of_constants(ranks: Reals) -> Reals:
        return np.asarray(ranks.max(0) if largest else ranks.min(0))

    return _extreme(draft, stack, (0,), pick, of_constants, largest=largest)


_READERS: dict[str, Callable[[Source, NodeProto, Masked], None]] = {
    **dict.fromkeys(reductions.EXTREMES, _pool),
    **dict.fromkeys(reductions.RANKINGS, _rank),
    "Softmax": _softmax,
}
