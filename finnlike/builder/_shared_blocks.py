"""Puts repeated blocks on one copy of their hardware, where that is the cheaper way to the rate."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from finnlike.clocking.period import ClockError
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.rewiring import LayerNames
from finnlike.devices.resources import Resources
from finnlike.devices.target import Target
from finnlike.errors import InputError
from finnlike.folding.budget import Budget
from finnlike.folding.composites import folded_within
from finnlike.folding.foresight import least_cost
from finnlike.folding.sizing import BOARD_SHARE
from finnlike.transformation.dead_channels import without_dead_channels
from finnlike.transformation.repeats.flow import Flow
from finnlike.transformation.repeats.merging import merged
from finnlike.transformation.repeats.runs import Run, find_runs

# A run is served by at most this many copies, each for some of its blocks.
_MOST_COPIES = 4
# A copy may cost this part of its blocks at most. Estimates are no closer than that, and separate
# layers are easier to follow.
_WORTHWHILE = 0.9
# A copy is a clear gain at this part of the least that its blocks can cost apart. The rest leaves
# room for the FIFOs around a composite.
_CLEAR = 0.5
# Cycles from input to output that the layers of a path take at least, on average.
_LEAST_LATENCY = 2
# A first block whose input has this many times the bits of the others' keeps its own hardware.
_MOST_WIDENING = 1.9

# Folds a design, of which these layers are folded already.
Fold = Callable[[Design, Collection[str]], Design]


class Folding(NamedTuple):
    """A design as the solver was `given` it, and as it came out."""

    given: Design
    design: Design


@dataclass(frozen=True, eq=False)
class _Copy:
    """One copy of a block's hardware, which serves the blocks of this `run` in turn."""

    run: Run
    layer: Layer
    folded: Composite
    cost: float


def cheapest_folding(given: Design, whole: Design, target: Target, fold: Fold) -> Folding:
    """Folds `given`, with its repeated blocks shared where that pays.

    `whole` is `given` with its dead channels, since blocks differ in those.
    """
    flow = Flow(whole)
    if not (runs := [run for run in find_runs(flow) if _has_room_for(flow, run, target)]):
        return Folding(given, fold(given, ()))
    sharing = _Sharing(flow, runs, given, target, fold)
    aims = [aim for aim in (target.cycles, target.latency) if aim is not None]
    return sharing.cheapest(min(aims)) if aims else sharing.fastest()


def _has_room_for(flow: Flow, run: Run, target: Target) -> bool:
    """Whether the run's weights fit on the chip, where a shared body must keep them."""
    ops = (layer.op for layer in flow.between(run[:1], run[-1:]))
    matrices = (op for op in ops if isinstance(op, MatrixVector))
    bits = sum(op.weights.size * op.weight_type.bitwidth() for op in matrices)
    return bits <= target.board.capacity.fillable_bits


