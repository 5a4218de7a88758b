"""A matrix product without its weights: the ring of inputs, the dot products, the accumulators."""

from dataclasses import dataclass

from finnlike.core.integers import IntArray
from finnlike.custom_ops.matrix.dot_array import DotArray
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.hls_costs import unbound_ram
from finnlike.custom_ops.shared.stages import Read, Stage, ring_read
from finnlike.dataflow.schedule import Buffered, Direct, Schedule, bursts, every
from finnlike.dataflow.series import Series
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True)
class MatrixEngine:
    """The counterpart of `fl_matrix_engine`, which takes one word of weights in each step.

    Unless PE covers all columns, vectors wait in a ring of `depth` beats and are read once for
    every PE columns.
    """

    array: DotArray
    inputs: int
    columns: int
    depth: int = 0  # 0 until sized: two vectors
    weight_style: str = "distributed"  # of the memory that the weights come straight from

    @property
    def beats(self) -> int:
        """The beats of one input vector."""
        return self.inputs // self.array.simd

    @property
    def passes(self) -> int:
        """How often each input vector is read."""
        return self.columns // self.array.pe

    @property
    def _retimed(self) -> bool:
        return self.array.family.slow_blocks and "block" in (self.weight_style, self._ring_style)

    @property
    def _beat_bits(self) -> int:
        return self.array.simd * self.array.input_type.bitwidth()

    @property
    def _ring_depth(self) -> int:
        return 0 if self.passes == 1 else self.depth or 2 * self.beats

    @property
    def _ring_style(self) -> str:
        return styles.cheaper_ram(self._ring_depth, self._beat_bits)

    @property
    def _slots(self) -> int:
        depth = self._ring_depth
        return styles.slots(depth, self._beat_bits, self._ring_style) if depth else 0

    def stages(self, delays: Delays, weights: Read) -> list[Stage]:
        inputs = Read(delays.wire, self._beat_bits)
        if self._ring_depth:
            ring = self._slots, self._beat_bits, self._ring_style
            inputs = ring_read(delays, self.array.family, *ring)
        reads = inputs, weights.from_a_counter(delays)
        return self.array.stages(delays, reads, Read(), slow=self._retimed)

    def schedule(self, vectors: int, latency: int) -> Schedule:
        beats, per_vector = self.beats, self.beats * self.passes
        first_pass = bursts(vectors, length=beats, stride=per_vector)
        last_steps = Series.swept([vectors, beats], [per_vector, 0], per_vector - 1)
        source = (
            Buffered(self._ring_depth, first_pass, last_steps)
            if self._ring_depth
            else Direct(first_pass)
        )
        writes = every(vectors * self.passes, stride=beats, first=beats - 1)
        return Schedule(vectors * per_vector, latency, (source,), (writes,))

    def estimate(self, costs: CostModel) -> Resources:
        array, beat_bits = self.array, self._beat_bits
        sum_bits = array.pe * array.sum_type.bitwidth()
        total = array.estimate(costs) + Resources(ff=sum_bits)
        total += costs.logic("accumulator", sum_bits if self.beats > 1 else 0)
        total += costs.counters(self.beats, self.passes)
        total += costs.pipeline(array.usual_stages + 2 + self._retimed, flags=2)
        if self._retimed:
            total += Resources(ff=beat_bits + array.pe * array.simd * array.weight_type.bitwidth())
        if not self._ring_depth:
            return total + Resources(ff=0 if array.multiplier == "dsp" else beat_bits)
        if costs.of_hls:
            return total + unbound_ram(costs, self.beats, beat_bits)
        return total + costs.ring(
            self._ring_depth, beat_bits, self._ring_style, words=self._slots, run=self.beats
        )

    def words(self, weights: IntArray) -> IntArray:
        """(groups, inputs, columns) as (steps, PE, SIMD), in the order in which steps take them."""
        pe, simd = self.array.pe, self.array.simd
        tiles = weights.reshape(len(weights), self.beats, simd, self.passes, pe)
        return tiles.transpose(0, 3, 1, 4, 2).reshape(-1, pe, simd)

    def parameters(self) -> dict[str, int]:
        """The template parameters of both back ends, without VECTORS and the types IN and OUT."""
        return {
            "INPUTS": self.inputs,
            "COLUMNS": self.columns,
            **self.array.parameters(),
            "DEPTH": self._ring_depth,
        }

    def rtl_parameters(self) -> dict[str, int]:
        """The further parameters that only the RTL takes."""
        return {
            "START": self.array.start(self.beats),
            "SLOTS": self._slots,
            "RING_BLOCK": self._ring_style == "block",
        }
