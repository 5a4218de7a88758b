"""How far a right design may be from each tensor of the source model.

All here comes from the model and the frames. Nothing may come from the design, or a worse design
would be allowed more.
"""

from collections.abc import Collection, Mapping

import numpy as np
from onnx import NodeProto

from finnlike.runtime.frames import Array
from finnlike.transformation.allowances import OF_SIZE
from finnlike.transformation.streamline.nodes.movement import MOVES
from finnlike.transformation.streamline.nodes.winners import forks_of_differences
from finnlike.transformation.streamline.values.pointwise import POINTWISE
from finnlike.verify import _kinds
from finnlike.verify._allowed import Allowances
from finnlike.verify._float_noise import FloatNoise, of_extreme, of_pointwise, rearranged, rounding
from finnlike.verify._source_run import SourceRun, axis_of, distance

# What cancelling terms may leave in a scale or a bias.
_FLOAT64_NOISE = 2.0**-40
_CLAMPS = frozenset({"Clip", "Max", "Min", "Relu"})
_COMBINING = _kinds.WEIGHTED | _kinds.SUMS | _kinds.EXTREMES | {_kinds.INTERPOLATION}
# A value within so many allowances of zero may be clamped otherwise. One is too few, since the
# step after the clamp may allow more.
_NEAR_A_CLAMP = 16
_TINY = 1e-30
_NONE = np.zeros(())


