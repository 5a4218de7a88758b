"""Monotonic step functions, by comparison with thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range, container
from finnlike.custom_ops.pointwise._long_rows import Repeated, in_long_rows
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Register, Stage, reading
from finnlike.custom_ops.shared.styles import styles
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, folding
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

# With more thresholds than this, a binary search beats one comparison for each in NumPy.
_COMPARED_ONE_BY_ONE = 32
# With so many words, a bit of a table and of its subtractor fit one 6-input LUT. Smaller tables
# are nearly free anyway.
_FUSED_WORDS = range(5, 33)
_COMPARING = "a comparison with thresholds"


@dataclass(frozen=True, eq=False, kw_only=True)
class Threshold(Channelwise, Pipelined):
    """Gives `base` plus the number of thresholds passed.

    A rising channel passes t when x >= t and lists its thresholds in rising order. A falling one
    passes t when x < t and lists them in falling order. Either way, the passed ones come first.
    """

    thresholds: IntArray  # (channels, steps)
    falling: IntArray  # (channels,) of 0 and 1
    threshold_type: DataType
    base: int = 0
    ram_style: str = folding("distributed", "ram_style")

    @property
    def _channels(self) -> int:
        return len(self.thresholds)

    @property
    def _steps(self) -> int:
        return int(self.thresholds.shape[1])

    @cached_property
    def _rising(self) -> IntArray:
        """Sorted thresholds as (steps, channels), in a type that compares fast with the input."""
        common = np.promote_types(container(self.input_type), container(self.threshold_type))
        return np.ascontiguousarray(np.sort(self.thresholds, axis=1).T, dtype=common)

    @cached_property
    def _repeated(self) -> tuple[Repeated, Repeated]:
        """The sorted thresholds; and each channel's direction, and its level below them all."""
        falling = self.falling.astype(np.int64)
        lines = np.stack([1 - 2 * falling, self.base + self._steps * falling])
        wide = np.min_scalar_type(-abs(self.base) - self._steps - 1)
        return Repeated(self._rising), Repeated(lines.astype(wide))

    def _levels(self, values: IntArray) -> IntArray:
        thresholds, lines = self._repeated
        if self._steps <= _COMPARED_ONE_BY_ONE:
            rows = in_long_rows(values, self._channels)
            count = np.zeros(rows.shape, np.int8)
            for bounds in thresholds.along(rows):
                count += (rows >= bounds).view(np.int8)
        else:
            columns = zip(self._rising.T, values.reshape(-1, self._channels).T, strict=True)
            count = np.stack([np.searchsorted(t, x, side="right") for t, x in columns], axis=1)
        direction, lowest = lines.along(count)
        levels: IntArray = count.astype(lowest.dtype, copy=False)
        levels *= direction
        levels += lowest
        return levels.reshape(values.shape)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        return (self._levels(frames[0]),)

    def output_range(self, *ranges: Range) -> Range:
        each = ranges[0].per(self._channels)
        ends = self._levels(np.stack([each.low, each.high]))
        return Range.of(ends.min(axis=0), ends.max(axis=0))

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in self._lane_choices:
            words = max(1, self._channels // pe) * self._steps // 2
            for style in styles(words, self.threshold_type.bitwidth()):
                yield replace(self, pe=pe, ram_style=style)

    def schedule(self) -> Schedule:
        return beat_by_beat(self.cycles, latency=self.latency)

    @property
    def _depth(self) -> int:
        """Levels of the binary search."""
        return self._steps.bit_length()

    @cached_property
    def _styles(self) -> tuple[str, ...]:
        """The kind of memory at each level of the RTL's search.

        The first level has one memory; the others have one for each lane.
        """
        bits = self.threshold_type.bitwidth()
        shapes = ((self._words << n, bits * (1 if n else self.pe)) for n in range(self._depth))
        fills_block = ("block" in styles(*shape) for shape in shapes)
        return tuple(self.ram_style if fills else "distributed" for fills in fills_block)

    @property
    def _hls_styles(self) -> tuple[str, ...]:
        """The kind of memory at each level in C++, where each lane has its own first level too."""
        fills_block = "block" in styles(self._words, self.threshold_type.bitwidth())
        return (self.ram_style if fills_block else "distributed", *self._styles[1:])

    @property
    def _retimed(self) -> bool:
        return self.family.slow_blocks and "block" in self._styles

    def stages(self, delays: Delays) -> list[Stage]:
        """Three stages for each level of the search, and one for the result.

        A level finds its address, reads its thresholds and holds them.
        """
        bits, work, stages = self.threshold_type.bitwidth(), "thresholds", []
        # Whether the input is beyond all thresholds counts only behind the first comparison.
        beyond = delays.gates(max(0, self.input_type.bitwidth() - bits) + 1)
        deciding = Stage(
            _COMPARING, beyond, 0, Register.SPARE, bypassed=max(0, beyond - delays.adder)
        )
        for level, style in enumerate(self._styles):
            words, waiting = self._words << level, self.pe * (bits + 2 + level)
            width, copies = (bits, self.pe) if level else (self.pe * bits, 1)
            read = Read.of(delays, self.family, words, width, style)
            read = Read() if self._is_fused(level) else read._replace(loads=read.loads * copies)
            read = read if level else read.from_a_counter(delays)
            fetch, hold = reading(
                work, [read], waiting, waiting + self.pe * bits, cut=Register.USUAL
            )
            stages += [deciding._replace(bits=waiting), fetch]
            stages.append(hold._replace(cut=Register.USUAL) if self._retimed else hold)
            delay = delays.add(bits) + delays.carry * bits + delays.lut
            delay += self._is_fused(level) * delays.fan(bits)
            deciding = Stage(_COMPARING, delay, 0, Register.SPARE)
        # A base goes into the LUT behind the last comparison, if that has room for all outcomes.
        adding = delays.lut * (bool(self.base) and len(self._styles) >= delays.lut_inputs)
        return [*stages, Stage(_COMPARING, deciding.delay + adding, self.outputs[0].bits)]

    def _is_fused(self, level: int) -> bool:
        """Whether this level's table shares its LUTs with the comparison."""
        return self.family.lut_inputs >= 6 and self._words << level in _FUSED_WORDS

    def estimate(self, costs: CostModel) -> Resources:
        bits, words, pace = self.threshold_type.bitwidth(), self._words, 1 + self._retimed
        beyond = max(0, self.input_type.bitwidth() - bits)
        lane = costs.logic("threshold.shorten", 1 + beyond / 4 if beyond else 0)
        lane += Resources(ff=self.output_type.bitwidth() + self._retimed * self._depth * bits)
        shared = costs.counters(words) + costs.pipeline(self._depth * pace + 1)
        for level, style in enumerate(self._hls_styles if costs.of_hls else self._styles):
            lane += Resources(ff=pace * (bits + 2 * bool(beyond) + level))
            if self._is_fused(level) and not costs.of_hls:
                lane += costs.logic("threshold.fused", bits + 1)
                continue
            if words << level <= 2:
                lane += costs.logic("threshold.compare_with_constant", bits / 3 + 1)
            else:
                lane += costs.logic("threshold.compare", bits * 2 / 3 + 1)
            if level or costs.of_hls:
                lane += costs.rom(words << level, bits, style)
            else:
                shared += costs.rom(words, self.pe * bits, style)
        shared += Resources(ff=pace * (self._depth - 1) * (words - 1).bit_length())
        return lane * self.pe + shared

    def _tree(self) -> list[IntArray]:
        """Each level of the search as (words, PE), filled up with the last threshold."""
        spare = (1 << self._depth) - 1 - self._steps
        full = self._by_beat(np.pad(self.thresholds, ((0, 0), (0, spare)), mode="edge"))
        spacings = (1 << (self._depth - level) for level in range(self._depth))
        return [full[..., n // 2 - 1 :: n].swapaxes(1, 2).reshape(-1, self.pe) for n in spacings]

    def kernel(self) -> Kernel:
        memories = {
            "FALLING": Memory(self._by_beat(self.falling), DataType["BINARY"], "distributed")
        }
        for level, (words, style) in enumerate(zip(self._tree(), self._hls_styles, strict=True)):
            memories[f"LEVEL{level}"] = Memory(words[:, :, None], self.threshold_type, style)
        return Kernel(
            "threshold",
            {"BEATS": self.cycles, "PE": self.pe, "STEPS": self._steps, "BASE": self.base},
            {"IN": self.input_type, "OUT": self.output_type, "BOUND": self.threshold_type},
            memories,
        )

    def rtl_kernel(self) -> Kernel:
        bits = self.threshold_type.bitwidth()
        unsigned = DataType.for_range(0, (1 << bits) - 1)
        half = 1 << (bits - 1) if self.threshold_type.signed() else 0
        middle, *others = (words.astype(np.int64) + half for words in self._tree())
        falling = self._by_beat(self.falling)
        if (falling == falling[0]).all():
            falling = falling[:1]
        memories = {
            "MIDDLE": Memory(middle, unsigned, self._styles[0]),
            "FALLING": Memory(falling, DataType["BINARY"]),
        }
        for level, words in enumerate(others, 1):
            for lane in range(self.pe):
                own = Memory(words[:, lane], unsigned, self._styles[level])
                memories[f"LEVEL{level:02}_LANE{lane:04}"] = own
        levels = range(self._depth)
        in_blocks = (level for level in levels[1:] if self._styles[level] == "block")
        return adapted(
            self.kernel(),
            memories,
            FIRST_BLOCK_LEVEL=next(in_blocks, self._depth),
            FUSED_LEVELS=sum(self._is_fused(level) << level for level in levels),
            SUBTRACTS=self.family.lut_inputs < 6,
            **self.cut_parameters(),
        )
