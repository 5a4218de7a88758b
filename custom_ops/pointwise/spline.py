"""Smooth functions of integers that are too wide for a table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import GRAINS, Pipelined
from finnlike.custom_ops.shared.products import Products
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import (
    Read,
    Register,
    Stage,
    adder,
    reading,
)
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, folding
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources
from finnlike.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Spline(Channelwise, Pipelined):
    """A polynomial for each segment of the input, by Horner's rule. Each product is rounded down.

    The input's low `shift` bits are the position in its segment, from 0 to almost 1. The bits above
    them, modulo the number of segments, choose the segment.
    """

    grains = GRAINS

    coefficients: IntArray  # (segments, degree + 1), the constant first
    shift: int
    multiplier: str = folding("lut", "resType")
    ram_style: str = folding("distributed", "ram_style")

    def __post_init__(self) -> None:
        super().__post_init__()
        segments, terms = self.coefficients.shape
        if segments < 2 or segments & (segments - 1) or terms < 2 or self.shift < 1:
            raise InputError("it needs a shift, a slope, and a power of two of segments")

    @property
    def _channels(self) -> int:
        return 1

    @property
    def _degree(self) -> int:
        return int(self.coefficients.shape[1]) - 1

    @cached_property
    def _partial_sums(self) -> list[Range]:
        """Bounds of Horner's sums, from the highest coefficient to the result."""
        low = high = np.zeros(len(self.coefficients), np.int64)
        ranges = []
        for column in self.coefficients.astype(np.int64).T[::-1]:
            low, high = column + np.minimum(low, 0), column + np.maximum(high, 0)
            ranges.append(Range.of(low.min(), high.max()))
        return ranges

    @cached_property
    def _slope_type(self) -> DataType:
        """The type that holds every coefficient but the constant, and every sum but the last."""
        most = max(1, *(each.magnitude for each in self._partial_sums[:-1]))
        return DataType.for_range(-most, most)

    @property
    def _shapes(self) -> list[tuple[int, int]]:
        """The values in a word and their bits, for the memories of constants and of slopes."""
        return [(1, self.output_type.bitwidth()), (self._degree, self._slope_type.bitwidth())]

    @property
    def _in_luts(self) -> tuple[int, int]:
        """The rows and bits of the table that take logic.

        Neither the repeated rows that fill it up do, nor bits that are alike in all rows.
        """
        table = self.coefficients.astype(np.int64)
        rows = int(np.flatnonzero((table != table[-1]).any(axis=1)).max(initial=0)) + 2
        # A coefficient's bits above its own spread are its sign, or constant.
        return rows, sum(int(spread).bit_length() for spread in np.ptp(table, axis=0))

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        x = frames[0].astype(np.int64)
        position = x & ((1 << self.shift) - 1)
        terms = self.coefficients[(x >> self.shift) % len(self.coefficients)]
        total = np.zeros_like(x)
        for power in reversed(range(self._degree + 1)):
            total = terms[..., power] + (total * position >> self.shift)
        return (total,)

    def output_range(self, *ranges: Range) -> Range:
        return self._partial_sums[-1]

    def foldings(self) -> Iterator[HardwareOp]:
        bits = sum(values * width for values, width in self._shapes)
        for pe in self._lane_choices:
            for kind in styles.multiplier_styles(self.shift, self._slope_type.bitwidth()):
                for style in styles.styles(len(self.coefficients), bits):
                    yield replace(self, pe=pe, multiplier=kind, ram_style=style)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self.latency)

    @cached_property
    def _products(self) -> Products:
        position, bits = DataType[f"UINT{self.shift}"], self._slope_type.bitwidth() + self.shift
        how = self.multiplier, self.family, self.grain
        return Products(self.pe, self._slope_type, position, bits, *how)

    def stages(self, delays: Delays) -> list[Stage]:
        shapes = [(len(self.coefficients), values * bits) for values, bits in self._shapes]
        reads = (Read.of(delays, self.family, *shape, self.ram_style) for shape in shapes)
        waiting = self.pe * (self.shift + sum(bits for _, bits in shapes))
        fetch, hold = reading("coefficients", reads, waiting, waiting, cut=Register.ALWAYS)
        multiplying = [
            x._replace(bits=x.bits + waiting // 2) for x in self._products.stages(delays)
        ]
        adding = adder(delays, "a sum", self.output_type.bitwidth(), waiting // 2)
        return [fetch, hold._replace(cut=Register.ALWAYS), *[*multiplying, adding] * self._degree]

    def estimate(self, costs: CostModel) -> Resources:
        degree, (out_bits, slope_bits) = self._degree, (bits for _, bits in self._shapes)
        position_bits = self.shift + (self.multiplier == "dsp")  # A DSP takes signed operands.
        lane = costs.multiplier(slope_bits, position_bits, self.multiplier) * degree
        lane += costs.logic("adder", (degree - 1) * slope_bits + out_bits)
        if self.ram_style == "distributed" and not costs.of_hls:
            lane += costs.rom(*self._in_luts)
        else:
            for values, bits in self._shapes:
                lane += costs.table(len(self.coefficients), values, bits, self.ram_style)
        waiting = 2 * degree * (self.shift + out_bits) + degree * (degree + 1) * slope_bits
        total = (lane + Resources(ff=waiting)) * self.pe + self._products.joining(costs) * degree
        return total + costs.pipeline(2 + 2 * degree)

    def _kernel(self, copies: int) -> Kernel:
        words = np.repeat(self.coefficients[:, None], copies, axis=1)
        return Kernel(
            "spline",
            {
                "BEATS": self.cycles,
                "PE": self.pe,
                "DEGREE": self._degree,
                "SHIFT": self.shift,
                "USE_DSP": int(self.multiplier == "dsp"),
            },
            {"IN": self.input_type, "OUT": self.output_type},
            {
                "CONSTANTS": Memory(words[..., :1], self.output_type, self.ram_style),
                "SLOPES": Memory(words[..., 1:], self._slope_type, self.ram_style),
            },
        )

    def kernel(self) -> Kernel:
        """The kernel with a copy of the coefficients for each lane, as each reads its own row."""
        return self._kernel(self.pe)

    def rtl_kernel(self) -> Kernel:
        """The kernel with one copy of the coefficients, which every lane loads."""
        slope, shift = self._products.pieces
        pieces = {"SLOPE_PIECE": slope, "SHIFT_PIECE": shift}
        return adapted(self._kernel(1), None, **pieces, **self.cut_parameters())
