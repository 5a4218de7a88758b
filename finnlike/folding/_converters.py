"""Joins streams of unequal widths: the routes between two widths, and their converters."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from finnlike.clocking.operator_paths import alone
from finnlike.clocking.period import Period
from finnlike.core.integers import divisors
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.hardware_op import MOST_BEATS, WIDEST_BEAT_BITS, HardwareOp, Port
from finnlike.folding._min_sum import Floats, Indices
from finnlike.folding.budget import RESOURCES, Budget


@dataclass(frozen=True, eq=False)
class Routes:
    """The ways from each written width to each read one, via their gcd or their lcm."""

    ends: Indices  # (routes, 2): which of the written widths, and which of the read ones
    lanes: Indices  # (routes, 3): written, between, read
    cycles: Indices
    cells: Floats
    practical: NDArray[np.bool_]

    @property
    def tails(self) -> Indices:
        """The cycles that each route adds to the latency."""
        before, after = self.lanes[:, :2], self.lanes[:, 1:]
        tails: Indices = (np.maximum(before // after, 1) * (before != after)).sum(axis=1)
        return tails


class Converters:
    """Prices width converters, each shape once."""

    def __init__(self, budget: Budget, widest: int) -> None:
        self._budget, self._widest = budget, widest
        self._cells: dict[tuple[int, int, int], Sequence[float]] = {}
        self._routes: dict[tuple[int, int, bytes, bytes], Routes] = {}

    def routes(self, port: Port, written: Indices, read: Indices) -> Routes:
        key = port.datatype.bitwidth(), port.elements, written.tobytes(), read.tobytes()
        if key not in self._routes:
            self._routes[key] = self._find(port, written, read)
        return self._routes[key]

    def _find(self, port: Port, written: Indices, read: Indices) -> Routes:
        ends = np.indices((len(written), len(read))).reshape(2, -1).T
        source, sink = written[ends[:, 0]], read[ends[:, 1]]
        divisor = np.gcd(source, sink)
        apart = divisor < np.minimum(source, sink)
        ends = np.concatenate([ends, ends[apart]])
        between = np.concatenate([divisor, np.lcm(source, sink)[apart]])
        lanes = np.stack([written[ends[:, 0]], between, read[ends[:, 1]]], axis=1)
        beats = port.elements // lanes.min(axis=1)
        practical = (between * port.datatype.bitwidth() <= self._widest) & (beats <= MOST_BEATS)

        pairs = lanes[practical, :2] * (WIDEST_BEAT_BITS + 1) + lanes[practical, 1:]
        distinct, where = np.unique(pairs.ravel(), return_inverse=True)
        known = [self._one(port, *divmod(pair, WIDEST_BEAT_BITS + 1)) for pair in distinct.tolist()]
        cells = np.zeros((len(lanes), RESOURCES))
        cells[practical] = np.reshape(known, (-1, RESOURCES))[where.reshape(-1, 2)].sum(axis=1)
        return Routes(ends, lanes, beats, cells, practical)

    def _one(self, port: Port, in_lanes: int, out_lanes: int) -> Sequence[float]:
        key = port.datatype.bitwidth(), in_lanes, out_lanes
        if key not in self._cells:
            period = self._budget.period
            ops = converters(port, (in_lanes, out_lanes), period)
            # One that is too slow costs a whole chip. It is taken only where nothing else will
            # do, and the refusal can then name it.
            is_late = not all(_is_in_time(op, period) for op in ops)
            surcharge = [self._budget.board.capacity.lut if is_late else 0] + [0] * (RESOURCES - 1)
            each = [surcharge, *map(self._budget.op_cells, ops)]
            self._cells[key] = [*map(sum, zip(*each, strict=True))]
        return self._cells[key]


def converters(port: Port, lanes: Sequence[int], period: Period) -> list[HardwareOp]:
    """The width converters that take a stream from each of these `lanes` to the next.

    A choice among more parts than the period allows is made in several steps.
    """

    def between(a: int, b: int) -> WidthConverter:
        return WidthConverter(
            datatype=port.datatype, elements=port.elements, in_lanes=a, out_lanes=b
        )

    ops: list[HardwareOp] = []
    for given, wanted in pairwise(lanes):
        while given != wanted:
            widths = [wanted * n for n in divisors(max(1, given // wanted))[:-1]] or [wanted]
            in_time = (n for n in widths[:-1] if _is_in_time(between(given, n), period))
            reached = next(in_time, widths[-1])
            ops.append(between(given, reached))
            given = reached
    return ops


def _is_in_time(op: HardwareOp, period: Period) -> bool:
    return alone(op, period).longest.logic <= period.logic
