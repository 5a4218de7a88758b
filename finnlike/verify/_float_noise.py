"""How far float arithmetic may have taken a source tensor from its real-number value.

The bounds are worked out on the frames at hand, node by node. Each is several standard deviations
of the error, and unrelated errors add as squares. A worst case would not do: it grows with each
layer as the proven ranges do, and soon excuses anything.
"""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes
from finnlike.core.recurrent.layer import QUANTIZED, is_recurrent
from finnlike.runtime.frames import Array
from finnlike.transformation.streamline.drafting.masks import is_huge
from finnlike.transformation.streamline.nodes.normalization import NORMALIZATIONS
from finnlike.transformation.streamline.values.pointwise import POINTWISE
from finnlike.verify import _kinds
from finnlike.verify._exactness import is_exact, is_short
from finnlike.verify._source_run import SourceRun, axis_of, distance

# A few roundings' worth of relative error, in float32 and in float16.
_SINGLE, _HALF = 2.0**-22, 2.0**-9
# Run-times get other functions, such as Tanh, right only to within a few steps of 1.
_RELATIVELY_RIGHT = _kinds.ARITHMETIC | {"Atan", "Exp", "Pow", "Reciprocal", "Softsign", "Sqrt"}
# A score this far below another gets a share that float32 cannot hold.
_NO_SHARE = 128
_NONE = np.zeros(())


def rounding(values: Array) -> Array:
    """What a few roundings in their own type may do to these values."""
    if values.dtype.kind != "f":
        return _NONE
    sizes = np.abs(values, dtype=np.float64)
    if not np.isfinite(sizes.max(initial=0)):
        sizes = np.where(np.isfinite(sizes), sizes, 0)
    if values.dtype == np.float16:
        return _HALF * np.where(sizes > 0, np.maximum(sizes, np.finfo(np.float16).tiny), 0)
    return _SINGLE * sizes


