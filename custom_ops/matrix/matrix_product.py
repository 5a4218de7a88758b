"""Products of two computed matrices, as in attention."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range, divisors, magnitude_of
from finnlike.custom_ops.matrix.dot_array import DotArray
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.hls_costs import hls_ram
from finnlike.custom_ops.shared.pipelined import GRAINS, Pipelined
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Stage, accumulating, ring_control, ring_read
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Port, folding, require_divisor
from finnlike.dataflow.schedule import Buffered, Direct, Schedule, bursts, every
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

# Each bank is a memory of its own.
_MOST_BANKS = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixProduct(Pipelined):
    """Multiplies each row of the second input by its group's matrix, which the first input brings.

    Rows come as (block, row, group, term), and results leave as (block, row, group, column). The
    matrices come in *lines*: as (block, column, group, term) if `by_columns`, like the keys of
    attention, and else as (block, term, group, column), like its values.

    A step multiplies SIMD terms by PE columns. One of the two is the lanes of a line. The other is
    a number of banks, which take the lines in turn, and together are a ring of `depth` beats. A
    block starts once all its matrices are there.
    """

    result_field = "output_type"
    grains = GRAINS

    blocks: int
    rows: int
    groups: int
    terms: int
    columns: int
    by_columns: int
    input_type: DataType  # of the matrices
    row_type: DataType
    output_type: DataType = DataType["INT64"]
    pe: int = folding(1, "PE")
    simd: int = folding(1, "SIMD")
    multiplier: str = folding("lut", "resType")
    ram_style: str = folding("distributed", "ram_style")
    depth: int = folding(0, "depth")  # 0 until sized: the matrices of two blocks

    def __post_init__(self) -> None:
        require_divisor("SIMD", self.simd, divisors(self.terms))
        require_divisor("PE", self.pe, divisors(self.columns))
        styles.require_style(self.ram_style)

    @property
    def _parts(self) -> int:
        """Beats of one row."""
        return self.terms // self.simd

    @property
    def _passes(self) -> int:
        return self.columns // self.pe

    @property
    def _banks(self) -> int:
        return self.pe if self.by_columns else self.simd

    @property
    def _line(self) -> int:
        """Beats of one line, for all groups."""
        return self.groups * (self._parts if self.by_columns else self._passes)

    @property
    def _held(self) -> int:
        """Beats of one block's matrices."""
        return self.inputs[0].beats // self.blocks

    @property
    def _ring_depth(self) -> int:
        return self.depth or 2 * self._held

    @property
    def _slots(self) -> int:
        """Words of each bank, which holds whole lines."""
        return -(-self._ring_depth // (self._banks * self._line)) * self._line

    @property
    def _row_style(self) -> str:
        return styles.cheaper_ram(self._parts, self.inputs[1].bits)

    @cached_property
    def _array(self) -> DotArray:
        return DotArray(
            pe=self.pe,
            simd=self.simd,
            input_type=self.row_type,
            weight_type=self.input_type,
            sum_type=self.output_type,
            multiplier=self.multiplier,
            family=self.family,
            grain=self.grain,
        )

    @property
    def inputs(self) -> tuple[Port, ...]:
        each, lanes = self.blocks * self.groups * self.terms, self.pe * self.simd // self._banks
        return (
            Port(self.input_type, each * self.columns, lanes),
            Port(self.row_type, each * self.rows, self.simd),
        )

    @property
    def outputs(self) -> tuple[Port, ...]:
        elements = self.blocks * self.rows * self.groups * self.columns
        return (Port(self.output_type, elements, self.pe),)

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        lines = (self.columns, self.terms) if self.by_columns else (self.terms, self.columns)
        matrices = frames[0].reshape(-1, lines[0], self.groups, lines[1])
        matrices = matrices.transpose((0, 2, 3, 1) if self.by_columns else (0, 2, 1, 3))
        rows = frames[1].reshape(-1, self.rows, self.groups, self.terms).transpose(0, 2, 1, 3)
        # NumPy multiplies floats far faster, and below 2**53 they are exact.
        largest = self.terms * magnitude_of(self.input_type) * magnitude_of(self.row_type)
        kind = np.float64 if largest < 1 << 53 else np.int64
        sums = (rows.astype(kind) @ matrices.astype(kind)).astype(np.int64)
        return (sums.transpose(0, 2, 1, 3).reshape(len(frames[0]), -1),)

    def output_range(self, *ranges: Range) -> Range:
        line = (self.terms, 1) if self.by_columns else (1, self.columns)
        matrix, row = (
            ranges[0].per(self.groups * max(line)),
            ranges[1].per(self.groups * self.terms),
        )
        corners = [
            a.reshape(self.groups, *line) * b.reshape(self.groups, self.terms, 1)
            for a, b in product((matrix.low, matrix.high), (row.low, row.high))
        ]
        low, high = np.min(corners, axis=0).sum(axis=1), np.max(corners, axis=0).sum(axis=1)
        return Range.of(np.broadcast_to(low, (self.groups, self.columns)), high)

    def foldings(self) -> Iterator[HardwareOp]:
        multipliers = styles.multiplier_styles(self.input_type.bitwidth(), self.row_type.bitwidth())
        for pe, simd in product(divisors(self.columns), divisors(self.terms)):
            if (folded := replace(self, pe=pe, simd=simd))._banks <= _MOST_BANKS:
                memories = styles.buffer_styles(folded._slots, folded.inputs[0].bits)
                for multiplier, style in product(multipliers, memories):
                    yield replace(folded, multiplier=multiplier, ram_style=style)

    @property
    def cycles(self) -> int:
        return max(self._steps, self.inputs[0].beats)

    @property
    def _steps(self) -> int:
        return self.outputs[0].beats * self._parts

    @property
    def hls_waits(self) -> int:
        return self._steps + self.blocks * (self._held - 1) - self.cycles

    @property
    def hls_backlog(self) -> int:
        return self._parts

    def schedule(self) -> Schedule:
        per_block, parts = self._steps // self.blocks, self._parts
        needs = np.repeat(np.arange(self.blocks) * per_block, self._held)
        vectors = self.blocks * self.rows * self.groups
        reads = bursts(vectors, length=parts, stride=parts * self._passes)
        sources = Buffered(self._ring_depth, needs, needs + per_block - 1), Direct(reads)
        writes = every(self.outputs[0].beats, stride=parts, first=parts - 1)
        return Schedule(self._steps, self.latency, sources, (writes,))

    def stages(self, delays: Delays) -> list[Stage]:
        (line, row), family = self.inputs, self.family
        bank = ring_read(delays, family, self._slots, line.bits, self.ram_style, adds=True)
        reads = [bank._replace(loads=bank.loads * self._banks), Read(loads=row.bits)]
        if self._passes > 1:  # A multiplexer follows the row that is kept.
            kept = ring_read(delays, family, self._parts, row.bits, self._row_style)
            late = kept.data + delays.select(2, row.bits)
            reads.append(kept._replace(data=late, to_hold=late, launch=0))
        return self._array.stages(delays, reads, Read())

    def loops(self, delays: Delays) -> dict[str, float]:
        sums = accumulating(delays, self.stages(delays)[-1], Read())
        return sums | {"the ring of matrices": ring_control(delays, self._ring_depth)}

    def estimate(self, costs: CostModel) -> Resources:
        (line, row), (result,) = self.inputs, self.outputs
        words = self._held // self._banks
        if costs.of_hls:
            bank = hls_ram(costs, words, line.bits, self.ram_style)
        else:
            bank = costs.ram(self._slots, line.bits, self.ram_style)
        total = self._array.estimate(costs) + bank * self._banks
        total += Resources(ff=row.bits + result.bits)
        if self._passes > 1:
            total += costs.ram(self._parts, row.bits, self._row_style) + costs.select(2, row.bits)
        total += costs.logic("accumulator", result.bits if self._parts > 1 else 0)
        addresses = self._ring_depth.bit_length() + self._slots.bit_length() + words.bit_length()
        total += costs.logic("ring.count", addresses + self._banks) + Resources(ff=addresses)
        total += costs.modular_add(self._slots) * 1.5
        loops = self._parts, self._passes, self.groups, self.rows, self._line, self._banks
        return (
            total + costs.counters(*loops) + costs.pipeline(self._array.usual_stages + 2, flags=2)
        )

    def kernel(self) -> Kernel:
        parameters = {
            "BLOCKS": self.blocks,
            "ROWS": self.rows,
            "GROUPS": self.groups,
            "TERMS": self.terms,
            "COLUMNS": self.columns,
            "BY_COLUMNS": self.by_columns,
            "LANES": self.inputs[0].lanes,
            "ULTRA_RAM": int(self.ram_style == "ultra"),
            **self._array.parameters(),
        }
        types = {"MATRIX": self.input_type, "IN": self.row_type, "OUT": self.output_type}
        return Kernel("matrix_product", parameters, types)

    def rtl_kernel(self) -> Kernel:
        return adapted(
            self.kernel(),
            **self.cut_parameters(),
            START=self._array.start(self._parts),
            W_PLANES=self._array.takes_planes,
            DEPTH=self._ring_depth,
            SLOTS=self._slots,
            BLOCK_RAM=self.ram_style == "block",
            ROW_BLOCK=self._row_style == "block",
        )
