"""Sums, maxima and arg-max over windows or whole axes."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.matrix.accumulating import Accumulating
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.rtl_kernel import adapted, tree_stages
from finnlike.custom_ops.shared.stages import Stage, accumulating, accumulator, adder_tree
from finnlike.dataflow.hardware_op import HardwareOp, Kernel
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

FUNCTIONS = ("sum", "max", "argmax")
# NumPy reduces along a short axis far more slowly than it combines its slices.
_TAKEN_ONE_BY_ONE = 9


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Accumulating):
    """Reduces the taps of each channel. Among equal maxima, arg-max gives the first."""

    function: str

    @property
    def _total_bits(self) -> int:
        """The width of an accumulator. For arg-max it also holds the number of a tap."""
        if self.function == "sum":
            return self.output_type.bitwidth()
        tap_bits = (self.taps - 1).bit_length() if self.function == "argmax" else 0
        return self.input_type.bitwidth() + tap_bits

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        blocks = frames[0].reshape(-1, self.taps, self.channels)
        if self.function == "sum":
            result = blocks.sum(axis=1, dtype=np.int64)
        elif self.function == "max" and self.taps <= _TAKEN_ONE_BY_ONE:
            result = functools.reduce(np.maximum, blocks.swapaxes(0, 1))
        else:
            result = blocks.max(axis=1) if self.function == "max" else blocks.argmax(axis=1)
        return (result.reshape(len(frames[0]), -1),)

    def output_range(self, *ranges: Range) -> Range:
        if self.function == "argmax":
            return Range.of(0, self.taps - 1)
        block = self.taps * self.channels
        period = math.lcm(math.gcd(ranges[0].low.size, block), self.channels)
        each = ranges[0].per(period)
        low, high = (ends.reshape(-1, self.channels) for ends in (each.low, each.high))
        if self.function == "sum":
            return Range(low.sum(axis=0) * (block // period), high.sum(axis=0) * (block // period))
        return Range(low.max(axis=0), high.max(axis=0))

    def foldings(self) -> Iterator[HardwareOp]:
        for pe, simd in self._parallelisms():
            yield replace(self, pe=pe, simd=simd)

    def stages(self, delays: Delays) -> list[Stage]:
        bits, compares = self._total_bits, self.function != "sum"
        width = bits if compares else self.input_type.bitwidth()
        levels = adder_tree(delays, self.simd, width, self.pe, bits)
        last = accumulator(delays, self.pe, bits, self._bank(delays, bits), compares=compares)
        if compares:
            levels = [
                x._replace(work="a tree of maxima", delay=last.delay, ripple=0) for x in levels
            ]
        if self.function == "argmax":  # It numbers the taps first.
            last = last._replace(delay=last.delay + delays.adder)
        return [*levels, last]

    def loops(self, delays: Delays) -> dict[str, float]:
        bank, last = self._bank(delays, self._total_bits), self.stages(delays)[-1]
        if self.function != "sum":  # It chooses only once.
            last = last._replace(delay=last.delay - delays.lut)
        return accumulating(delays, last, bank)

    def estimate(self, costs: CostModel) -> Resources:
        adds = self.function == "sum"
        tree = costs.tree(self.simd, self.input_type.bitwidth() if adds else self._total_bits - 1)
        luts_per_bit = 1 if adds or self.channels == self.pe else 1.7
        control = costs.pipeline(1 + tree_stages(self.simd), flags=1)
        return tree * self.pe + self._bank_cost(self._total_bits, costs, luts_per_bit) + control

    def kernel(self) -> Kernel:
        return Kernel(
            "reduce",
            {**self._shape_parameters(), "FUNCTION": FUNCTIONS.index(self.function)},
            {"IN": self.input_type, "OUT": self.output_type},
        )

    def rtl_kernel(self) -> Kernel:
        in_block = self._bank_style(self._total_bits) == "block"
        return adapted(self.kernel(), BANK_BLOCK=in_block, **self.cut_parameters())
