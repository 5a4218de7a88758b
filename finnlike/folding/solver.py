"""Chooses each layer's parallelism, multipliers and memories, and joins unequal widths."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from finnlike.clocking.period import ClockError
from finnlike.custom_ops.matrix.streamed_matrix_vector import StreamedMatrixVector
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, HardwareOp, Port
from finnlike.dataflow.rewiring import insert
from finnlike.devices.board import Board
from finnlike.devices.target import DEFAULT_BACKEND
from finnlike.display.rates import rate
from finnlike.errors import InputError
from finnlike.folding._balance import balanced
from finnlike.folding._bodies import bare_body, composite_foldings
from finnlike.folding._candidates import Candidates, Menu
from finnlike.folding._converters import Converters, Routes, converters
from finnlike.folding._likeness import likeness
from finnlike.folding._min_sum import Decision, Floats, Indices
from finnlike.folding._within_limits import EFFORT, cheapest
from finnlike.folding.budget import RESOURCES, Budget
from finnlike.folding.fifos import fifo_on


@dataclass(frozen=True)
class Haste:
    """A rough latency: the longest intake of any layer, plus the tails of all. See `Pace`."""

    intake: int
    tails: int


@dataclass(frozen=True, eq=False)
class Folding:
    design: Design  # with its converters, and without FIFOs
    cells: Floats  # with the FIFOs that it is expected to need
    score: float
    bound: float  # no folding has a lower score
    haste: Haste | None  # its rough latency, if one was asked for


@dataclass(frozen=True, eq=False)
class _Problem:
    decisions: list[Decision]  # of the layers, and then of the streams between them
    cells: list[Floats]
    numbers: list[Indices]  # the candidates that each layer's options stand for
    routes: dict[str, Routes]


class Solver:
    """Folds one lowered design for one board, at any number of cycles a frame.

    The layers named in `kept` stay the operators that they are. With `hosted`, weights may come
    from external memory or URAM without being told to. A beat has at most `widest` bits, unless a
    layer is pinned to more.
    """

    def __init__(
        self,
        design: Design,
        board: Board,
        kept: Collection[str] = (),
        *,
        clock_mhz: float = 100.0,
        hosted: bool = False,
        backend: str = DEFAULT_BACKEND,
        widest: int = MAX_BEAT_BITS,
    ) -> None:
        self._widest, self._hosted = widest, hosted
        self._menus: dict[Hashable, Menu] = {}
        self._design, self.budget = design, Budget(board, clock_mhz, backend)
        self._candidates = [
            self._candidates_of(layer, kept=layer.name in kept) for layer in design.layers
        ]
        self._converters = Converters(self.budget, widest)
        ports = (*design.inputs, *design.outputs)
        self._port_lanes = {ports[n]: lanes for n, lanes in design.port_lanes.items()}
        self._fifo_cells: dict[tuple[Port, int], tuple[float, ...]] = {}
        # What `learn` has found: the elements that wait on each stream, and all other error.
        self._waiting: Counter[str] = Counter()
        self.unforeseen: Floats = np.zeros(RESOURCES)

    def _candidates_of(self, layer: Layer, *, kept: bool) -> Candidates:
        """A layer's foldings. A composite's body has its own solver, with on-chip memories."""
        budget, bodies = self.budget, []
        if isinstance(op := layer.op, Composite) and not kept:
            inner = Solver(
                bare_body(op), budget.board, clock_mhz=budget.clock_mhz, backend=budget.backend
            )
            fold = partial(inner.fold, share=1)
            bodies = [*composite_foldings(op, inner.rates(), fold, budget.period)]
        key = likeness(op), layer.pinned, kept
        menu = self._menus.get(key)
        if not (menu and menu.takes_other_constants):
            menu = Menu(layer, budget, self._widest, bodies, kept=kept, hosted=self._hosted)
            self._menus[key] = menu
        return Candidates(layer, menu, budget)

    @property
    def choices(self) -> int:
        return sum(len(candidates.cycles) for candidates in self._candidates)

    @property
    def has_late_foldings(self) -> bool:
        """Whether the clock has ruled out any folding so far."""
        return any(candidates.has_late_foldings for candidates in self._candidates)

    def rates(self) -> list[int]:
        """The cycles a frame that some folding of the whole design has, in rising order."""
        every = np.concatenate([each.cycles for each in self._candidates])
        return sorted({*np.maximum(every, self.limit()[0]).tolist()})

    def limit(self) -> tuple[int, Layer]:
        """The fewest cycles a frame, and the layer that allows no fewer."""
        best = (int(candidates.cycles.min()) for candidates in self._candidates)
        design, limits = self._design, [*zip(best, self._design.layers, strict=True)]
        for name, lanes in self._port_lanes.items():
            layer = design.readers.get(name) or design.writers[name]
            limits.append((design.streams[name].elements // lanes, layer))
        return max(limits, key=lambda pair: pair[0])

    def intakes(self, cycles: int) -> list[int]:
        """The intakes that some folding within so many cycles a frame has, in rising order."""
        pairs = zip(self._candidates, self._within(cycles), strict=True)
        each = [[pace.intake for pace in candidates.paces(n)] for candidates, n in pairs]
        least = max(map(min, each))
        return sorted({intake for intakes in each for intake in intakes if intake >= least})

    def _within(self, cycles: int, *, for_rate: bool = False) -> list[Indices]:
        """Each layer's candidates. If some layers have none for the clock, the slowest is named."""
        numbers, errors = [], []
        for candidates in self._candidates:
            try:
                numbers.append(candidates.within(cycles, thrifty=for_rate and self._hosted))
            except ClockError as error:
                errors.append(error)
        if errors:
            raise min(errors, key=lambda error: error.mhz)
        return numbers

    def require_reachable(self, cycles: int) -> None:
        if cycles < (limit := self.limit())[0]:
            raise self.out_of_reach(cycles, *limit)

    def out_of_reach(self, cycles: int, best: int, layer: Layer, remedy: str = "") -> InputError:
        clock_mhz = self.budget.clock_mhz
        asked = f"{cycles:,} cycle{'s' * (cycles > 1)}" if cycles else "less than one cycle"
        if not isinstance(layer.op, Composite):  # Its every step waits for each added register.
            remedy = f" or raise the clock{remedy}"
        remedy += ", or give the ports more lanes" if self._port_lanes else ""
        return InputError(
            f"the target of {asked} a frame cannot be reached: {layer.label} needs "
            f"at least {best:,} cycle{'s' * (best > 1)}. The best rate is "
            f"{rate(clock_mhz * 1e6 / best)} frames/s at {clock_mhz:g} MHz; "
            f"lower the target{remedy}"
        )

    def fits(self, cycles: int, share: float) -> bool:
        """Whether some folding this fast uses no resource beyond this share."""
        limits = self.budget.limits(share, self.unforeseen)
        try:
            decisions, ceiling = self._problem(cycles, None).decisions, self.budget.ceiling(limits)
        except ClockError:
            return False
        return cheapest(decisions, limits, ceiling=ceiling, effort=EFFORT // 4)[0].fits

    def fastest_within(self, share: float) -> int:
        """The fewest cycles a frame at which no resource is used beyond this share."""
        rates = self.rates()
        first = bisect_left(rates, True, key=lambda cycles: self.fits(cycles, share))
        return rates[min(first, len(rates) - 1)]

    def fold(self, cycles: int, share: float) -> Design:
        return self.solve(cycles, share).design

    def solve(
        self, cycles: int, share: float, haste: Haste | None = None, effort: int = EFFORT
    ) -> Folding:
        """The cheapest folding within this share of each resource, or the least beyond it.

        If that crowds the LUTs, other cells take over some of their work.
        """
        problem = self._problem(cycles, haste)
        limits = self.budget.limits(share, self.unforeseen)
        solution, bound = cheapest(problem.decisions, limits, effort=effort)
        solution = balanced(problem.decisions, limits, share, solution, effort)
        picks, layers = solution.picks, len(self._candidates)
        chosen = [numbers[[pick]] for numbers, pick in zip(problem.numbers, picks, strict=False)]
        routes = dict(zip(problem.routes, picks[layers:], strict=True))
        if solution.cost == math.inf:
            raise self._too_wide(problem, routes, cycles)
        ops = [each.op(number[0]) for each, number in zip(self._candidates, chosen, strict=True)]
        design = self._joined(ops, {n: problem.routes[n].lanes[p] for n, p in routes.items()})
        cells = self.unforeseen + sum(c[p] for c, p in zip(problem.cells, picks, strict=True))
        if haste:
            paces = [each.paces(n)[0] for each, n in zip(self._candidates, chosen, strict=True)]
            tails = sum(int(problem.routes[name].tails[pick]) for name, pick in routes.items())
            haste = Haste(max(p.intake for p in paces), tails + sum(p.tail for p in paces))
        offset = self.budget.cost(self.unforeseen)
        score = solution.score + offset + self.budget.crowding(cells)
        return Folding(design, cells, score, bound + offset, haste)

    def learn(self, folded: Design, sized: Design) -> None:
        """From now on, expects the FIFOs that this folding needed, at whatever width."""
        self._waiting = self._waiting_in(sized)
        each = [self.budget.op_cells(layer.op) for layer in folded.layers]
        expected = np.sum(each, axis=0, dtype=np.float64)
        ops = {layer.name: layer.op for layer in folded.layers}
        for layer, candidates in zip(self._design.layers, self._candidates, strict=True):
            op = ops[layer.name]
            chosen = np.array([candidates.number_of(op)])
            expected += self._fifos(layer, candidates, chosen)[0]
            expected += candidates.cells(chosen)[0] - self.budget.op_cells(op)
        self.unforeseen = self.budget.cells(sized) - expected

    def _waiting_in(self, sized: Design) -> Counter[str]:
        waiting: Counter[str] = Counter()
        for layer in sized.layers:
            if isinstance(layer.op, Fifo) and layer.op.depth > 2:
                stream = layer.inputs[0]
                while stream not in self._design.streams:
                    stream = sized.writers[stream].inputs[0]
                writer = sized.writers.get(stream)
                if not (writer and isinstance(writer.op, StreamedMatrixVector)):
                    waiting[stream] += layer.op.depth * layer.op.lanes
        return waiting

    def _problem(self, cycles: int, haste: Haste | None) -> _Problem:
        """The folding as decisions: one for each layer, and one for each stream between two.

        A variable is the lanes of a group of a layer's ports. A stream's decision joins two.
        """
        problem, variables = _Problem([], [], [], {}), 0
        ends: dict[str, list[tuple[int, Indices]]] = {name: [] for name in self._design.streams}
        offered = self._within(cycles, for_rate=haste is None)
        each = zip(self._design.layers, self._candidates, offered, strict=True)
        for layer, candidates, numbers in each:
            delays = None
            if haste:
                numbers = numbers[[p.intake <= haste.intake for p in candidates.paces(numbers)]]
                delays = np.array([pace.tail for pace in candidates.paces(numbers)]) / haste.tails
            streams, groups = (*layer.inputs, *layer.outputs), candidates.menu.groups
            distinct, values = candidates.menu.choices(numbers)
            scope = tuple(range(variables, variables + len(groups)))
            variables += len(groups)
            for variable, ports, lanes in zip(scope, groups, distinct, strict=True):
                for column, port in enumerate(ports):
                    ends[streams[port]].append((variable, lanes[:, column]))
            cells = candidates.cells(numbers) + self._fifos(layer, candidates, numbers)
            problem.decisions.append(self.budget.decision(scope, values, cells, delays))
            problem.cells.append(cells)
            problem.numbers.append(numbers)
        for name, both in ends.items():
            if len(both) == 2 or name in self._port_lanes:
                scope, widths = zip(*both, strict=True)
                sides = [0, 1]
                if name in self._port_lanes:  # That end is no variable.
                    fixed = np.array([self._port_lanes[name]])
                    if name in self._design.inputs:
                        widths, sides = (fixed, *widths), [1]
                    else:
                        widths, sides = (*widths, fixed), [0]
                routes = self._converters.routes(self._design.streams[name], *widths)
                delays = routes.tails / haste.tails if haste else None
                decision = self.budget.decision(scope, routes.ends[:, sides], routes.cells, delays)
                decision.costs[~routes.practical | (routes.cycles > cycles)] = math.inf
                if haste:
                    decision.costs[routes.cycles - routes.tails > haste.intake + 1] = math.inf
                problem.decisions.append(decision)
                problem.cells.append(routes.cells)
                problem.routes[name] = routes
        return problem

    def _fifos(self, layer: Layer, candidates: Candidates, numbers: Indices) -> Floats:
        """For each folding, the cells of the layer's FIFOs: at ports, and as `learn` saw."""
        design, cells = self._design, np.zeros((len(numbers), RESOURCES))
        for position, name in enumerate((*layer.inputs, *layer.outputs)):
            is_read, waiting = position < len(layer.inputs), self._waiting[name]
            if not ((waiting or name in design.inputs) if is_read else name in design.outputs):
                continue
            widths, width_of = np.unique(candidates.lanes[numbers, position], return_inverse=True)
            each = [self._fifo(design.streams[name], lanes, waiting) for lanes in widths.tolist()]
            fifos = np.array(each)[width_of]
            if is_read and not waiting:
                fifos[candidates.have_rings(numbers, position)] = 0
            cells += fifos
        return cells

    def _fifo(self, port: Port, lanes: int, elements: int) -> tuple[float, ...]:
        key = replace(port, lanes=lanes), max(2, math.ceil(elements / lanes))
        if key not in self._fifo_cells:
            self._fifo_cells[key] = self.budget.op_cells(fifo_on(*key))
        return self._fifo_cells[key]

    def _too_wide(self, problem: _Problem, routes: dict[str, int], cycles: int) -> InputError:
        decisions = problem.decisions[len(self._candidates) :]
        costs = {
            name: decision.costs.min() for name, decision in zip(routes, decisions, strict=True)
        }
        stream, design = max(costs, key=lambda name: costs[name]), self._design
        layer = design.readers.get(stream) or design.writers[stream]
        return InputError(
            f"at {cycles:,} cycles a frame, a stream of {layer.label} would be "
            f"wider than {self._widest:,} bits; lower the target"
        )

    def _joined(self, ops: list[HardwareOp], routes: dict[str, Indices]) -> Design:
        layers = (
            replace(layer, op=op, pinned=tuple(op.folding))
            for layer, op in zip(self._design.layers, ops, strict=True)
        )
        design = replace(self._design, layers=tuple(layers))
        ports, period = design.streams, self.budget.period
        return insert(
            design, {n: converters(ports[n], r.tolist(), period) for n, r in routes.items()}
        )
