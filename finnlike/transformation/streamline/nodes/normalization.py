"""LayerNormalization, RMSNormalization and division by the L2 norm, as one node or spelt out."""

import math
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from finnlike.custom_ops.pointwise.square_root import SquareRoot
from finnlike.transformation.streamline.drafting.arithmetic import (
    add,
    centred,
    fraction,
    levelled,
    multiply,
    rounded,
    shortened,
)
from finnlike.transformation.streamline.drafting.draft import Draft, multiply_add
from finnlike.transformation.streamline.drafting.joins import summed
from finnlike.transformation.streamline.nodes.reductions import reduced_axes
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import X
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Shape,
    Unmappable,
    View,
    broadcast,
)
from finnlike.transformation.streamline.values.precision import NOISE

NORMALIZATIONS = ("LayerNormalization", "RMSNormalization")
_OF_SQUARES = ("ReduceL2", "ReduceSumSquare")

# The width of the sum of squares. Its root then has enough bits for rows of small variance too.
_SQUARES_BITS = 57


@dataclass(frozen=True)
class Guard:
    """What keeps a divisor from zero: it is `sqrt(max(squares + epsilon, least)) + margin`."""

    epsilon: float = 0.0
    least: float = 0.0
    margin: float = 0.0

    def times(self, factor: float) -> "Guard":
        """The same guard for squares that are so many times as large."""
        return Guard(self.epsilon * factor, self.least * factor, self.margin * math.sqrt(factor))

    def divisor(self, squares: float) -> float:
        return math.sqrt(max(squares + self.epsilon, self.least)) + self.margin


@dataclass(frozen=True)
class SpeltOut:
    """Nodes that divide x by the root of the mean of its squares, or of their sum.

    The first is an RMSNormalization, and after the mean has been subtracted a LayerNormalization.
    The second gives unit length, as torch's `normalize` does.
    """

    nodes: tuple[NodeProto, ...]
    axes: Shape
    guard: Guard
    sums: bool


def spelt_out_from(source: Source, first: NodeProto) -> SpeltOut | None:
    """The normalization that begins with this node, if any does."""
    if first.domain or not first.input or source.type(first.output[0]).dtype.kind != "f":
        return None
    nodes, x = [first], first.input[0]
    if first.op_type == "LpNormalization" and setting(first, "p", 2) == 2:
        return SpeltOut(
            (first,), (setting(first, "axis", -1) % len(source.shape(x)),), Guard(), True
        )
    squares = first.op_type == "Mul" and first.input[1] == x
    squares |= first.op_type == "Pow" and _number(source, first, x) == 2
    if squares and (reader := source.only_reader(first.output[0])):
        nodes.append(reader)
    reduction = nodes[-1]
    if reduction.op_type not in (("ReduceMean", "ReduceSum") if squares else _OF_SQUARES):
        return None
    axes, guard = reduced_axes(source, reduction), Guard()
    by_row = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape(x)))
    exponent = 0.5 if reduction.op_type == "ReduceL2" else 1.0
    while axes and (node := source.only_reader(previous := nodes[-1].output[0])):
        nodes.append(node)
        kind, leads, shape = node.op_type, node.input[0] == previous, source.shape(previous)
        if x in node.input or kind == "Expand":
            shape = (1,) * (len(by_row) - len(shape)) + shape
            is_aligned = shape == by_row or nodes[-2].op_type == "Expand"
            if not is_aligned or source.shape(node.output[0]) != source.shape(x):
                break
        if x in node.input:
            divides = (kind, exponent) == ("Mul", -0.5)
            divides |= (kind, exponent) == ("Div", 0.5) and not leads
            sums = reduction.op_type != "ReduceMean"
            return SpeltOut(tuple(nodes), axes, guard, sums) if divides else None
        constant = _number(source, node, previous)
        if kind == "Sqrt":
            exponent /= 2
        elif kind == "Reciprocal" or (kind == "Div" and not leads and constant == 1):
            exponent = -exponent
        elif kind == "Pow" and leads and constant is not None:
            exponent *= constant
        elif guard == Guard() and (found := _guard(source, node, previous, exponent)):
            guard = found
        elif kind not in ("Expand", "Reshape", "Unsqueeze"):
            break
    return None


def _number(source: Source, node: NodeProto, beside: str) -> float | None:
    """The node's only other input, if that is one constant."""
    others = [name for name in node.input if name and name != beside]
    if len(others) != 1 or not source.executor.is_constant(others[0]):
        return None
    values = source.reals(others[0])
    return values.item() if values.size == 1 else None


