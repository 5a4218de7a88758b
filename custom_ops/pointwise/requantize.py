"""Affine step functions, by multiply, add, shift and clamp."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import (
    LONGEST_PERIOD,
    MAX_BITS,
    IntArray,
    Range,
    divisors,
    magnitude_of,
    rounding_offset,
)
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared.cost_model import UNFITTED, CostModel
from finnlike.custom_ops.shared.pipelined import GRAINS, Pipelined
from finnlike.custom_ops.shared.products import Products
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Register, Stage, adder, reading
from finnlike.custom_ops.shared.styles import cheaper_rom, multiplier_styles, styles
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, folding
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

# The templates know a rounding mode by its position here.
ROUNDINGS = ("FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN", "HALF_EVEN")

# With a narrower operand, plain rows take fewer LUTs than Booth's.
_MIN_BOOTH_BITS = 5
# A table of no more words saves less than a counter of its own costs.
_FEW_WORDS = 64
# A block RAM that saves fewer LUTs stays mostly empty, and is not offered.
_LEAST_LUTS_PER_BLOCK = 120


class _Rom(NamedTuple):
    words: int
    lanes: int
    datatype: DataType
    style: str

    @property
    def bits(self) -> int:
        return self.lanes * self.datatype.bitwidth()

    @property
    def is_worth_blocks(self) -> bool:
        luts, blocks = (UNFITTED.rom(self.words, self.bits, s) for s in ("distributed", "block"))
        return luts.lut >= _LEAST_LUTS_PER_BLOCK * max(1, blocks.bram18)


@dataclass(frozen=True, eq=False, kw_only=True)
class Requantize(Channelwise, Pipelined):
    """Gives clamp(round((x * factor + offset) / 2**shift), low, high).

    With `repeat`, that many consecutive elements share a channel: constants for each pixel.
    """

    grains = GRAINS

    factors: IntArray  # (channels,)
    offsets: IntArray  # (channels,)
    factor_type: DataType
    offset_type: DataType
    low: int
    high: int
    shift: int = 0
    rounding: str = "FLOOR"
    repeat: int = 1
    multiplier: str = folding("lut", "resType")
    ram_style: str = folding("auto", "ram_style")  # or "distributed", "block"

    @property
    def _channels(self) -> int:
        return len(self.factors)

    @property
    def _lane_choices(self) -> tuple[int, ...]:
        return divisors(self.repeat) if self.repeat > 1 else super()._lane_choices

    @property
    def _words(self) -> int:
        return self._channels if self.repeat > 1 else super()._words

    def _by_beat(self, constants: IntArray) -> IntArray:
        if self.repeat > 1:
            return constants[:, None]
        return super()._by_beat(constants)

    @property
    def _sum_type(self) -> DataType:
        """The type that holds the sum before the shift, rounding included, and both bounds."""
        product = magnitude_of(self.input_type) * magnitude_of(self.factor_type)
        most = product + magnitude_of(self.offset_type) + (1 << self.shift)
        most = max(most, abs(self.low), abs(self.high))
        if self.turns > 1:  # Each turn's sums fit, though the types of all together may not.
            most = min(most, (1 << MAX_BITS) - 1)
        return DataType.for_range(-most, most)

    @cached_property
    def _offset_zeros(self) -> int:
        """Low bits that are zero in every offset, and are therefore not stored."""
        ones = int(np.bitwise_or.reduce(self.offsets))
        return (ones & -ones).bit_length() - 1 if ones and self._words > 1 else 0

    @cached_property
    def _factor_words(self) -> int:
        """The words in the factors' memory, which can be fewer than the offsets need.

        Factors repeat sooner where, for example, only the offsets differ by position.
        """
        if self.repeat > 1 or self.turns > 1:
            return self._words
        factors = self.factors
        likely = (n for n in divisors(len(factors)) if factors[n % len(factors)] == factors[0])
        period = next(n for n in likely if (factors.reshape(-1, n) == factors[:n]).all())
        words = math.lcm(period, self.pe) // self.pe
        return words if words == 1 or self._words > _FEW_WORDS else self._words

    @cached_property
    def _roms(self) -> tuple[_Rom, _Rom]:
        """The memories of the factors and of the offsets."""
        lanes, stored = 1 if self.repeat > 1 else self.pe, self.offset_type
        if zeros := self._offset_zeros:
            stored = DataType.for_range(int(stored.min()) >> zeros, int(stored.max()) >> zeros)

        def rom(words: int, datatype: DataType) -> _Rom:
            shape = words, lanes * datatype.bitwidth()
            style = self.ram_style if self.ram_style in styles(*shape) else cheaper_rom(*shape)
            return _Rom(words, lanes, datatype, style)

        return rom(self._factor_words, self.factor_type), rom(self._words, stored)

    def _levels(self, values: IntArray) -> IntArray:
        sums = values.astype(np.int64) * self.factors[:, None] + self.offsets[:, None]
        if self.rounding != "FLOOR":
            negative, odd = -(sums >> 63), (sums >> self.shift) & 1
            sums += rounding_offset(self.rounding, self.shift, negative=negative, odd=odd)
        levels: IntArray = np.clip(sums >> self.shift, self.low, self.high)
        return levels

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        values = frames[0].reshape(-1, self._channels, self.repeat)
        return (self._levels(values).reshape(frames[0].shape),)

    def output_range(self, *ranges: Range) -> Range:
        if self.repeat > 1 and self._channels * self.repeat > LONGEST_PERIOD:
            ends = self._levels(np.array([ranges[0].least, ranges[0].most]))
            return Range.of(ends.min(), ends.max())
        each = ranges[0].per(math.lcm(self._channels * self.repeat, ranges[0].low.size))
        inputs = np.stack([each.low, each.high]).reshape(2, -1, self._channels, self.repeat)
        ends = self._levels(inputs)
        return Range.of(ends.min(axis=0), ends.max(axis=0))

    def foldings(self) -> Iterator[HardwareOp]:
        widths = self.input_type.bitwidth(), self.factor_type.bitwidth()
        for pe in self._lane_choices:
            for style in replace(self, pe=pe, ram_style="auto")._ram_styles():
                for kind in multiplier_styles(*widths):
                    yield replace(self, pe=pe, multiplier=kind, ram_style=style)

    def _ram_styles(self) -> tuple[str, ...]:
        """The values of `ram_style` worth trying.

        Constants that fill blocks stay there, and others may move there from crowded LUTs.
        """
        in_luts = [rom for rom in self._roms if rom.style != "block"]
        can_move = any(rom.is_worth_blocks for rom in in_luts)
        if len(in_luts) == len(self._roms):
            return ("distributed", "block") if can_move else ("distributed",)
        return ("auto", "block") if can_move else ("block",)

    @property
    def _retimed(self) -> bool:
        return self.family.slow_blocks and any(rom.style == "block" for rom in self._roms)

    @property
    def _uses_booth(self) -> bool:
        narrower = min(self.input_type.bitwidth(), self.factor_type.bitwidth())
        return self.multiplier == "lut" and self._factor_words > 1 and narrower >= _MIN_BOOTH_BITS

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self.latency)

    @cached_property
    def _products(self) -> Products:
        x, factor = self.input_type, self.factor_type
        bits = min(x.bitwidth() + factor.bitwidth(), self._sum_type.bitwidth())
        how = self.multiplier, self.family, self.grain, self._uses_booth
        return Products(self.pe, x, factor, bits, *how)

    def _rounding_delay(self, delays: Delays) -> float:
        """The delay of rounding and clamping a sum, as `level` in `fl_requantize` does it."""
        bits = self._sum_type.bitwidth()
        is_free = self.rounding == "FLOOR" or (self.rounding, self._words) == ("HALF_EVEN", 1)
        clamps_to_whole_bits = self.high & (self.high + 1) == 0 and self.low in (0, ~self.high)
        if is_free and clamps_to_whole_bits:
            spare = max(
                self.shift * (self.rounding != "FLOOR"), bits - self.shift - self.high.bit_length()
            )
            return delays.gates(spare + 2) + delays.carry * bits
        return delays.compare(bits) + delays.lut + (not is_free) * delays.gates(self.shift) / 2

    def stages(self, delays: Delays) -> list[Stage]:
        sum_bits = self._sum_type.bitwidth()
        shapes = ((rom.words, rom.bits, rom.style) for rom in self._roms)
        reads = (Read.of(delays, self.family, *shape).from_a_counter(delays) for shape in shapes)
        waiting = self.inputs[0].bits
        held = waiting + sum(rom.bits for rom in self._roms if rom.words > 1)
        multiplying = self._products.stages(delays)
        if self._factor_words == 1 and self.factor_type == "BINARY":
            multiplying = [multiplying[0]._replace(delay=0)]
        kept = sum_bits - self.shift * (self.rounding == "FLOOR")
        return [
            *reading("factors", reads, waiting, held, cut=Register.USUAL, slow=self._retimed),
            *multiplying,
            adder(delays, "adding the offsets", sum_bits, self.pe * kept),
            Stage("rounding", self._rounding_delay(delays), self.outputs[0].bits),
        ]

    def _multiplier_cost(self, costs: CostModel) -> Resources:
        x_bits, factor_bits = self.input_type.bitwidth(), self.factor_type.bitwidth()
        if costs.of_hls or not self._uses_booth:
            constant = self._factor_words == 1
            return costs.multiplier(x_bits, factor_bits, self.multiplier, constant=constant)
        digits = (factor_bits + 2 - self.factor_type.signed()) // 2
        rows = digits + math.ceil(digits / 4) - 1
        luts = rows * (x_bits + 3 - self.input_type.signed())
        return costs.logic("multiplier.booth", luts) + Resources(ff=x_bits + factor_bits)

    def estimate(self, costs: CostModel) -> Resources:
        input_bits, sum_bits = self.input_type.bitwidth(), self._sum_type.bitwidth()
        out_bits = self.output_type.bitwidth()
        lane = self._multiplier_cost(costs) + costs.logic("requantize.clamp", out_bits + 6)
        lane += Resources(ff=sum_bits - self.shift + out_bits + self._retimed * input_bits)
        if self.multiplier == "lut":
            lane += Resources(ff=input_bits)
        if self._words > 1 and (self.multiplier == "lut" or not costs.family.dsp.takes_sums):
            lane += costs.logic("requantize.offset", sum_bits - self._offset_zeros)
        total = lane * self.pe + costs.counters(self._words, self.repeat // self.pe)
        total += self._products.joining(costs)
        if self._factor_words < self._words:
            total += costs.counters(self._factor_words)
        for rom in self._roms:
            total += costs.table(rom.words, rom.lanes, rom.datatype.bitwidth(), rom.style)
            total += Resources(ff=self._retimed * rom.bits)
        return total + costs.pipeline(4 + self._retimed)

    def kernel(self) -> Kernel:
        """The kernel. A word of constants serves HOLD beats, and has PE lanes or one for all."""
        return Kernel(
            "requantize",
            {
                "BEATS": self.cycles,
                "PE": self.pe,
                "HOLD": max(1, self.repeat // self.pe),
                "SHIFT": self.shift,
                "OFFSET_ZEROS": self._offset_zeros,
                "ROUNDING": ROUNDINGS.index(self.rounding),
                "LOW": self.low,
                "HIGH": self.high,
                "USE_DSP": int(self.multiplier == "dsp"),
            },
            {"IN": self.input_type, "SUM": self._sum_type, "OUT": self.output_type},
            {
                "FACTORS": self._memory(self.factors, self._roms[0]),
                "OFFSETS": self._memory(self.offsets >> self._offset_zeros, self._roms[1]),
            },
        )

    def _memory(self, constants: IntArray, rom: _Rom) -> Memory:
        return Memory(self._by_beat(constants)[: rom.words], rom.datatype, rom.style)

    def rtl_kernel(self) -> Kernel:
        """The kernel with the pieces of its multiplier, and the stage that reads the offsets.

        They are read as late as can be, which for block RAM is two registers ahead of their use.
        """
        cut = [0, *(stage for stage, has in enumerate(self.registers[:-2]) if has == "1")]
        in_piece, factor_piece = self._products.pieces
        return adapted(
            self.kernel(),
            BOOTH=self._uses_booth,
            IN_PIECE=in_piece,
            FACTOR_PIECE=factor_piece,
            OFFSETS_STAGE=cut[-2 if self._roms[1].style == "block" else -1],
            **self.cut_parameters(),
        )
