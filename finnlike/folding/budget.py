"""A board's resources as the solver's costs and limits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from finnlike.clocking.operator_paths import Alone
from finnlike.clocking.period import Period
from finnlike.custom_ops.shared.pipelined import Pipelined, with_registers
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.devices.board import Board
from finnlike.devices.target import DEFAULT_BACKEND
from finnlike.folding._balance import surcharge
from finnlike.folding._min_sum import Decision, Floats, Indices, Scope
from finnlike.folding._within_limits import PENALTY
from finnlike.folding.estimates import design_resources
from finnlike.folding.models import MODELS, Model

# The length of a row of `cells`: LUTs, flip-flops, block RAM, URAM, DSPs and bandwidth.
RESOURCES = 6
# What a share of each costs. A flip-flop mostly sits beside a LUT that is paid for.
_WEIGHTS = np.array([1, 0.25, 1, 1, 1, 1])
# Cells may go beyond their share of the board if they must. Bandwidth and latency may not.
_STRICT = 1e3
_STRICTNESS = np.array([1, 1, 1, 1, 1, _STRICT])


@dataclass(frozen=True)
class Budget:
    """Prices hardware on one board: a design costs the weighted sum of its shares of it."""

    board: Board
    clock_mhz: float
    backend: str = DEFAULT_BACKEND

    @property
    def model(self) -> Model:
        return MODELS[self.backend]

    @cached_property
    def period(self) -> Period:
        return Period.of(self.board, self.clock_mhz)

    @cached_property
    def _capacity(self) -> Floats:
        have = (*self.board.capacity.counts, self.board.dram.bandwidth(self.clock_mhz))
        return np.maximum(have, 0.5)

    def decision(
        self, scope: Scope, values: Indices, cells: Floats, delays: Floats | None = None
    ) -> Decision:
        """A decision among options that take these `cells`, and `delays` of the latency.

        The delays are shares of the latency that is allowed.
        """
        uses = np.zeros((len(cells), cells.shape[1] + 1))
        uses[:, :-1] = cells * (_STRICTNESS / self._capacity)
        uses[:, -1] = 0 if delays is None else delays * _STRICT
        return Decision(scope, values, cells @ (_WEIGHTS / self._capacity), uses)

    def limits(self, share: float, taken: Floats) -> Floats:
        """What the decisions may use beside the cells that are `taken`."""
        shares = np.array([share] * 5 + [1]) - taken / self._capacity
        return np.append(shares * _STRICTNESS, _STRICT)

    def ceiling(self, limits: Floats) -> float:
        """A cost that no design within these limits exceeds."""
        return float(limits[:-1] / _STRICTNESS @ _WEIGHTS) + 1e-6

    def cells(self, design: Design) -> Floats:
        used = design_resources(design, self.board, self.backend)
        return np.array((*used.counts, used.bandwidth), np.float64)

    def op_cells(self, op: HardwareOp) -> tuple[float, ...]:
        used = self.model.op_resources(op, self.board)
        return (*used.counts, used.bandwidth)

    def pipelined_cells(self, fitted: Alone) -> tuple[float, ...]:
        """An operator's cells, with the pipeline registers that the clock requires."""
        used = self.model.op_resources(fitted.op, self.board)
        if isinstance(fitted.op, Pipelined):
            used = with_registers(used, fitted.stages, fitted.cuts)
        return (*used.counts, used.bandwidth)

    def cost(self, cells: Floats) -> float:
        return float(cells @ (_WEIGHTS / self._capacity))

    def largest_share(self, cells: Floats) -> float:
        """The largest share of any kind of cell. Bandwidth counts once it is exceeded."""
        shares = cells / self._capacity
        return float(shares.max() if shares[-1] > 1 + 1e-9 else shares[:-1].max())

    def crowding(self, cells: Floats) -> float:
        """What the LUTs cost on top of their share, once they fill up."""
        return surcharge(float(cells[0] / self._capacity[0]))

    def score(self, cells: Floats, share: float) -> float:
        """What the solver minimizes: first any excess over the share, then the cost."""
        excess = max(0, self.largest_share(cells) - share)
        return self.cost(cells) + self.crowding(cells) + PENALTY * excess