class FloatNoise:
    """Follows a run node by node, and keeps in `bounds` the float error of each tensor.

    An exact tensor has no entry. A node that rounds or decides passes on no error of its input.
    """

    def __init__(self, run: SourceRun) -> None:
        self._run, self._values = run, run.values
        self.bounds: dict[str, Array] = {}
        # Elementwise functions of one tensor have related errors, which add in full.
        self._roots: dict[str, set[str]] = {}

    def is_exact(self, name: str) -> bool:
        return name not in self.bounds and is_short(self._values[name])

    def window(self, node: NodeProto, position: int = 0) -> Array:
        """How far an input of a node that rounds or decides may be from its true value."""
        name, kind = node.input[position], node.op_type
        x, offset = self._values[name], _NONE
        if kind in ("Quant", "IntQuant", "Trunc"):
            offset = np.multiply(*(self._values[each] for each in node.input[1:3]), dtype=float)
        exact = all(self.is_exact(each) for each in node.input if each) and is_short(x + offset)
        # Even of short numbers, a quotient in float16 is coarse enough to cross a step.
        if exact and not (kind in _kinds.LEVELLING and x.dtype == np.float16):
            return np.zeros(x.shape)
        doubt = self._doubt(name)
        return np.where(doubt > 0, doubt + _SINGLE * np.abs(offset), np.zeros(x.shape))

    def follow(self, node: NodeProto, more: Mapping[str, float] | None = None) -> None:
        """Finds the bounds of a node's outputs.

        `more` is further error in some of its inputs, which counts for this node alone.
        """
        more, bounds = more or {}, self.bounds
        self.bounds = bounds | {
            name: np.broadcast_to(self._bound(name) + by, self._values[name].shape)
            for name, by in more.items()
            if by
        }
        with np.errstate(all="ignore"):
            found = self._results(node)
        self.bounds = bounds
        for name, bound in zip(node.output, found, strict=False):
            y = self._values.get(name)
            if y is not None:
                if not np.isfinite(bound.max(initial=0)):
                    bound = np.where(np.isfinite(y), np.where(np.isnan(bound), np.inf, bound), 0)
                self.bounds[name] = np.broadcast_to(bound, y.shape)
        if node.op_type in POINTWISE:
            inputs = self._run.computed_inputs(node)
            self._roots[node.output[0]] = set().union(*map(self._roots_of, inputs))

    def _results(self, node: NodeProto) -> list[Array]:
        """The bounds of the node's outputs, in order. Outputs beyond the list are exact."""
        run, kind = self._run, _kinds.kind_of(node)
        y = self._values[node.output[0]]
        certain = self.bounds.keys().isdisjoint(node.input)
        if kind in _kinds.LEVELLING or run.is_lookup(node):
            short = is_short(y) and all(is_short(self._values[x]) for x in self._units(node))
            return [] if short or y.dtype.kind != "f" else [rounding(y)]
        if is_recurrent(node):
            return self._of_recurrent(node)
        if kind in _kinds.REARRANGING:
            return [] if certain else rearranged(run, node, self.bounds)
        if kind in _kinds.EXTREMES:
            return [] if certain else [of_extreme(run, node, self._bound(node.input[0]))]
        if kind == "TopK" and not certain:
            doubt = self.bounds[node.input[0]]
            ranked = run.answer(node, {})[1].astype(np.intp)
            return [np.take_along_axis(doubt, ranked, axis_of(node, doubt))]
        if y.dtype.kind != "f" or kind == "TopK":
            return []
        if run.is_step(node):
            passed = kind == "ThresholdedRelu" and not certain
            return [np.where(y != 0, self.bounds[node.input[0]], 0)] if passed else []
        if certain and is_exact(run, node):
            return []
        if kind in POINTWISE:
            return [self._through_pointwise(node)]
        if kind in _kinds.WEIGHTED | _kinds.SUMS:
            return [self._through_sum(node)]
        if kind == _kinds.INTERPOLATION:
            return [self._through_interpolation(node) + rounding(y)]
        if kind in NORMALIZATIONS:
            return [self._through_normalization(node) + rounding(y)]
        if kind in _kinds.SOFTMAXES:
            return [self._through_softmax(node) + rounding(y)]
        return [self._through_any(node)]

    def _of_recurrent(self, node: NodeProto) -> list[Array]:
        """The bounds of a recurrent node: one rounding if it is quantized, else one a step."""
        ys = [self._values[name] for name in node.output]
        if node.op_type == QUANTIZED:
            return [] if all(map(is_short, ys)) else [*map(rounding, ys)]
        steps = ys[0].shape[1]
        return [math.sqrt(steps) * _SINGLE * np.maximum(np.abs(y, dtype=float), 1) for y in ys]

    def _units(self, node: NodeProto) -> list[str]:
        """The input that a quantizer's or a lookup's results are made of: its scale or table."""
        return list(node.input[:1] if self._run.is_lookup(node) else node.input[1:2])

    def _bound(self, name: str) -> Array:
        return self.bounds.get(name, _NONE)

    def _doubt(self, name: str) -> Array:
        """The tensor's own bound, and the rounding of whatever is done with it next."""
        doubt: Array = rounding(self._values[name]) + self._bound(name)
        return doubt

    def _roots_of(self, name: str) -> set[str]:
        return self._roots.get(name, {name})

    def _through_pointwise(self, node: NodeProto) -> Array:
        run, kind = self._run, node.op_type
        y = self._values[node.output[0]]
        if kind == "Relu":  # A shortcut of the general case, since most models have many.
            x, doubt = self._values[node.input[0]], self._bound(node.input[0])
            return np.where(x > -doubt, doubt if doubt.ndim else rounding(y), 0)
        centre, own = run.real(node), rounding(y)
        once = kind in _kinds.CORRECTLY_ROUNDED
        if once and own.max(initial=0) > 1:
            # A mask that cancels again, as in `mask * large - large`, must leave no doubt behind.
            own = np.where(is_huge(y) & (y == centre), 0, own)
        if kind not in _RELATIVELY_RIGHT:
            own = own + rounding(np.ones((), y.dtype))
        related: list[tuple[set[str], Array]] = []
        for name in dict.fromkeys(filter(None, node.input)):
            doubt = self._bound(name) if once else self._doubt(name)
            if not doubt.any() or (kind == "Pow" and run.is_constant(name)):
                continue
            roots, effect = self._roots_of(name), of_pointwise(run, node, name, doubt, centre)
            for other in [each for each in related if each[0] & roots]:
                roots, effect = roots | other[0], effect + other[1]
            related = [each for each in related if not each[0] & roots] + [(roots, effect)]
        for _, effect in related:
            own = np.hypot(own, effect)
        return own

    def _through_sum(self, node: NodeProto) -> Array:
        run, kind, settings = self._run, node.op_type, attributes(node)
        y = self._values[node.output[0]]
        data = int(run.is_constant(node.input[0]))
        x = self._values[node.input[data]]
        terms, factor = x.size / y.size, abs(settings.get("alpha", 1.0))
        if kind in _kinds.WEIGHTED:
            other = node.input[1 - data]
            weights = self._values[other]
            terms = weights.size / min(weights.shape[: 2 if weights.ndim > 1 else 1])
            if kind == "Conv":
                terms = weights[0].size
            elif kind == "MatMul":
                terms = self._values[node.input[0]].shape[-1]
        elif kind != "ReduceSum":
            terms = math.prod(settings.get("kernel_shape", [terms]))
            factor = min(4 / terms, 1)  # A window at the border has fewer terms.
        # The partial sums are rounded like a random walk, in float32 at least. They can be far
        # larger than the result, where terms of one sign come first.
        walk = _SINGLE * math.sqrt(terms) / 2
        of_partial_sums = (walk + _SINGLE * terms / 64) * np.abs(x, dtype=float)
        doubt = self._doubt(node.input[data]) + of_partial_sums
        factors = {data: doubt}
        if kind in _kinds.WEIGHTED:
            factors[1 - data] = weights
        bound = _root_of_squares(run, node, factors, factor)
        if kind in _kinds.WEIGHTED and not run.is_constant(other):
            swapped = {data: x, 1 - data: self._doubt(other)}
            bound = np.hypot(bound, _root_of_squares(run, node, swapped, factor))
        total: Array = bound + rounding(y) + walk * np.abs(y, dtype=float)
        if kind in _kinds.WEIGHTED and len(node.input) > 2 and node.input[2]:
            added = self._doubt(node.input[2]) * abs(settings.get("beta", 1.0))
            if kind != "Gemm":
                added = added.reshape(-1, *[1] * (y.ndim - 3))
            total = total + run.aligned(node.input[2], added, y)
        return total

    def _through_interpolation(self, node: NodeProto) -> Array:
        run, x = self._run, self._values[node.input[0]].astype(np.float64)
        doubt = self._doubt(node.input[0])
        for step in run.interpolations(node):
            if not is_short(step.weights):
                # A coordinate is rounded by its size, and moves the result along the slope.
                axis, length = step.axis + 1, x.shape[step.axis + 1]
                places = np.arange(length)
                sides = (np.abs(x - x.take(places + by, axis, mode="clip")) for by in (-1, 1))
                sizes = (places + 2).reshape(-1, *[1] * (x.ndim - 1 - axis))
                doubt = doubt + _SINGLE * sizes * np.maximum(*sides)
        return run.resized(node, doubt, sizes=True)

    def _through_normalization(self, node: NodeProto) -> Array:
        x, doubt = self._values[node.input[0]].astype(np.float64), self._doubt(node.input[0])
        axes = tuple(range(axis_of(node, x), x.ndim))
        mean = x.mean(axes, keepdims=True) * (node.op_type == "LayerNormalization")
        variance = np.square(x - mean).mean(axes, keepdims=True)
        variance += attributes(node).get("epsilon", 1e-5)
        sizes = 1 + np.abs(x - mean) / np.sqrt(variance)
        # Of the mean and the deviation, in which the errors of a row average out.
        count = math.prod(x.shape[axis] for axis in axes)
        shared = np.sqrt(np.square(doubt).mean(axes, keepdims=True) / count)
        inherited = np.hypot(doubt, sizes * shared) / np.sqrt(variance)
        # Run-times take the variance as a difference of squares, which cancels.
        own = sizes * (_SINGLE * mean**2 / variance + rounding(np.ones((), self._type(node))))
        bound: Array = np.abs(self._values[node.input[1]]) * (inherited + own)
        return bound

    def _through_softmax(self, node: NodeProto) -> Array:
        y, doubt = self._values[node.output[0]].astype(np.float64), self._doubt(node.input[0])
        logarithmic = node.op_type == "LogSoftmax"
        if not logarithmic:
            doubt = np.where(self._is_sure_mask(node), 0, doubt)
        shares, own = np.exp(y) if logarithmic else y, 4 * rounding(np.ones((), self._type(node)))
        # Each score counts by its share, so a masked one does not.
        weighted = np.where(shares > 0, shares * doubt, 0)
        shared = np.sqrt(np.square(weighted).sum(axis_of(node, y), keepdims=True))
        if logarithmic:
            return np.asarray(doubt + shared + own)
        return np.asarray(np.minimum(np.hypot(weighted, y * shared) + own * y, 1) + _SINGLE**2)

    def _is_sure_mask(self, softmax: NodeProto) -> Array:
        """The huge scores whose rounding moves no share: exact constants, and lone winners."""
        name = softmax.input[0]
        x, doubt = self._values[name].astype(np.float64), self._doubt(name)
        axis = axis_of(softmax, x)
        rivals = x + doubt + _NO_SHARE > (x - doubt).max(axis, keepdims=True)
        is_alone = rivals.sum(axis, keepdims=True) == 1
        return np.asarray(is_huge(x) & (is_alone | (self._bound(name) < _SINGLE)))

    def _through_any(self, node: NodeProto) -> Array:
        """The bound for an unknown operator: its inputs' effect, and a long sum's rounding."""
        y = self._values[node.output[0]]
        largest = rounding(y).max(axis=tuple(range(1, y.ndim)), keepdims=True)
        bound: Array = (1 + math.sqrt(y[0].size) / 8) * largest
        for position, name in enumerate(node.input):
            if name and not self._run.is_constant(name) and (doubt := self._doubt(name)).any():
                x = self._values[name]
                ends = (self._run.answer(node, {position: x + s * doubt})[0] for s in (-1, 1))
                bound = bound + np.maximum(*(distance(end, y) for end in ends))
        return bound

    def _type(self, node: NodeProto) -> np.dtype[np.generic]:
        return self._values[node.output[0]].dtype


