"""The stages and the cost of `fl_products`, which cuts a long multiplication into pieces."""

import math
from dataclasses import dataclass
from functools import cached_property

from finnlike.core.datatype import DataType
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.stages import Register, Stage, adder
from finnlike.devices.delays import Delays
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources

# Rows that a multiplier in LUTs adds one after the other.
_CHAIN = 4


@dataclass(frozen=True)
class Products:
    """`lanes` multipliers of a by b, side by side."""

    lanes: int
    a: DataType
    b: DataType
    bits: int  # of a product
    style: str
    family: Family
    grain: int = 0
    booth: bool = False

    @cached_property
    def _dsps(self) -> int:
        a, b = (each.bitwidth() + (not each.signed()) for each in (self.a, self.b))
        return self.family.dsp.count(a, b, self.bits) if self.style == "dsp" else 0

    @cached_property
    def pieces(self) -> tuple[int, int]:
        """The bits in a piece of a and of b, or 0 for one that stays whole."""
        if not self.grain or self._dsps == 1 or self.b == "BIPOLAR":
            return 0, 0
        if self.booth:
            return 0, max(3, 2 * self.grain - 1)
        dsp = self.family.dsp
        wide, narrow = (dsp.wide - 1, dsp.narrow - 1) if self._dsps else (0, self.grain + 1)
        return (narrow, wide) if self.a.bitwidth() < self.b.bitwidth() else (wide, narrow)

    @cached_property
    def _terms(self) -> int:
        sizes = (each.bitwidth() - each.signed() for each in (self.a, self.b))
        pairs = zip(sizes, self.pieces, strict=True)
        return math.prod(max(1, math.ceil(size / piece)) for size, piece in pairs if piece)

    def _multiplying(self, delays: Delays) -> Stage:
        widths = (each.bitwidth() for each in (self.a, self.b))
        pairs = zip(widths, self.pieces, (self.a, self.b), strict=True)
        a, b = (min(width, piece + x.signed()) if piece else width for width, piece, x in pairs)
        bits = min(a + b, self.bits)
        if self._dsps:
            if self._dsps > 1 and self._terms == 1:
                through = delays.dsp + (self._dsps - 1) * delays.adder
                return Stage("a product of several DSPs", through, 0, ripple=delays.carry * bits)
            if not delays.takes_registers:
                return Stage("a DSP", delays.dsp, 0)
            return Stage("a DSP", delays.dsp_held, 0, bypassed=delays.dsp, launch=delays.block_held)
        rows = (b + 2 - self.b.signed()) // 2 if self.booth else min(a, b)
        adders = min(rows, _CHAIN) - (not self.booth) + ((rows - 1) // _CHAIN).bit_length()
        adders += rows == 1 and (self.a if a < b else self.b).signed()  # The row is negated.
        gates = delays.fan(max(a, b)) + delays.gates(5 if self.booth else 2)
        registers, ripple = self.lanes * self._terms * bits, delays.carry * bits * bool(adders)
        return Stage("a product in LUTs", gates + adders * delays.adder, registers, ripple=ripple)

    def stages(self, delays: Delays, at_least: int = 1) -> list[Stage]:
        """The multiplication, then the sums of its pieces. Usually only the last has a register."""
        stages, bits = [self._multiplying(delays)], self.lanes * self.bits
        for level in range(1, (self._terms - 1).bit_length() + 1):
            sums = -(-self._terms >> level)
            stages.append(adder(delays, "the sum of a long product", self.bits, sums * bits))
        stages += [Stage("a product", 0, bits)] * (at_least - len(stages))
        return [*(stage._replace(cut=Register.SPARE) for stage in stages[:-1]), stages[-1]]

    def joining(self, costs: CostModel) -> Resources:
        """The cost of the adders that join the pieces, which a whole multiplier does not need."""
        return costs.logic("adder", self.lanes * (self._terms - 1) * self.bits * 0.6)
