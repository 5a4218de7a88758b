"""What the C++ of `hls_templates` costs, where it is built otherwise than the RTL.

Memories and DSPs are counted as the source declares them. Only Vitis can count the logic, which is
assumed to cost what the same arithmetic does in RTL.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.styles import cheaper_ram
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources

# The depth of a stream in which nothing waits for long.
USUAL_DEPTH = 16

_CHUNK_BITS = 64
# What one LUT holds as a shift register.
_SHIFTED_BEATS = 32


def values_per_chunk(values: int, bits: int) -> int:
    """How many values of a ROM's word go into each of the chunks that it is stored in.

    It is a power of two, so that finding a value takes no division.
    """
    most = 1 << (_CHUNK_BITS // bits).bit_length() - 1
    return min(most, 1 << (values - 1).bit_length())


def stream_style(depth: int, bits: int) -> str:
    return "shifted" if depth <= _SHIFTED_BEATS else cheaper_ram(depth, bits)


def unbound_ram(costs: CostModel, depth: int, bits: int) -> Resources:
    """An array whose kind of memory is left to Vitis, which is assumed to take the cheaper."""
    return costs.ram(depth, bits, cheaper_ram(depth, bits))


def hls_ram(costs: CostModel, depth: int, bits: int, style: str) -> Resources:
    """An array that the C++ binds to UltraRAM if `style` says so, and else leaves to Vitis."""
    return costs.ram(depth, bits, style) if style == "ultra" else unbound_ram(costs, depth, bits)


@dataclass(frozen=True, eq=False)
class HlsCostModel(CostModel):
    of_hls: ClassVar[bool] = True

    def table(self, depth: int, values: int, bits: int, style: str) -> Resources:
        """A ROM in which each chunk of a word is a memory of its own."""
        per_chunk = values_per_chunk(values, bits)
        whole, rest = divmod(values, per_chunk)
        total = self.rom(depth, per_chunk * bits, style) * whole
        return total + self.rom(depth, rest * bits, style) if rest else total

    def bank(self, depth: int, lanes: int, bits: int, style: str) -> Resources:
        return unbound_ram(self, depth, bits) * lanes if depth > 1 else Resources()

    def multiplier(
        self, a_bits: int, b_bits: int, style: str, *, product_bits: int = 0, constant: bool = False
    ) -> Resources:
        """A multiplier as the C++ binds it: `bind_op` puts even the smallest product in a DSP."""
        if style == "dsp":
            dsp = replace(self.family.dsp, least_product_bits=0)
            return Resources(dsp=max(1, dsp.count(a_bits, b_bits, a_bits + b_bits)))
        widths = a_bits, b_bits
        return super().multiplier(*widths, style, product_bits=product_bits, constant=constant)

    def stream(self, depth: int, bits: int, style: str | None = None) -> Resources:
        style = style or stream_style(depth, bits)
        if style != "shifted":
            return self.ring(depth, bits, style, words=depth)
        count_bits = depth.bit_length()
        return self.logic("ring.count", count_bits + 2) + Resources(lut=bits, ff=count_bits + 2)


@cache
def hls_costs_of(family: Family) -> HlsCostModel:
    return HlsCostModel(family, family.factors)
