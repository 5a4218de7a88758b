"""The base of the built-in operators, which state their cost and their delays."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from finnlike.custom_ops.shared.cost_model import CostModel, costs_of
from finnlike.custom_ops.shared.stages import Stage
from finnlike.dataflow.hardware_op import HardwareOp, HlsForm
from finnlike.devices.delays import Delays
from finnlike.devices.families import REFERENCE
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimated(HardwareOp):
    """An operator that knows its cost in each family, and in each back end."""

    hls_form = HlsForm.ENDLESS_LOOP
    ready_luts: ClassVar[int] = 0  # between the registers of its ring and its input's `ready`

    @property
    def has_ring(self) -> bool:
        """Whether its input is `Buffered`. Cheap, unlike the schedule."""
        return False

    @property
    def stalled_bits(self) -> int:
        """The flip-flops that its `ready` enables, beside those of its stages."""
        return 0

    def stages(self, delays: Delays) -> Sequence[Stage]:
        """Its logic, from its input or its ring to its output. Without any, it is not timed.

        With several inputs the first is always cut, and with several outputs the last.
        """
        return ()

    def loops(self, delays: Delays) -> Mapping[str, float]:
        """The delays, by name, of its other paths, which no further register can shorten."""
        return {}

    @property
    def hls_waits(self) -> int:
        """Cycles a frame in which the C++ only takes input. Cheap, unlike the schedule."""
        return 0

    @property
    def hls_backlog(self) -> int:
        """Beats that are likely to wait in the C++'s input stream, where the RTL has a ring."""
        return 0

    @abstractmethod
    def estimate(self, costs: CostModel) -> Resources:
        """Its cells with the usual registers.

        This is called for every folding, so it must not walk over constant data.
        """

    def cells(self, costs: CostModel) -> Resources:
        """Its cells with the registers that it has, where `estimate` counts the usual ones."""
        return self.estimate(costs)

    def resources(self) -> Resources:
        return self.cells(costs_of(REFERENCE))