def of_pointwise(run: SourceRun, node: NodeProto, name: str, doubt: Array, centre: Array) -> Array:
    """How far an elementwise result moves from `centre`, if input `name` is off by `doubt`."""
    low, high = (run.real(node, name, sign * doubt) for sign in (-1, 1))
    if node.op_type != "Log":  # A root ends at zero, where a logarithm has no bound.
        low = np.where(np.isnan(low), centre, low)
    return np.maximum(distance(low, centre), distance(high, centre))


def rearranged(run: SourceRun, node: NodeProto, doubts: dict[str, Array]) -> list[Array]:
    """The errors of the outputs of a node that only moves elements."""
    data = range(len(node.input) if node.op_type == "Concat" else 1)
    replaced = {position: doubts.get(node.input[position], _NONE) for position in data}
    replaced |= {2: _NONE} if node.op_type == "Pad" else {}
    return [np.abs(moved, dtype=np.float64) for moved in run.answer(node, replaced, np.float32)]


def of_extreme(run: SourceRun, node: NodeProto, doubt: Array) -> Array:
    """The error of a maximum or minimum. Only elements that could win count, so no mask does."""
    x, y = run.values[node.input[0]], run.values[node.output[0]]
    sign = -1 if node.op_type == "ReduceMin" else 1
    # The rounding keeps a doubt from vanishing in float32.
    reach = np.where(doubt > 0, doubt + rounding(x) / 4, 0)
    return distance(run.answer(node, {0: x + sign * reach}, np.float32)[0], y)


def _root_of_squares(
    run: SourceRun, node: NodeProto, factors: dict[int, Array], weight: float
) -> Array:
    """The root of the squared terms of a node's sums, with `factors` as inputs and no bias."""
    squares: dict[int, Array] = {2: _NONE} if node.op_type in _kinds.WEIGHTED else {}
    scale = math.sqrt(weight)
    for position, values in factors.items():
        sizes = np.abs(values, dtype=np.float64)
        # In units of the largest, since float32 has too little range for squares.
        unit = float(sizes.max(initial=0, where=np.isfinite(sizes))) or 1.0
        squares[position], scale = np.square(sizes / unit), scale * unit
    return scale * np.sqrt(np.abs(run.answer(node, squares, np.float32)[0]), dtype=np.float64)
