"""Nodes where a mask enters, and elementwise and moving nodes that hand it on."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np
from onnx import NodeProto

from finnlike.transformation.allowances import LEAST_MASK, OF_SIZE
from finnlike.transformation.streamline.drafting.arithmetic import add, with_integer_for
from finnlike.transformation.streamline.drafting.curves import described, settled
from finnlike.transformation.streamline.drafting.masks import (
    Ranks,
    expanded,
    is_fill,
    is_huge,
    jointly,
    magnitude,
    part_from,
    simplest,
    through_ranks,
)
from finnlike.transformation.streamline.nodes import _masked_readers as readers
from finnlike.transformation.streamline.nodes._coordinates import pad_coordinates
from finnlike.transformation.streamline.nodes.elementwise import applied
from finnlike.transformation.streamline.nodes.float32 import stored_constant, stored_in
from finnlike.transformation.streamline.nodes.mask_operands import (
    brings_mask,
    condition_of,
    has_mask,
    note_added_masks,
    operand,
    small_mask_in,
    summed_masks,
)
from finnlike.transformation.streamline.nodes.movement import (
    is_move,
    moves_of,
    pad_value,
    padded,
    pads_a_constant,
)
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import Constant, Reals, evaluate
from finnlike.transformation.streamline.values.forms import Affine, Fixed, Live, Masked
from finnlike.transformation.streamline.values.index import Index
from finnlike.transformation.streamline.values.pointwise import POINTWISE, pointwise
from finnlike.transformation.streamline.values.precision import NOISE

Result = Masked | Live | None


def translate_masked(source: Source, node: NodeProto) -> bool:
    """Translates a node that brings, passes on or takes away a mask, and tells whether it did.

    If not, any mask in the node's inputs counts as numbers.
    """
    kind, names = node.op_type, [name for name in node.input if name]
    is_masked = any(isinstance(source.value(name), Masked) for name in names)
    if is_move(node) and not pads_a_constant(node):
        if isinstance(mask := source.value(names[0]), Masked):
            for name, move in zip(node.output, moves_of(source, node), strict=True):
                source.values[name] = simplest(source.draft, mask.moved(move))
        return is_masked
    if readers.translate_reader(source, node):
        return True
    result = _ENTRIES[kind](source, node) if kind in _ENTRIES else None
    if result is None and is_masked and kind in POINTWISE:
        result = _pointwise(source, node)
    if result is not None:
        source.values[node.output[0]] = result
    return result is not None


def _sum(source: Source, node: NodeProto) -> Result:
    draft, shape = source.draft, source.shape(node.output[0])
    note_added_masks(source, node)
    if not any(has_mask(source, name) for name in node.input):
        return None
    terms = [operand(source, node, name, shape) for name in node.input]
    terms = [terms[0], -terms[1]] if node.op_type == "Sub" else terms
    signs = (1, -1) if node.op_type == "Sub" else [1] * len(terms)
    if not any(is_huge(term.fills).any() for term in terms):
        return None
    least = min(np.abs(t.fills).min(where=is_huge(t.fills), initial=np.inf) for t in terms)
    inner = [small_mask_in(term.shown) or Masked.of(term.shown, None, False, 0) for term in terms]
    # Only then does the model lose what lies under the mask, as the flag does.
    if sum(magnitude(each.shown) for each in inner) > OF_SIZE * least:
        return None
    # A small mask stays a number, but under a huge one float32 may still show it.
    smalls = [replace(each, fills=np.where(is_huge(each.fills), 0, each.fills)) for each in terms]
    for name, sign, found in zip(node.input, signs, inner, strict=True):
        if not (found.switch or isinstance(source.value(name), Masked)):
            summed = (expanded(each, shape) for each in summed_masks(source, name))
            smalls += (each if sign > 0 else -each for each in summed)
    smalls = [each for each in (*smalls, *inner) if np.abs(each.fills).max() > least * NOISE / 4]
    terms = [part_from(draft, term, LEAST_MASK) for term in terms]

    def plus(a: Live, b: Live) -> Live:
        for x, y in ((a, b), (b, a)):
            if isinstance(y, Affine) and not y.scale.any():
                return described(x.view, x.expression + y.bias) if y.bias.any() else x
        if a.view.same_as(b.view):
            return described(a.view, a.expression + b.expression)
        return add(draft, settled(draft, a), settled(draft, b))

    parts = jointly(draft, [*terms, *smalls])
    terms = parts[: len(terms)]
    hidden = reduce(np.maximum, (term.hidden for term in terms))
    with np.errstate(invalid="ignore"):
        total = reduce(np.add, (part.fills for part in parts))
    fills = evaluate(stored_in(source, node.output[0], Constant(total)))
    shown = reduce(plus, (term.shown for term in terms))
    return simplest(draft, Masked.of(shown, terms[0].switch, hidden, fills))


def _where(source: Source, node: NodeProto) -> Result:
    condition, *branches = node.input
    constants = [name for name in branches if isinstance(source.value(name), Fixed)]
    if not constants:
        return None
    cover = max(constants, key=lambda name: is_fill(source.reals(name)).mean())
    other = branches[1] if cover == branches[0] else branches[0]
    shape = source.shape(node.output[0])
    under = operand(source, node, other, shape)
    if not (isinstance(source.value(condition), Fixed) or under.hidden.any()):
        # A function of one integer is cheaper as that, unless it holds a mask.
        view = operand(source, node, condition, shape).shown.view
        if (other in constants or view.same_as(under.shown.view)) and not has_mask(source, cover):
            return None
    switch, truth = condition_of(source, condition)
    hides = (truth != 0) == (cover == branches[0])
    over = expanded(Masked(under.shown, switch, 1.0 * hides, 0.0 * hides), shape)
    under, over = jointly(source.draft, [under, over])
    fills = np.where(over.hidden, source.reals(cover), under.fills)
    hidden = np.maximum(under.hidden, over.hidden)
    return simplest(source.draft, Masked.of(under.shown, under.switch, hidden, fills))


def _pad(source: Source, node: NodeProto) -> Result:
    real, name = pad_value(source, node), node.input[0]
    if not brings_mask(source, np.array(real), [name]):
        return None
    draft, coordinates = source.draft, pad_coordinates(source, node)
    mask = operand(source, node, name, source.shape(name))
    x = settled(draft, mask.shown)
    if not is_fill(real):
        x = with_integer_for(draft, x, real)
    elif not x.view.has_padding:  # Any integer will do, so take one that is there.
        x = replace(x, view=replace(x.view, pad=x.view.range.least))
    border = Masked.of(x, None, is_fill(real), real)

    def with_border(ranks: list[Ranks]) -> Ranks:
        inside, outside = ranks
        assert isinstance(outside, Fixed)
        rank = float(outside.values.flat[0])
        if isinstance(inside, Fixed):
            positions = Index.counting(source.shape(name)).padded(coordinates).array()
            return Fixed(np.where(positions < 0, rank, inside.values.ravel()[positions]))
        return padded(with_integer_for(draft, inside, rank), coordinates)

    return through_ranks(draft, padded(x, coordinates), [mask, border], with_border)


def _concat(source: Source, node: NodeProto) -> Result:
    axis = setting(node, "axis") % len(source.shape(node.output[0]))
    names = [name for name in node.input if source.shape(name)[axis]]
    constants = [source.reals(x).ravel() for x in names if isinstance(source.value(x), Fixed)]
    if not brings_mask(source, np.hstack([0.0, *constants]), names):
        return None
    parts = [operand(source, node, name, source.shape(name)) for name in names]
    return readers.joined(source.draft, parts, axis)


def _pointwise(source: Source, node: NodeProto) -> Result:
    """An elementwise node's masked result, if all its inputs have the same elements hidden."""
    name, shape = node.output[0], source.shape(node.output[0])
    names = [x for x in dict.fromkeys(node.input) if x and not isinstance(source.value(x), Fixed)]
    if source.type(name).dtype.kind in "iu":
        return None
    masks = jointly(source.draft, [operand(source, node, each, shape) for each in names])
    if any((mask.hidden != masks[0].hidden).any() for mask in masks):
        return None

    def of_fills(*fills: Reals) -> Reals:
        known = dict(zip(names, map(Constant, fills), strict=True))
        arguments = [known.get(x) or stored_constant(source, x) if x else None for x in node.input]
        function = pointwise(node, arguments, source.shape(node.input[0]))
        return evaluate(stored_in(source, name, function))

    cases = zip(*np.broadcast_arrays(*(mask.fills for mask in masks)), strict=True)
    fills = np.stack([of_fills(*case) for case in cases])
    shown = applied(source, node, {x: mask.shown for x, mask in zip(names, masks, strict=True)})
    return simplest(source.draft, Masked.of(shown, masks[0].switch, masks[0].hidden, fills))


_ENTRIES: dict[str, Callable[[Source, NodeProto], Result]] = {
    **dict.fromkeys(("Add", "Sub", "Sum"), _sum),
    **dict.fromkeys(("Max", "Min"), readers.between_streams),
    "Concat": _concat,
    "Pad": _pad,
    "Where": _where,
}
