"""From a dataflow graph to a design that meets a rate or a latency, or fills a board."""

import math
import warnings
from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain

import numpy as np

from finnlike.clocking.forecast import is_in_time, require_in_time
from finnlike.clocking.operator_paths import alone
from finnlike.clocking.period import ClockError, Period
from finnlike.clocking.registers import with_cuts, without_cuts
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, WIDEST_BEAT_BITS
from finnlike.dataflow.rewiring import remove
from finnlike.devices.board import Board, Dram
from finnlike.devices.target import DEFAULT_BACKEND
from finnlike.errors import InputError
from finnlike.folding._buffer_styles import with_buffer_styles
from finnlike.folding._latency_target import within_latency
from finnlike.folding._within_limits import EFFORT
from finnlike.folding.budget import Budget
from finnlike.folding.clamps import with_clamps
from finnlike.folding.estimates import design_resources, shortfall
from finnlike.folding.fifos import pipelined, with_fifos
from finnlike.folding.solver import Solver
from finnlike.folding.stretch import in_time_at_its_size

# The rest is left for the shell, and for the router.
BOARD_SHARE = 0.7
# If the weights alone take more than the usual share, this much more buys a usable rate.
_ROOM_TO_COMPUTE = 1.1
# Only a folded design shows what FIFOs it needs, so it may be folded again with those counted.
# Sizing them takes longer than folding, and a smaller gain is not worth another round.
_WORTHWHILE = 0.01
# For each round, the part of the share that it leaves to FIFOs which it does not foresee.
_MARGINS = (0.03, 0, 0.02, 0.06, 0.15)
# With more layers, sizing is slow, so a rough one first shows what the FIFOs will take.
_DEEP = 400
# Without a target, so many times the cycles are tried if the widest streams miss the clock.
_RETREATS = (1.3, 2)
# The parts, up to twice as fast, on which a design is looked for that only the clock rules out.
_SPEED_UPS = tuple(2 ** (step / 16) for step in range(1, 17))


def without_plumbing(design: Design) -> Design:
    plumbing = (
        layer.name for layer in design.layers if isinstance(layer.op, Clamp | Fifo | WidthConverter)
    )
    return without_cuts(remove(design, plumbing))


def fold_and_size(
    design: Design,
    board: Board,
    cycles: int | None,
    clock_mhz: float,
    kept: Collection[str] = (),
    latency: int | None = None,
    backend: str = DEFAULT_BACKEND,
    *,
    is_target: bool = True,
) -> Design:
    """The cheapest design within `cycles` a frame and `latency`, or else the fastest that fits.

    Cycles that are no target only say how fast the layers should be, as far as they can.
    A clock that the design misses raises a `ClockError`.
    Beats are wider than one stream of Vitis HLS only if the request cannot be met otherwise.
    """

    def on(board: Board) -> Design:
        period = Period.of(board, clock_mhz)
        if clock_mhz > period.ceiling.mhz:
            raise period.ceiling
        try:
            sized = with_beats_of(MAX_BEAT_BITS, board)
        except ClockError:
            raise
        except InputError:
            is_pinned = kept or design.port_lanes or any(layer.pinned for layer in design.layers)
            if cycles is None and latency is None and not is_pinned:
                raise
            sized = with_beats_of(WIDEST_BEAT_BITS, board)
        require_in_time(sized, period)
        return sized

    def with_beats_of(widest: int, board: Board) -> Design:
        sizing = _Sizing(without_plumbing(design), Budget(board, clock_mhz, backend), kept, widest)
        if cycles is None and latency is None:
            return sizing.fastest_in_time()
        if cycles is None or not is_target:
            # No layer of a design that meets the latency is slower than that.
            return sizing.cheapest_near(cycles or latency or 0, latency)
        return sizing.cheapest(cycles, latency)

    return in_time_at_its_size(on, board, clock_mhz)