class Tolerances:
    """Follows a run node by node, and says what error each tensor may have.

    `on_host` has the results of the nodes that the host runs after the fabric.

    `jumps` says how far a tensor moves if the ties before it, which nothing has settled yet, go the
    other way. It has no entry where there are none.
    """

    def __init__(
        self, run: SourceRun, on_host: Collection[str], usual: Mapping[str, float]
    ) -> None:
        self._run, self._values = run, run.values
        self._noise, self._allowances = FloatNoise(run), Allowances(run, usual)
        self.jumps: dict[str, Array] = {}
        ranked = (node.input[0] for node in run.nodes if node.op_type in _kinds.RANKINGS)
        self._last = {*on_host, *ranked}
        # Tensors that every run-time gets to the last bit, each with the levels that it stems from.
        self._levels_of = {name: name for name in run.executor.input_names}
        # Tensors whose values are all multiples of one step, and weighted sums of such.
        self._on_grid = set(run.executor.input_names)
        self._accumulated: set[str] = set()
        self._from_winners = forks_of_differences(run.nodes, run.is_constant)

    def follow(self, node: NodeProto, *, checked: bool) -> None:
        """Takes in a node that has just run.

        If its levels are `checked` against the design, its ties are settled there and cause no
        jumps.
        """
        perturbed = []
        if node.op_type in _kinds.SOFTMAXES and node.output[0] in self._last:
            perturbed = [node.input[0]]
        elif _kinds.is_external(node):
            inputs = self._noise.bounds.keys() & node.input
            perturbed = sorted(inputs - self._on_grid)
        more = {name: self._allowances.of_size(name) for name in perturbed}
        more |= self._allowances.at_normalization(node)
        # Twice, since a row's mean, deviation or sum moves as well.
        self._noise.follow(node, {name: 2 * allowed for name, allowed in more.items()})
        self._trace(node)
        with np.errstate(all="ignore"):
            self._unsettle_zeros(node)
            found = [] if checked else self._jumps(node)
        for name, jumps in zip(node.output, found, strict=False):
            if name and jumps.any():
                jumps = np.where(np.isnan(jumps), np.inf, jumps)
                self.jumps[name] = np.broadcast_to(jumps, self._values[name].shape)

    def around(self, name: str) -> Array:
        """How far each of a tensor's values may be off, ties aside."""
        y = self._values[name]
        if y.dtype.kind != "f":
            return _NONE
        least = _FLOAT64_NOISE * self._size_of_terms(name)
        if self._noise.is_exact(name):
            return np.asarray(least)
        # A mask that is a number bears a share of its own size.
        own = OF_SIZE * self._allowances.magnitudes(name)
        allowed = np.maximum(own, max(least, self._allowances.of_size(name)))
        return np.asarray(self._noise.bounds.get(name, 0) + rounding(y) + allowed)

    def is_promised(self, name: str) -> bool:
        """Whether a design must keep within `around` at this tensor, even if it is no output."""
        node = self._run.producers[name]
        return name in self._accumulated or self._run.is_step(node) or _kinds.is_external(node)

    def window(self, node: NodeProto, position: int = 0) -> Array:
        """How far an input of a node that rounds or decides may be off in a right design."""
        doubt = self._noise.window(node, position)
        # An exact zero, as a Relu gives, stays exact: rounding up would make any doubt a level.
        window = np.where(doubt > 0, doubt + self._allowances.at_step(node, position), 0)
        return np.asarray(window + self.jumps.get(node.input[position], 0))

    def _size_of_terms(self, name: str) -> float:
        """The tensor's size, or if it is all zeros, that of the last tensor before it with any."""
        while not (size := self._allowances.size(name)) and name in self._run.producers:
            inputs = self._run.computed_inputs(self._run.producers[name])
            name = max(inputs, key=self._allowances.size)
        return size

    def _trace(self, node: NodeProto) -> None:
        """Notes whether the node's result is reproducible, on a grid, or a sum over a grid."""
        run, kind, name = self._run, _kinds.kind_of(node), node.output[0]
        inputs = run.computed_inputs(node)
        origins = {self._levels_of.get(each) for each in inputs}
        if kind in _kinds.LEVELLING:
            self._levels_of[name] = name
        elif len(origins) == 1 and (origin := origins.pop()) is not None:
            if kind in _kinds.CORRECTLY_ROUNDED:
                self._levels_of[name] = origin
            elif kind in MOVES and kind != "Pad" and not run.is_lookup(node):
                self._levels_of.update((each, each) for each in node.output)
        on_grid = len(inputs) == 1 and inputs[0] in self._on_grid
        if kind in _kinds.LEVELLING or (kind == "DequantizeLinear" and on_grid):
            if all(self._values[each].size == 1 for each in node.input[1:3] if each):
                self._on_grid.add(name)
        elif on_grid and kind in {"Clip", *_kinds.REARRANGING, *_kinds.EXTREMES}:
            whole = self._values[name].dtype.kind != "f"
            if whole or kind not in ("Clip", "Concat", "Pad"):
                self._on_grid.update(node.output)
        elif on_grid and kind in _kinds.WEIGHTED:
            self._accumulated.add(name)

    def _unsettle_zeros(self, node: NodeProto) -> None:
        """Gives a tiny error to zeros that are exact in floats, but may not be in fixed point."""
        run, bounds, name = self._run, self._noise.bounds, node.output[0]
        if name not in bounds or name in self._levels_of:
            return
        inputs = run.computed_inputs(node)
        if name in self._from_winners:  # The winner less itself is zero in any arithmetic.
            bounds[name] = np.where(self._values[name] == 0, 0, np.maximum(bounds[name], _TINY))
        elif len(inputs) > 1 or (
            _kinds.kind_of(node) in _COMBINING and inputs[0] not in self._on_grid
        ):
            bounds[name] = np.maximum(bounds[name], _TINY)
        elif node.op_type in _CLAMPS and inputs[0] in bounds:
            x, doubt = self._values[inputs[0]], bounds[inputs[0]]
            near = (np.abs(x) < _NEAR_A_CLAMP * self._allowances.of_size(inputs[0])) & (doubt > 0)
            near = run.aligned(inputs[0], near, self._values[name])
            bounds[name] = np.maximum(bounds[name], near * _TINY)

    def _jumps(self, node: NodeProto) -> list[Array]:
        run, kind = self._run, _kinds.kind_of(node)
        y = self._values[node.output[0]]
        if kind in _kinds.RANKINGS:
            return self._of_ranking(node)
        if kind in _kinds.LEVELLING:
            x, window = self._values[node.input[0]], self.window(node)
            return [distance(*(run.answer(node, {0: x + s * window})[0] for s in (-1, 1)))]
        if run.is_step(node):
            return [] if node.output[0] in self._levels_of else [self._of_step(node)]
        if not (unsettled := [name for name in run.computed_inputs(node) if name in self.jumps]):
            return []
        if kind in POINTWISE:
            centre = run.real(node)
            effects = (of_pointwise(run, node, x, self.jumps[x], centre) for x in unsettled)
            return [sum(effects, _NONE)]
        if kind in _kinds.REARRANGING and not run.is_lookup(node):
            return rearranged(run, node, self.jumps)
        if kind == _kinds.INTERPOLATION:
            return [run.resized(node, self.jumps[node.input[0]], sizes=True)]
        if kind in _kinds.EXTREMES:
            return [of_extreme(run, node, self.jumps[node.input[0]])]
        if kind in _kinds.SUMS | _kinds.WEIGHTED and len(run.computed_inputs(node)) == 1:
            sizes = {
                position: self.jumps.get(name, np.abs(self._values[name]) * (position < 2))
                for position, name in enumerate(node.input[: 3 if kind in _kinds.WEIGHTED else 1])
                if name
            }
            return [np.abs(run.answer(node, sizes, np.float32)[0], dtype=np.float64)]
        hit = np.any([self.jumps[x].reshape(len(y), -1).any(axis=1) for x in unsettled], axis=0)
        return [np.where(hit, np.inf, 0).reshape(-1, *[1] * (y.ndim - 1))]

    def _of_step(self, node: NodeProto) -> Array:
        run, total, y = self._run, _NONE, self._values[node.output[0]]
        centre = run.real(node)
        for position, name in enumerate(node.input):
            if not run.is_constant(name) and (window := self.window(node, position)).any():
                effect = of_pointwise(run, node, name, window, centre)
                if node.op_type == "Equal" or (node.op_type == "Cast" and y.dtype.kind == "b"):
                    # They single out one value, which lies between the window's ends.
                    sides = [run.aligned(x, self._values[x].astype(float), y) for x in node.input]
                    gaps = np.abs(sides[0] - sum(sides[1:]))
                    effect = (gaps < run.aligned(name, window, y)).astype(float)
                elif node.op_type == "ThresholdedRelu":  # Beside its step, it passes noise on.
                    jumped = effect > 2 * run.aligned(name, window, centre)
                    effect = np.where(jumped | (self.jumps.get(name, _NONE) > 0), effect, 0)
                total = total + effect
        return total

    def _of_ranking(self, node: NodeProto) -> list[Array]:
        """The jumps of a ranking. Any index will do where another score is within doubt."""
        x, window = self._values[node.input[0]].astype(np.float64), self.window(node)
        axis, indices = axis_of(node, x), self._values[node.output[-1]]
        ranked = indices if indices.ndim == x.ndim else np.expand_dims(indices, axis)
        scores, doubts = (np.take_along_axis(each, ranked, axis) for each in (x, window))
        rivals = np.zeros(ranked.shape, np.intp)
        for rank in range(ranked.shape[axis]):
            at = (*[slice(None)] * axis, slice(rank, rank + 1))
            close = np.abs(x - scores[at]) < window + doubts[at]
            rivals[at] = close.sum(axis, keepdims=True)
        of_indices = np.where(rivals > 1, np.inf, 0).reshape(indices.shape)
        if node.op_type != "TopK":
            return [of_indices]
        return [self.jumps.get(node.input[0], 0 * window).max(axis, keepdims=True), of_indices]