def _guard(source: Source, node: NodeProto, previous: str, exponent: float) -> Guard | None:
    """The guard that a node stands for, if any. It reads this power of the squares."""
    constant, kind = _number(source, node, previous), node.op_type
    if constant is None or not 0 <= constant < math.inf or exponent not in (1, 0.5):
        return None
    if kind == "Add":
        return Guard(epsilon=constant) if exponent == 1 else Guard(margin=constant)
    from_below = kind == "Max" or (kind == "Clip" and node.input[0] == previous and node.input[1])
    return Guard(least=constant ** (1 / exponent)) if from_below else None


def translate_spelt_out(source: Source, found: SpeltOut) -> None:
    x, result = source.affine(found.nodes[0].input[0]), found.nodes[-1].output[0]
    count = math.prod(x.view.shape[axis] for axis in found.axes) if found.sums else 1
    y = _normalized(source, x, found.axes, found.guard.times(1 / count))
    source.values[result] = Affine.of(y.view, y.scale / math.sqrt(count))
    source.absorbed.update(node.output[0] for node in found.nodes)
    source.built_with.update((node.name, found.nodes[0].name) for node in found.nodes)


def translate_normalization(source: Source, node: NodeProto) -> None:
    if any(map(source.is_used, node.output[1:])):
        raise Unmappable("its mean and deviation outputs have no hardware; do not use them")
    draft, x = source.draft, source.affine(node.input[0])
    shape = x.view.shape
    axes = tuple(range(setting(node, "axis", -1) % len(shape), len(shape)))
    if node.op_type == "LayerNormalization":
        count = math.prod(shape[axis] for axis in axes)
        x = levelled(draft, x, axes, bias=True)
        total = broadcast(summed(draft, Affine.of(x.view), axes), shape)
        spread = add(draft, Affine.of(x.view, count), Affine.of(total.view, -1))
        x = Affine.of(spread.view, spread.scale * x.scale / count)
    unit = _normalized(source, x, axes, Guard(setting(node, "epsilon", float(np.float32(1e-5)))))
    scale, offset = unit.scale * source.reals(node.input[1]), source.optional(node, 2)
    source.values[node.output[0]] = Affine.of(unit.view, scale, 0.0 if offset is None else offset)


def _normalized(source: Source, x: Affine, axes: Shape, guard: Guard) -> Affine:
    """x / guard.divisor(mean(x**2))"""
    draft, shape = source.draft, x.view.shape
    count = math.prod(shape[axis] for axis in axes)
    x = centred(draft, x) if x.bias.any() else x
    # The guard is one constant in the hardware, so all rows need the same scale.
    x = shortened(draft, levelled(draft, x, tuple(range(len(shape))), bias=False))
    scale = float(x.scale.flat[0])
    at_zero = guard.divisor(0)
    if guard.divisor((scale * x.view.range.magnitude) ** 2) <= at_zero * (1 + NOISE / 4):
        return Affine.of(x.view, scale / (at_zero or 1))  # Only the guard counts.
    # The squares have to fit, so the length is that of a row which may be rounded to this step.
    step = 2.0 ** (
        x.view.range.magnitude.bit_length() - (_SQUARES_BITS - (count - 1).bit_length()) // 2
    )
    source.proof.require_close(x, step / 2 if step > 1 else step / count**0.5)
    bits = draft.widths.fraction + 1 + count.bit_length() // 2
    unit = _over_length(draft, x.view.as_exact(), axes, guard.times(count / scale**2), bits, step)
    return Affine.of(unit.view, unit.scale * math.copysign(math.sqrt(count), scale))


def _over_length(
    draft: Draft, view: View, axes: tuple[int, ...], guard: Guard, bits: int, step: float
) -> Affine:
    """x / guard.divisor(sum(x**2)), which lies in [-1, 1]. A row of zeros stays one."""
    short = Affine.of(rounded(draft, view, X / step), step) if step > 1 else Affine.of(view)
    squares = summed(draft, multiply(draft, short, short), axes)
    guard = guard.times(1 / squares.scale.item())
    stream = squares.view.stream
    largest = max(stream.range.magnitude + math.ceil(guard.epsilon), math.ceil(guard.least))
    finer = 2 ** max(0, (_SQUARES_BITS - largest.bit_length()) // 2)
    guard = guard.times(finer**2)
    # Ranges alone do not show that squares are never negative; the clamp does.
    floor = max(round(guard.epsilon), round(guard.least), 1)
    op = multiply_add(stream, [finer**2], [round(guard.epsilon)])
    radicand = draft.add(replace(op, low=floor, high=max(op.high, floor)), stream)
    root = SquareRoot(elements=radicand.elements, input_type=radicand.datatype)
    length = View(draft.add(root, radicand), squares.view.index)
    length = draft.scaled(length, 1, round(guard.margin))
    unit = math.sqrt(squares.scale.item()) / finer  # a power of two
    part, whole = draft.scaled(view, max(1 / unit, 1), 0), draft.scaled(length, max(unit, 1), 0)
    return fraction(draft, part, whole, bits)
