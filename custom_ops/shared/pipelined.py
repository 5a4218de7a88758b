"""Operators whose number of pipeline stages follows the clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.dataflow.hardware_op import Flags
from finnlike.devices.delays import Delays
from finnlike.devices.families import REFERENCE
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources
from finnlike.errors import InputError

# The values of `Pipelined.grain`, from the cheapest hardware to that for the highest clock.
GRAINS = (0, 3, 2, 1)
_ALLOWED_CUTS = {
    Register.ALWAYS: "1",
    Register.USUAL: "01",
    Register.SPARE: "01",
    Register.NEVER: "0",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Pipelined(Estimated):
    """An operator in which the clock decides which stages end in a register.

    `cuts` has a 1 for each of its `stages` that does, and a 0 for the others. Folding sets these
    fields. They are saved, so that a design outlasts a change of the delays.
    """

    family: Family = REFERENCE
    grain: int = 0  # the most adders in a row in one stage, or 0 for as many as suit the family
    cuts: str = ""  # the usual ones, if empty

    @property
    def grains(self) -> tuple[int, ...]:
        """The values of `grain` that folding tries, in order, until one meets the clock."""
        return (0,)

    def uncut(self) -> Self:
        """The operator without its grain and cuts, which suit one folding only."""
        return replace(self, grain=0, cuts="") if self.grain or self.cuts else self

    def rough_stages(self, delays: Delays) -> Sequence[Stage]:
        """`stages`, or a guess at them that is quick enough to make for every folding."""
        return self.stages(delays)

    @cached_property
    def _own_stages(self) -> Sequence[Stage]:
        return self.stages(self.family.delays)

    @cached_property
    def registers(self) -> str:
        """`cuts` once it is checked against the stages, or the usual cuts if it is empty."""
        stages = self._own_stages
        if not self.cuts:
            return "".join("01"[stage.is_usual] for stage in stages)
        suits = len(self.cuts) == len(stages) and all(
            cut in _ALLOWED_CUTS[stage.cut] for stage, cut in zip(stages, self.cuts, strict=True)
        )
        if not suits:
            raise InputError(
                f"the cuts {self.cuts!r} do not suit this {self.op_type}; build it again"
            )
        return self.cuts

    @property
    def latency(self) -> int:
        return (self.cuts or self.registers).count("1")

    def cut_parameters(self) -> dict[str, int]:
        return {"STAGES": len(self.registers), "CUTS": Flags(self.registers)}

    def cells(self, costs: CostModel) -> Resources:
        if not self.cuts:
            return self.estimate(costs)
        return with_registers(self.estimate(costs), self._own_stages, self.cuts)


def with_registers(usual: Resources, stages: Sequence[Stage], cuts: str) -> Resources:
    """An estimate for the `usual` registers, corrected for those that `cuts` has.

    Each register has two bits of control besides its data.
    """
    pairs = zip(stages, cuts, strict=True)
    more = sum((stage.bits + 2) * (int(cut) - stage.is_usual) for stage, cut in pairs)
    kept = sum(stage.bits for stage, cut in zip(stages, cuts, strict=True) if cut == "1")
    return usual + Resources(ff=max(more, min(kept, usual.ff) - usual.ff))
