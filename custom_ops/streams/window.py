"""Sliding windows over an image."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.hls_costs import unbound_ram
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import (
    Read,
    Register,
    Stage,
    delay_line,
    register,
)
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Port
from finnlike.dataflow.loop_nest import Guard, LoopNest
from finnlike.dataflow.schedule import Direct, Schedule, every
from finnlike.dataflow.series import Series
from finnlike.devices.delays import Delays
from finnlike.devices.families import REFERENCE
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Window(Estimated):
    """Turns (row, column, channel) into one (group, row, column, channel) window after another.

    As itself it shifts one pixel a step through line buffers and gives a whole window a beat. Where
    the last windows reach past the image, further steps without input push them out. Every other
    folding is a `Reorder`. Pairs are (rows, columns).
    """

    datatype: DataType
    image: tuple[int, ...]
    channels: int
    size: tuple[int, ...]
    windows: tuple[int, ...]
    stride: tuple[int, ...] = (1, 1)
    dilation: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)  # before the image; `windows` implies what comes after
    groups: int = 1
    pad_value: int = 0
    family: Family = REFERENCE

    @cached_property
    def _reorder(self) -> Reorder:
        height, width = self.image
        per_group = self.channels // self.groups
        rows = (self.stride[0], 0, 0, self.dilation[0], 0, 0)
        columns = (0, self.stride[1], 0, 0, self.dilation[1], 0)
        channels = (0, 0, per_group, 0, 0, 1)
        loops = zip(rows, columns, channels, strict=True)
        nest = LoopNest(
            counts=(*self.windows, self.groups, *self.size, per_group),
            strides=tuple((y * width + x) * self.channels + c for y, x, c in loops),
            offset=-(self.padding[0] * width + self.padding[1]) * self.channels,
            guards=(Guard(rows, -self.padding[0], height), Guard(columns, -self.padding[1], width)),
        )
        reorder = Reorder.of(nest, self.datatype, self.inputs[0].elements, self.pad_value)
        return reorder.for_family(self.family)

    @property
    def nest(self) -> LoopNest:
        return self._reorder.nest

    @property
    def _span(self) -> int:
        """Pixels from a window's first tap to its last."""
        rows, columns = ((k - 1) * d for k, d in zip(self.size, self.dilation, strict=True))
        return rows * self.image[1] + columns

    @property
    def _first_write(self) -> int:
        return self._span - self.padding[0] * self.image[1] - self.padding[1]

    @property
    def _write_strides(self) -> tuple[int, int]:
        return self.stride[0] * self.image[1], self.stride[1]

    @property
    def _line_shape(self) -> tuple[int, int]:
        """The depth and the width of a line buffer.

        It holds the pixels between the first tap of a row and the last of the row above.
        """
        pixels = self.dilation[0] * self.image[1] - (self.size[1] - 1) * self.dilation[1]
        return pixels, self.inputs[0].bits

    @property
    def _has_line_buffers(self) -> bool:
        """Whether windows complete one after the other, and their rows do not overlap."""
        down, across = self._write_strides
        in_order = self._first_write >= 0 and (self.windows[1] - 1) * across < down
        narrow = (self.size[1] - 1) * self.dilation[1] < self.image[1]
        return in_order and narrow

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.image[0] * self.image[1] * self.channels, self.channels),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        lanes = self.size[0] * self.size[1] * self.channels
        return (Port(self.datatype, self.windows[0] * self.windows[1] * lanes, lanes),)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        return self._reorder.reference(*frames)

    def output_range(self, *ranges: Range) -> Range:
        return self._reorder.output_range(*ranges)

    def foldings(self) -> Iterator[HardwareOp]:
        yield from self._reorder.foldings()
        if self._has_line_buffers:
            yield self

    @property
    def cycles(self) -> int:
        travel = sum((n - 1) * s for n, s in zip(self.windows, self._write_strides, strict=True))
        return max(self.inputs[0].beats, self._first_write + travel + 1)

    def schedule(self) -> Schedule:
        writes = Series.swept(self.windows, self._write_strides, self._first_write)
        reads, rows = Direct(every(self.inputs[0].beats)), (self.image[0], self.windows[0])
        return Schedule(self.cycles, 1, (reads,), (writes,), rows)

    def _line(self, delays: Delays) -> Read:
        line, bits = self._line_shape if self.size[0] > 1 else (1, 1)
        return delay_line(delays, self.family, line, bits, styles.cheaper_ram(line, bits))

    def stages(self, delays: Delays) -> list[Stage]:
        line, bits = self._line(delays), self.inputs[0].bits
        masking = max(line.data, delays.fan(bits * self.size[1])) + delays.lut
        taps = register("a window", delays.wire, self.outputs[0].bits + line.loads)
        return [
            taps,
            Stage(taps.work, masking if self._reorder.guards else line.data, 0, Register.NEVER),
        ]

    def loops(self, delays: Delays) -> dict[str, float]:
        counting = delays.compare(self.image[1].bit_length()) + 2 * delays.lut
        return {"the line buffers": self._line(delays).address, "the place of a window": counting}

    def estimate(self, costs: CostModel) -> Resources:
        (rows, columns), (line, bits) = self.size, self._line_shape
        if costs.of_hls:
            total = unbound_ram(costs, self.dilation[0] * self.image[1], bits) * (rows - 1)
        else:
            total = costs.delay_line(line, bits, styles.cheaper_ram(line, bits)) * (rows - 1)
        total += costs.delay_line(self.dilation[1], bits) * (rows * (columns - 1))
        masks = self.outputs[0].bits - bits if self._reorder.guards else 0
        gap_bits = self.image[1].bit_length()
        total += costs.logic("window.masks", masks + gap_bits) + Resources(ff=bits + gap_bits)
        return total + costs.counters(*self.windows) + costs.pipeline(1, flags=1)

    def kernel(self) -> Kernel:
        return Kernel(
            "window",
            {
                "STEPS": self.cycles,
                "FIRST_WRITE": self._first_write,
                "CHANNELS": self.channels,
                "GROUPS": self.groups,
                "PAD_VALUE": self.pad_value,
                **_pair("IMAGE", self.image),
                **_pair("SIZE", self.size),
                **_pair("WINDOWS", self.windows),
                **_pair("STRIDE", self.stride),
                **_pair("DILATION", self.dilation),
                **_pair("PADDING", self.padding),
            },
            {"DATA": self.datatype},
        )

    def rtl_kernel(self) -> Kernel:
        return adapted(self.kernel(), BLOCK_RAM=styles.cheaper_ram(*self._line_shape) == "block")


def _pair(name: str, values: tuple[int, ...]) -> dict[str, int]:
    return {f"{name}_Y": values[0], f"{name}_X": values[1]}
