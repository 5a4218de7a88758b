"""What folding chooses among: the ways to build each layer, and their prices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from finnlike.clocking.operator_paths import alone, with_own_cuts
from finnlike.clocking.period import ClockError
from finnlike.custom_ops.hosted import foldings_of
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.streamed_matrix_vector import StreamedMatrixVector
from finnlike.dataflow.design import Layer
from finnlike.dataflow.hardware_op import MOST_BEATS, WIDEST_BEAT_BITS, HardwareOp, Port
from finnlike.dataflow.schedule import Buffered
from finnlike.devices.board import Board
from finnlike.errors import InputError
from finnlike.folding._likeness import constants_of, has_weights_in_logic
from finnlike.folding._min_sum import Floats, Indices
from finnlike.folding.budget import RESOURCES, Budget

# A layer's slowest foldings that are priced in any case, and the speed-up beyond which no more are.
_MANY, _FAR_FASTER = 300, 3


@dataclass(frozen=True)
class Pace:
    """The timing of one folding, as far as the design's latency and input FIFOs depend on it."""

    tail: int  # cycles from when the last input is needed until the last output
    intake: int  # cycles from the frame's start until the last input is needed
    has_ring: tuple[bool, ...]  # for each input

    @staticmethod
    def of(op: HardwareOp) -> "Pace":
        schedule = op.schedule()
        needs = (s.needs if isinstance(s, Buffered) else s.reads for s in schedule.inputs)
        intake = min(schedule.steps - 1, max(int(steps[-1]) for steps in needs))
        rings = tuple(isinstance(source, Buffered) for source in schedule.inputs)
        last = max(int(writes[-1]) for writes in schedule.writes)
        return Pace(max(0, last - intake) + schedule.latency + any(rings), intake, rings)


