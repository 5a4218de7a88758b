"""Depthwise convolution behind a `Window`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.matrix.accumulating import Accumulating
from finnlike.custom_ops.matrix.dot_array import DotArray
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import GRAINS
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Stage, accumulating
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, folding
from finnlike.dataflow.turns import TakesTurns
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Depthwise(Accumulating, TakesTurns):
    """Sums the taps of each channel, times that channel's own weights."""

    grains = GRAINS

    weights: IntArray  # (taps, channels)
    weight_type: DataType  # may be BIPOLAR
    multiplier: str = folding("lut", "resType")

    @property
    def _weight_shape(self) -> tuple[int, int]:
        lanes = self.pe * self.simd
        return self.weights.size // lanes, lanes * self.weight_type.bitwidth()

    @property
    def _weight_style(self) -> str:
        return styles.cheaper_rom(*self._weight_shape)

    @cached_property
    def _channel(self) -> DotArray:
        """The arithmetic of one channel. Channels share no input, so each has its own array."""
        is_constant = self._weight_shape[0] == 1
        density = np.count_nonzero(self.weights) / self.weights.size if is_constant else None
        return DotArray(
            pe=1,
            simd=self.simd,
            input_type=self.input_type,
            weight_type=self.weight_type,
            sum_type=self.output_type,
            multiplier=self.multiplier,
            family=self.family,
            grain=self.grain,
            constant_density=density,
        )

    @property
    def _retimed(self) -> bool:
        return self.family.slow_blocks and self._weight_style == "block"

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        wide: np.dtype[Any] = np.dtype(np.int32 if self.output_type.bitwidth() < 32 else np.int64)
        blocks = frames[0].reshape(-1, self.taps, self.channels).astype(wide)
        sums = np.einsum("btc,tc->bc", blocks, self.weights.astype(wide))
        return (sums.reshape(len(frames[0]), -1),)

    def output_range(self, *ranges: Range) -> Range:
        terms = ranges[0].times(self.weights.astype(np.int64))
        shape = self.weights.shape
        return Range(terms.low.reshape(shape).sum(axis=0), terms.high.reshape(shape).sum(axis=0))

    def foldings(self) -> Iterator[HardwareOp]:
        kinds = styles.multiplier_styles(self.input_type.bitwidth(), self.weight_type.bitwidth())
        for pe, simd in self._parallelisms():
            for kind in kinds:
                yield replace(self, pe=pe, simd=simd, multiplier=kind)

    def stages(self, delays: Delays) -> list[Stage]:
        weights = Read.of(delays, self.family, *self._weight_shape, self._weight_style)
        reads = weights.from_a_counter(delays), Read(loads=self.inputs[0].bits)
        bank = self._bank(delays, self.output_type.bitwidth())
        return self._channel.stages(delays, reads, bank, self.pe, slow=self._retimed)

    def loops(self, delays: Delays) -> dict[str, float]:
        bank = self._bank(delays, self.output_type.bitwidth())
        return accumulating(delays, self.stages(delays)[-1], bank)

    def estimate(self, costs: CostModel) -> Resources:
        (words, word_bits), beat_bits = self._weight_shape, self.inputs[0].bits
        shape = words, self.pe * self.simd, self.weight_type.bitwidth()
        total = self._channel.estimate(costs) * self.pe
        total += costs.table(*shape, self._weight_style) + costs.counters(words)
        total += costs.pipeline(self._channel.usual_stages + 2 + self._retimed, flags=2)
        total += Resources(ff=0 if self.multiplier == "dsp" else beat_bits)
        total += Resources(ff=beat_bits + word_bits) * self._retimed
        return total + self._bank_cost(self.output_type.bitwidth(), costs=costs)

    def kernel(self) -> Kernel:
        words = self.weights.reshape(-1, self.simd * self.pe)
        return Kernel(
            "depthwise",
            {**self._shape_parameters(), "USE_DSP": int(self.multiplier == "dsp")},
            {"IN": self.input_type, "OUT": self.output_type},
            {"WEIGHTS": Memory(words, self.weight_type, self._weight_style)},
        )

    def rtl_kernel(self) -> Kernel:
        """The kernel with each word of weights as (PE, SIMD), where the C++ has (SIMD, PE)."""
        words = self.weights.reshape(-1, self.simd, self.pe).swapaxes(1, 2)
        weights = self._channel.rtl_weights(Memory(words, self.weight_type, self._weight_style))
        return adapted(
            self.kernel(),
            {"WEIGHTS": weights},
            **{**self._channel.parameters(), "PE": self.pe},
            START=self._channel.start(self.taps // self.simd),
            **self.cut_parameters(),
            BANK_BLOCK=self._bank_style(self.output_type.bitwidth()) == "block",
        )