class _Sharing:
    def __init__(
        self, flow: Flow, runs: list[Run], given: Design, target: Target, fold: Fold
    ) -> None:
        self._flow, self._runs, self._given, self._fold = flow, runs, given, fold
        self._target, self._budget = target, Budget(target.board, target.clock_mhz, target.backend)
        self._names = LayerNames(flow.ports)
        self._tried: dict[Run, _Copy | None] = {}

    @cached_property
    def _plain(self) -> Folding:
        return Folding(self._given, self._fold(self._given, ()))

    def cheapest(self, cycles: int) -> Folding:
        def shared(copies: list[_Copy]) -> Folding:
            # How much of a latency is left for the blocks, only the whole design shows.
            folded = [copy.folded for copy in copies if self._target.latency is None]
            return self._folding([copy.layer for copy in copies], folded)

        if clear := self._clear_gains(cycles):
            with suppress(InputError):  # It misses the target.
                if self._board_share(folding := shared(clear)) <= BOARD_SHARE:
                    return folding
        plain = self._plain
        if found := self._worthwhile(cycles):
            with suppress(InputError):
                return min(plain, shared(found), key=self._score)
        return plain

    def fastest(self) -> Folding:
        try:
            plain = self._plain
        except ClockError:
            raise
        except InputError:  # It does not fit.
            if layers := [pair[1] for run in self._runs if (pair := self._merged(run))]:
                with suppress(ClockError):
                    return self._folding(layers)
            raise
        cycles = self._budget.model.cycles
        if found := self._worthwhile(cycles(plain.design)):
            with suppress(InputError):
                both = plain, self._folding([copy.layer for copy in found])
                return min(
                    both, key=lambda x: (self._board_share(x), cycles(x.design), self._score(x))
                )
        return plain

    def _score(self, folding: Folding) -> float:
        return self._budget.score(self._budget.cells(folding.design), BOARD_SHARE)

    def _board_share(self, folding: Folding) -> float:
        """The design's largest share of the board. All within the usual share count alike."""
        return max(BOARD_SHARE, self._budget.largest_share(self._budget.cells(folding.design)))

    def _folding(self, composites: list[Layer], folded: Sequence[Composite] = ()) -> Folding:
        """Folds the design with these composites in it. Those that come `folded` stay so."""
        names = LayerNames(self._flow.ports)
        composites = [replace(x, name=names.layer(x.op, ()).name) for x in composites]
        given = without_dead_channels(
            self._flow.with_writers({x.outputs[0]: x for x in composites})
        )
        given = replace(given, port_lanes=self._given.port_lanes)
        kept = {layer.name: op for layer, op in zip(composites, folded, strict=False)}
        layers = (replace(x, op=kept[x.name]) if x.name in kept else x for x in given.layers)
        return Folding(given, self._fold(replace(given, layers=tuple(layers)), kept))

    def _clear_gains(self, cycles: int) -> list[_Copy]:
        """A copy for each run, if all are so cheap that the plain design need not be folded."""
        copies = []
        for run in self._runs:
            if not (copy := self._copy(run, cycles)):
                return []
            block = self._flow.between([copy.run[-2], *copy.layer.inputs], copy.run[-1:])
            least = sum(least_cost(self._target, cycles, layer.op) for layer in block)
            if copy.cost > _CLEAR * least * copy.folded.steps:
                return []
            copies.append(copy)
        return copies

    def _worthwhile(self, cycles: int) -> list[_Copy]:
        found: list[_Copy] = []
        for run in self._runs:
            best: dict[_Copy, float] = {}
            for count in range(1, min(_MOST_COPIES, (len(run) - 1) // 2) + 1):
                saving, cost = sum(best.values()), sum(copy.cost for copy in best)
                if best and cost < (cost + saving) * count / (len(run) - 1):
                    break  # No copy costs less than a block alone.
                savings = self._savings(run, count, cycles)
                if best and sum(savings.values()) <= saving:
                    break
                best = savings
            found += best
        return found

    def _savings(self, run: Run, count: int, cycles: int) -> dict[_Copy, float]:
        """What each of `count` copies for a run saves, up to the first that saves too little."""
        ends, savings = (-(-n * (len(run) - 1) // count) for n in range(count + 1)), {}
        for first, last in pairwise(ends):
            copy = self._copy(run[first : last + 1], cycles)
            if not copy or copy.cost > (apart := self._cost_apart(copy)) * _WORTHWHILE:
                break
            savings[copy] = apart - copy.cost
        return savings

    def _copy(self, run: Run, cycles: int) -> _Copy | None:
        if run not in self._tried:
            self._tried[run] = None
            if self._may_reach(run, cycles) and (pair := self._merged(run)):
                op = pair[1].op
                assert isinstance(op, Composite)
                if folded := folded_within(op, self._budget, cycles):
                    cost = self._budget.cost(np.array(self._budget.op_cells(folded)))
                    self._tried[run] = _Copy(*pair, folded, cost)
        return self._tried[run]

    def _may_reach(self, run: Run, cycles: int) -> bool:
        """Whether a frame could pass all layers of the run, one by one, within `cycles`."""
        writers, name, least = self._flow.writers, run[-1], 0
        while self._flow.places.get(name, -1) > self._flow.places.get(run[0], -1):
            name = max(writers[name].inputs, key=lambda x: self._flow.places.get(x, -1))
            least += _LEAST_LATENCY
        return least <= cycles

    def _merged(self, run: Run) -> tuple[Run, Layer] | None:
        """The blocks of a run that can share one composite, and that composite.

        A block at either end is left out if it must be, or if its input would widen all.
        """
        first, *others = (self._flow.ports[name].datatype.bitwidth() for name in run[:-1])
        if first > max(others) * _MOST_WIDENING:
            run = run[1:]
        for part in (run, run[:-1], run[1:], run[1:-1]):
            if len(part) > 2 and (layer := merged(self._flow, part, self._names)):
                return part, layer
        return None

    def _cost_apart(self, copy: _Copy) -> float:
        """What a copy's blocks cost in the plain design, with their FIFOs and converters."""
        names = {layer.name for layer in self._flow.between(copy.layer.inputs, copy.run[-1:])}
        plain, streams, used = self._plain.design, set[str](), Resources()
        figures = self._budget.model.layers(plain, self._budget.board)
        for layer in plain.layers:
            if layer.name in names or (not layer.origin and layer.inputs[0] in streams):
                streams.update(layer.outputs)
                used += figures[layer.name].resources
        return self._budget.cost(np.array((*used.counts, used.bandwidth)))