class _Sizing:
    """Folds and sizes one design, with the solver whose kinds of memory it needs to fit."""

    def __init__(self, design: Design, budget: Budget, kept: Collection[str], widest: int) -> None:
        self._design, self._budget, self._kept, self._widest = design, budget, kept, widest
        self._on_chip = self._solver(budget.board, hosted=False)

    def _solver(self, board: Board, *, hosted: bool) -> Solver:
        clock_mhz, backend = self._budget.clock_mhz, self._budget.backend
        return Solver(
            self._design,
            board,
            self._kept,
            clock_mhz=clock_mhz,
            hosted=hosted,
            backend=backend,
            widest=self._widest,
        )

    @cached_property
    def _hosted(self) -> Solver:
        """The solver that may use URAM and external memory, for what does not fit otherwise."""
        solver = self._solver(self._budget.board, hosted=True)
        return solver if solver.choices > self._on_chip.choices else self._on_chip

    @cached_property
    def _with_uram(self) -> Solver:
        return self._solver(replace(self._budget.board, dram=Dram(0, 0)), hosted=True)

    @cached_property
    def _outgrows_the_chip(self) -> bool:
        """Whether the weights exceed what a bitstream can fill, so no solver need try that."""
        free = (layer.op for layer in self._design.layers if not layer.pinned)
        matrices = (op for op in free if type(op) is MatrixVector)
        bits = sum(np.count_nonzero(op.weights) * op.weight_type.bitwidth() for op in matrices)
        return bool(bits > self._budget.board.capacity.fillable_bits)

    def _roomiest_on_chip(self, cycles: int) -> Solver:
        """The on-chip solver, or the one with URAM if only that leaves room on the board.

        Weights in URAM need a host to load them, so they are the second choice.
        """
        if not self._budget.board.capacity.uram or self._on_chip.fits(cycles, BOARD_SHARE):
            return self._on_chip
        return self._with_uram if self._with_uram.fits(cycles, BOARD_SHARE) else self._on_chip

    def _size(self, folded: Design, share: float = BOARD_SHARE) -> Design:
        pinned = (layer.name for layer in self._design.layers if "ram_style" in layer.pinned)
        settled = {*pinned, *self._kept}

        def styled(sized: Design) -> Design:
            return with_buffer_styles(sized, self._budget, share, settled)

        period = self._budget.period
        return with_clamps(pipelined(folded, period, styled), period)

    def _share(self, design: Design) -> float:
        return self._budget.largest_share(self._budget.cells(design))

    def cheapest_near(self, cycles: int, latency: int | None) -> Design:
        return self._cheapest_within(max(cycles, self._on_chip.limit()[0]), latency)

    def cheapest(self, cycles: int, latency: int | None) -> Design:
        model, (best, slowest) = self._budget.model, self._on_chip.limit()
        self._on_chip.require_reachable(cycles)
        aim = cycles
        # Only a whole design shows whether its layers pause between frames.
        while (taken := model.cycles(design := self._cheapest_within(aim, latency))) > cycles:
            if aim == best:
                remedy = ", or use the RTL back end, which does not pause between frames"
                raise self._on_chip.out_of_reach(cycles, taken, slowest, remedy)
            busy = max(model.op_cycles(layer.op) for layer in design.layers)
            aim = max(best, min(aim, busy) - (taken - cycles))
        return design

    def _cheapest_within(self, cycles: int, latency: int | None) -> Design:
        def solved_by(solver: Solver) -> Design:
            if latency is None:
                return self._cheapest_at(solver, cycles)
            fewer = min(cycles, max(latency, solver.limit()[0]))
            return within_latency(solver, fewer, latency, BOARD_SHARE, self._size)

        if self._outgrows_the_chip or not self._on_chip.fits(cycles, 1):
            design = solved_by(self._hosted)
            if self._share(design) > 1 and (late := self._too_late_to_fit(cycles)):
                warnings.warn(
                    f"the design would fit in another form, but there {late}", stacklevel=1
                )
            return design
        design = solved_by(self._roomiest_on_chip(cycles))
        if self._share(design) <= 1 or self._hosted is self._on_chip:
            return design
        return min(design, solved_by(self._hosted), key=self._share)

    def _too_late_to_fit(self, cycles: int) -> ClockError | None:
        """The longest path of a design that fits, if only the clock rules that design out."""
        if not self._hosted.has_late_foldings:
            return None
        board, period = self._budget.board, self._budget.period

        @cache
        def solver_at(speed: float) -> Solver:
            return self._solver(board.sped_up(speed), hosted=True)

        if not solver_at(_SPEED_UPS[-1]).fits(cycles, 1):
            return None
        least = bisect_left(_SPEED_UPS, True, key=lambda speed: solver_at(speed).fits(cycles, 1))
        layers = solver_at(_SPEED_UPS[least]).fold(cycles, 1).layers
        path, layer = max(((alone(x.op, period).longest, x) for x in layers), key=lambda x: x[0])
        if path.logic <= period.logic:
            return None
        return ClockError(f"{path.work} in {layer.label}", period.mhz(path.logic))

    def _cheapest_at(self, solver: Solver, cycles: int) -> Design:
        budget, scores = self._budget, dict[Design, float]()
        if is_deep := len(self._design.layers) > _DEEP:
            folded = solver.solve(cycles, BOARD_SHARE, effort=EFFORT // 4).design
            rough = with_fifos(with_cuts(folded, budget.period), budget.period, roughly=True)
            solver.learn(folded, with_buffer_styles(rough, budget, BOARD_SHARE, self._kept))
        for margin in _MARGINS:
            folding = solver.solve(cycles, BOARD_SHARE * (1 - margin))
            score = budget.score(folding.cells, BOARD_SHARE)
            if scores and score > min(scores.values()) * (1 - _WORTHWHILE):
                break
            # Where nothing stays within the share, the score is mostly the excess.
            if scores and self._gains_little(budget.largest_share(folding.cells), scores):
                break
            sized = self._size(folding.design)
            scores[sized] = budget.score(budget.cells(sized), BOARD_SHARE)
            # It came out as foreseen, and far beyond any margin, so another round is the same.
            foreseen = budget.largest_share(folding.cells)
            if is_deep and foreseen > 1 and abs(self._share(sized) / foreseen - 1) < _WORTHWHILE:
                break
            solver.learn(folding.design, sized)
        return min(scores, key=lambda design: scores[design])

    def _gains_little(self, share: float, designs: Collection[Design]) -> bool:
        least = min(map(self._share, designs))
        crosses = share <= 1 < least
        return not crosses and max(BOARD_SHARE + 1e-9, least * (1 - _WORTHWHILE)) < share

    def fastest_in_time(self) -> Design:
        """The fastest design that fits, or a somewhat slower one if only that makes the clock."""
        fastest, period = self._fastest(), self._budget.period
        cycles = self._budget.model.cycles(fastest)
        slower = (self.cheapest_near(math.ceil(cycles * step), None) for step in _RETREATS)
        with suppress(InputError):
            for design in chain([fastest], slower):
                if is_in_time(design, period) and (design is fastest or self._share(design) <= 1):
                    return design
        return fastest

    def _fastest(self) -> Design:
        solver = self._on_chip
        if not self._outgrows_the_chip and solver.fits(solver.rates()[-1], 1):
            design = self._fastest_of(solver)
            if self._share(design) <= 1 or self._hosted is solver:
                return design
        solver = self._hosted
        if not solver.fits(solver.rates()[-1], 1):
            smallest, board = solver.fold(solver.rates()[-1], 1), self._budget.board
            used = design_resources(smallest, board, self._budget.backend)
            if missing := shortfall(used, board, self._budget.clock_mhz):
                raise self._too_late_to_fit(solver.rates()[-1]) or InputError(
                    f"even at its slowest, the design needs {missing}; "
                    "choose a larger board, or give a target rate to build it all the same"
                )
        return self._fastest_of(solver)

    def _fastest_of(self, solver: Solver) -> Design:
        tried: list[Design] = []
        for number, margin in enumerate(_MARGINS):
            least = self._least_share(solver)
            if tried and least > 1:  # The buffers are too large at any rate.
                break
            share = min(1, max(BOARD_SHARE, least * _ROOM_TO_COMPUTE))
            aim = max(least, share * (1 - margin))
            cycles = solver.fastest_within(aim)
            fitting = [design for design in tried if self._share(design) <= share]
            if fitting and cycles > (1 - _WORTHWHILE) * min(d.cycles for d in fitting):
                break
            folded = solver.fold(cycles, aim)
            tried.append(self._size(folded, share))
            if self._share(tried[-1]) <= share and (number or cycles == solver.limit()[0]):
                break
            solver.learn(folded, tried[-1])
        return min(tried, key=lambda design: (max(share, self._share(design)), design.cycles))

    def _least_share(self, solver: Solver) -> float:
        """The least share of the board at any rate, or a bound on it if that leaves room."""
        slowest, roomy = solver.rates()[-1], BOARD_SHARE / _ROOM_TO_COMPUTE
        if solver.fits(slowest, roomy):
            return roomy - 1e-9
        return self._budget.largest_share(solver.solve(slowest, roomy).cells)
