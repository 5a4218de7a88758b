"""Step functions whose thresholds the host writes at run time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.loaded_ram import loaded_ram
from finnlike.custom_ops.shared.stages import Read, Stage, register
from finnlike.dataflow.hardware_op import HardwareOp, Kernel
from finnlike.dataflow.hosted_memory import LoadedMemory, power_of_two
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources
from finnlike.errors import InputError

_WORK = "the search through thresholds"


def covering(input_type: DataType) -> DataType:
    """The type of thresholds that can lie anywhere, also beyond every input."""
    return DataType.for_range(int(input_type.min()), int(input_type.max()) + 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class WritableThreshold(Threshold):
    """A `Threshold` whose thresholds and directions are all in an image that the host writes.

    It searches a binary tree, of which each lane has a memory for each level.
    """

    has_registers = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold_type != (needed := covering(self.input_type)):
            raise InputError(f"writable thresholds must be {needed}, not {self.threshold_type}")

    def output_range(self, *ranges: Range) -> Range:
        return Range.of(self.base, self.base + self._steps)

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in self._lane_choices:
            words = max(1, self._channels // pe) << self._depth - 1
            for style in styles.styles(words, self.threshold_type.bitwidth()):
                yield replace(self, pe=pe, ram_style=style)

    def stages(self, delays: Delays) -> list[Stage]:
        bits, deciding, stages = self.threshold_type.bitwidth(), 0.0, []
        for level in range(self._depth):
            shape = self._words << level, bits, self._style_at(level)
            read = Read.of(delays, self.family, *shape, written=True)
            stages.append(register(_WORK, deciding + read.address, self.pe * (bits + read.loads)))
            deciding = read.data + delays.compare(bits) + delays.lut
        return [*stages, register(_WORK, deciding + delays.lut, self.outputs[0].bits)]

    def _style_at(self, level: int) -> str:
        fills_block = "block" in styles.styles(self._words << level, self.threshold_type.bitwidth())
        return self.ram_style if fills_block else "distributed"

    def estimate(self, costs: CostModel) -> Resources:
        levels, bits = self._depth, self.threshold_type.bitwidth()
        lane = Resources(ff=self.output_type.bitwidth())
        lane += loaded_ram(costs, self._words, 1, "distributed")
        for level in range(levels):
            lane += loaded_ram(costs, self._words << level, bits, self._style_at(level))
            lane += costs.logic("writable_threshold.compare", bits / 2 + 1)
            lane += Resources(ff=self.input_type.bitwidth() + level + 1)
        shared = Resources(ff=(levels - 1) * (self._words - 1).bit_length())
        return lane * self.pe + shared + costs.counters(self._words) + costs.pipeline(levels + 1)

    def _trees(self) -> IntArray:
        """The search trees, as (PE, channel word, node).

        Node 0 says whether the channel falls. The children of node n are 2n and 2n + 1.
        """
        nodes, datatype = 1 << self._depth, self.threshold_type
        never_passed = np.where(self.falling[:, None] == 1, datatype.min(), datatype.max())
        in_order = np.repeat(never_passed.astype(np.int64), nodes, axis=1)
        in_order[:, 0] = self.falling
        in_order[:, 1 : 1 + self._steps] = self.thresholds
        spacings = (nodes >> level for level in range(self._depth))
        levels = [in_order[:, spacing // 2 :: spacing] for spacing in spacings]
        return self._by_beat(np.hstack([in_order[:, :1], *levels])).swapaxes(0, 1)

    def _loaded(self, words: IntArray, style: str = "auto") -> LoadedMemory:
        return LoadedMemory(words.reshape(-1), self.threshold_type, style, writable=True)

    def _kernel(self, memories: dict[str, LoadedMemory]) -> Kernel:
        levels = self._depth
        in_blocks = (level for level in range(levels) if self._style_at(level) == "block")
        parameters = {
            "BEATS": self.cycles,
            "PE": self.pe,
            "LEVELS": levels,
            "BASE": self.base,
            "CHANNEL_WORDS": self._words,
            "FIRST_BLOCK_LEVEL": next(in_blocks, levels),
        }
        types = {"IN": self.input_type, "OUT": self.output_type, "BOUND": self.threshold_type}
        return Kernel("writable_threshold", parameters, types, memories)

    def kernel(self) -> Kernel:
        memories = {}
        for lane, tree in enumerate(self._trees()):
            memories[f"LANE{lane}_FALLING"] = self._loaded(tree[:, 0])
            for level in range(self._depth):
                memories[f"LANE{lane}_LEVEL{level}"] = self._loaded(
                    tree[:, 1 << level : 2 << level]
                )
        return self._kernel(memories)

    def rtl_kernel(self) -> Kernel:
        """The kernel with one image, which the module sorts into its memories by address bits."""
        spare = power_of_two(self._words) - self._words
        trees = np.pad(self._trees(), ((0, 0), (0, spare), (0, 0)))
        return self._kernel({"TREES": self._loaded(trees)})