class Menu:
    """The foldings of a layer, shared by all layers that differ from it only in constants.

    Their beats have at most `widest` bits, if any have. Any that are `given` take the place of the
    operator's own.
    """

    def __init__(
        self,
        layer: Layer,
        budget: Budget,
        widest: int,
        given: Sequence[HardwareOp] = (),
        *,
        kept: bool,
        hosted: bool,
    ) -> None:
        self.layer = layer
        self.ops: list[HardwareOp] = []
        pinned, lanes, bits = {name: layer.op.folding[name] for name in layer.pinned}, [], []
        for op in given or _foldings(layer, budget.board, kept=kept, hosted=hosted):
            ports = (*op.inputs, *op.outputs)
            keeps_pins = not pinned or pinned.items() <= op.folding.items()
            if keeps_pins and all(map(_is_practical, ports)):
                self.ops.append(op)
                lanes.append([port.lanes for port in ports])
                bits.append(max(port.bits for port in ports))
        if not self.ops:
            remedy = f"unset some of {pinned}" if pinned else "use a smaller input"
            raise InputError(
                f"{layer.label} cannot be built with streams of at most {WIDEST_BEAT_BITS:,} bits "
                f"a beat and {MOST_BEATS:,} beats a frame; {remedy}"
            )
        offered = np.array(bits) <= (widest if min(bits) <= widest else WIDEST_BEAT_BITS)
        self.ops = list(compress(self.ops, offered))
        self.lanes: Indices = np.array(lanes)[offered]  # (foldings, ports)
        self.cycles: Indices = np.array([budget.model.op_cycles(op) for op in self.ops])
        # Prices that `Candidates` has found and that hold for all layers. NaN until then.
        self.cells = np.full((len(self.ops), RESOURCES), np.nan)
        self.logic = np.full(len(self.ops), np.nan)  # the longest path's delay
        self._choices: dict[bytes, tuple[list[Indices], Indices]] = {}

    @cached_property
    def takes_other_constants(self) -> bool:
        """Whether it can serve other layers: not if a folding has rearranged the constants."""
        own = constants_of(self.layer.op).items()
        return all(getattr(op, name, None) is array for op in self.ops for name, array in own)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The ports, grouped so that each group's lanes are one choice.

        Only a matrix has two groups, for SIMD and PE.
        """
        ports = list(range(self.lanes.shape[1]))
        pairs = len({*map(tuple, self.lanes.tolist())})
        if len(ports) == 2 and all(len({*lanes}) < pairs for lanes in self.lanes.T.tolist()):
            return [[0], [1]]
        return [ports]

    def choices(self, numbers: Indices) -> tuple[list[Indices], Indices]:
        """For each group, the distinct lanes of these foldings; and which of them each one has."""
        if (key := numbers.tobytes()) not in self._choices:
            each = [_distinct_rows(self.lanes[numbers][:, ports]) for ports in self.groups]
            values = np.stack([which for _, which in each], axis=1)
            self._choices[key] = [lanes for lanes, _ in each], values
        return self._choices[key]


class Candidates:
    """One layer's foldings, by their numbers in its menu. Each is priced when first needed."""

    def __init__(self, layer: Layer, menu: Menu, budget: Budget) -> None:
        self.menu, self.lanes, self.cycles = menu, menu.lanes, menu.cycles
        self._layer, self._budget = layer, budget
        self._ops: dict[int, HardwareOp] = {}
        self._cells, self._logic = menu.cells.copy(), menu.logic.copy()
        self._paces: dict[int, Pace] = {}

    def op(self, number: int) -> HardwareOp:
        if number not in self._ops:
            op = self.menu.ops[number]
            constants: dict[str, Any] = constants_of(self._layer.op)
            self._ops[number] = op if self._layer is self.menu.layer else replace(op, **constants)
        return self._ops[number]

    def number_of(self, op: HardwareOp) -> int:
        return next(number for number, each in self._ops.items() if each is op)

    def within(self, cycles: int, *, thrifty: bool = False) -> Indices:
        """The foldings that take at most so many cycles, and can be pipelined for the clock.

        If `thrifty`, and there are many, those that are far faster than needed are left out.
        """
        numbers, period = np.flatnonzero(self.cycles <= cycles), self._budget.period
        if thrifty and len(numbers) > _MANY:
            taken = np.sort(self.cycles[numbers])
            near = numbers[self.cycles[numbers] >= min(taken[-_MANY], taken[-1] / _FAR_FASTER)]
            self.cells(near)
            numbers = near if (self._logic[near] <= period.logic).any() else numbers
        self.cells(numbers)
        in_time: Indices = numbers[self._logic[numbers] <= period.logic]
        if len(numbers) and not len(in_time):
            best = alone(self.op(numbers[self._logic[numbers].argmin()]), period).longest
            raise ClockError(f"{best.work} in {self._layer.label}", period.mhz(best.logic))
        return in_time

    def cells(self, numbers: Indices) -> Floats:
        if len(new := numbers[np.isnan(self._logic[numbers])]):
            menu = self.menu
            self._cells[new], self._logic[new] = menu.cells[new], menu.logic[new]
            for number in new[np.isnan(menu.logic[new])].tolist():
                self._logic[number], self._cells[number] = price = self._price(self.op(number))
                if not has_weights_in_logic(menu.ops[number]):
                    menu.logic[number], menu.cells[number] = price
        return self._cells[numbers]

    def _price(self, op: HardwareOp) -> tuple[float, Floats]:
        fitted = alone(op, self._budget.period)
        cells = np.array(self._budget.pipelined_cells(fitted), np.float64)
        if isinstance(op, StreamedMatrixVector):
            cells += self._budget.op_cells(op.burst_fifo())
        return fitted.longest.logic, cells

    @property
    def has_late_foldings(self) -> bool:
        """Whether any folding that has been priced so far misses the clock."""
        return bool((self._logic > self._budget.period.logic).any())

    def paces(self, numbers: Indices) -> list[Pace]:
        for number in numbers.tolist():
            if number not in self._paces:
                self._paces[number] = Pace.of(with_own_cuts(self.op(number), self._budget.period))
        return [self._paces[number] for number in numbers.tolist()]

    def have_rings(self, numbers: Indices, position: int) -> list[bool]:
        """Whether each of these foldings has a ring on the input at this position.

        A matrix is asked directly, since its schedule may need an adder graph to be built.
        """
        ops = [self.menu.ops[number] for number in numbers.tolist()]
        known = [op.has_ring for op in ops if isinstance(op, MatrixVector)]
        if len(known) == len(ops):
            return known
        return [pace.has_ring[position] for pace in self.paces(numbers)]


def _foldings(layer: Layer, board: Board, *, kept: bool, hosted: bool) -> list[HardwareOp]:
    op = layer.op.for_family(board.family)
    pinned = {name: op.folding[name] for name in layer.pinned}
    try:
        foldings = [op] if kept else list(foldings_of(op, board, pinned, hosted=hosted))
    except InputError as error:
        raise InputError(f"{layer.label}: {error}") from None
    if board.capacity.uram or kept:
        return foldings
    if pinned.get("ram_style") == "ultra":
        raise InputError(f"{layer.label}: ram_style is 'ultra', but the {board.name} has no URAM")
    return [op for op in foldings if getattr(op, "ram_style", None) != "ultra"]


def _is_practical(port: Port) -> bool:
    return port.bits <= WIDEST_BEAT_BITS and port.beats <= MOST_BEATS


def _distinct_rows(lanes: Indices) -> tuple[Indices, Indices]:
    """The distinct rows, and which of them each row is."""
    base = int(lanes.max(initial=0)) + 1
    if lanes.shape[1] > 4 or base ** lanes.shape[1] >= 1 << 63:
        rows, which = np.unique(lanes, axis=0, return_inverse=True)
        return rows, which.ravel()
    # Rows packed into one integer sort ten times as fast.
    keys = lanes @ base ** np.arange(lanes.shape[1])
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return lanes[first], which
