"""Table look-ups: embeddings, and step functions that are not monotonic."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.integers import IntArray, Range, divisors
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Register, Stage, reading
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, Port, folding, require_divisor
from finnlike.dataflow.schedule import Direct, Schedule, every
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources
from finnlike.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Channelwise, Pipelined):
    """Replaces each index by a row of its channel's table. Index -1 is the last row.

    An index outside [-rows, rows) is an error here, and gives row 0 in C++ and RTL.
    A beat brings PE indices; it leaves as PE whole rows, or as one row, SIMD values at a time.
    """

    table: IntArray  # (channels, rows, width)
    simd: int = folding(1, "SIMD")
    ram_style: str = folding("distributed", "ram_style")
    mem_mode: str = folding("internal_embedded", "mem_mode")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_divisor("SIMD", self.simd, self._simd_choices(self.pe))

    def _simd_choices(self, pe: int) -> tuple[int, ...]:
        return divisors(self._width) if pe == 1 else (self._width,)

    @property
    def _channels(self) -> int:
        return len(self.table)

    @property
    def _rows(self) -> int:
        return int(self.table.shape[1])

    @property
    def _width(self) -> int:
        return int(self.table.shape[2])

    @property
    def _lane_shape(self) -> tuple[int, int]:
        """Words and bits of the memory that each of the PE lanes has."""
        words = self._words * self._rows * (self._width // self.simd)
        return words, self.simd * self.output_type.bitwidth()

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.output_type, self.elements * self._width, self.pe * self.simd),)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        indices = frames[0].reshape(-1, self._channels).astype(np.intp)
        if indices.min(initial=0) < -self._rows or indices.max(initial=0) >= self._rows:
            outside = indices[(indices < -self._rows) | (indices >= self._rows)]
            raise InputError(f"index {outside[0]} is outside a table of {self._rows} rows")
        # One flat index is several times faster than two.
        indices += (indices < 0) * self._rows + np.arange(self._channels) * self._rows
        rows = self.table.reshape(-1, self._width).take(indices, axis=0)
        return (rows.reshape(len(frames[0]), -1),)

    def output_range(self, *ranges: Range) -> Range:
        return Range.of(self.table.min(axis=1), self.table.max(axis=1))

    def foldings(self) -> Iterator[HardwareOp]:
        for pe in self._lane_choices:
            for simd in self._simd_choices(pe):
                folded = replace(self, pe=pe, simd=simd)
                for style in styles.styles(*folded._lane_shape):
                    yield replace(folded, ram_style=style)

    def schedule(self) -> Schedule:
        reads = every(self.inputs[0].beats, stride=self._width // self.simd)
        return Schedule(self.cycles, self.latency, (Direct(reads),), (every(self.cycles),))

    def stages(self, delays: Delays) -> list[Stage]:
        """Finding the row, where an index that serves several steps waits, and reading it."""
        row_bits, index_bits = (self._rows - 1).bit_length(), self.input_type.bitwidth()
        is_whole = self._rows == 1 << row_bits
        index_is_row = is_whole and index_bits <= row_bits + self.input_type.signed()
        finding = 0.0 if index_is_row else delays.compare(index_bits) + delays.lut
        read = Read.of(delays, self.family, *self._lane_shape, self.ram_style)
        adds_page = not is_whole and self._lane_shape[0] > self._rows
        address = read.address + adds_page * delays.compare(self._lane_shape[0].bit_length())
        read = read._replace(address=address, loads=read.loads * self.pe)
        cut = Register.USUAL if self.simd == self._width else Register.ALWAYS
        row = Stage("the row of a table", finding, self.pe * row_bits, cut)
        return [row, *reading("a table", [read], 0, self.outputs[0].bits, cut=Register.USUAL)]

    def estimate(self, costs: CostModel) -> Resources:
        words, bits = self._lane_shape[0], self.output_type.bitwidth()
        row_bits, pages = (self._rows - 1).bit_length(), words // self._rows
        adds_page = pages > 1 and self._rows != 1 << row_bits
        lane = costs.table(words, self.simd, bits, self.ram_style)
        lane += costs.logic("lookup.address", 1 + adds_page * row_bits) + Resources(ff=row_bits)
        control = costs.counters(pages, self._width // self.simd) + costs.pipeline(2)
        return lane * self.pe + control

    def kernel(self) -> Kernel:
        """The kernel. TABLE is addressed by (channel word, row, part) and holds (PE, SIMD)."""
        parts = self._width // self.simd
        by_lane = self._by_beat(self.table).reshape(-1, self.pe, self._rows, parts, self.simd)
        words = by_lane.transpose(0, 2, 3, 1, 4).reshape(-1, self.pe, self.simd)
        return Kernel(
            "lookup",
            {
                "BEATS": self.inputs[0].beats,
                "PE": self.pe,
                "SIMD": self.simd,
                "CHANNEL_WORDS": self._words // self.turns,
                "ROWS": self._rows,
                "PARTS": parts,
            },
            {"IN": self.input_type, "OUT": self.output_type},
            {"TABLE": Memory(words, self.output_type, self.ram_style)},
        )

    def rtl_kernel(self) -> Kernel:
        """The kernel with a memory for each lane, addressed by (channel word, part, row)."""
        by_lane = self._by_beat(self.table).reshape(self._words, self.pe, self._rows, -1, self.simd)
        tables = by_lane.transpose(1, 0, 3, 2, 4).reshape(self.pe, -1, self.simd)
        memories = {
            f"LANE{n:04}": Memory(table, self.output_type, self.ram_style)
            for n, table in enumerate(tables)
        }
        return adapted(
            self.kernel(),
            memories,
            CUTS=self.cut_parameters()["CUTS"],
            BLOCK_RAM=self.ram_style == "block",
        )
