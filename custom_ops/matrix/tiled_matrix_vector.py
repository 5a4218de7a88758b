"""Products with a large matrix from external memory, of which the chip holds one word at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finnlike.core.integers import divisors
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.weight_port import WeightPort
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.hls_costs import USUAL_DEPTH, hls_costs_of, hls_ram
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import (
    Read,
    Register,
    Stage,
    accumulating,
    ring_control,
    ring_read,
)
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, Port, folding
from finnlike.dataflow.hosted_memory import StreamedMemory
from finnlike.dataflow.schedule import Buffered, Schedule
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources
from finnlike.errors import InputError

# A sum is back in its memory so many steps after it was read.
LEAST_TILE = 3
# Results get just enough lanes to leave in one step for every so many steps that multiply.
STEPS_PER_RESULT = 8
# Words of weights on the chip: the one at work, and the next.
_WORDS_HELD = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class TiledMatrixVector(MatrixVector):
    """Fetches the weights once for every `tile` vectors. The last tile may be a short one.

    The vectors of a tile wait in a ring of `depth` beats, in memory of `ram_style`. Each word of
    weights meets all of them in turn, and adds to sums in memory of `sums_style`. Then the
    multipliers rest while the results leave, in order and in few lanes. So, unlike in a
    `StreamedMatrixVector`, neither rows of weights nor a burst of wide results need a buffer.
    """

    has_ring = True

    mem_mode: str = folding("external", "mem_mode")
    tile: int = folding(LEAST_TILE, "tile")
    sums_style: str = folding("distributed", "sums_style")

    def __post_init__(self) -> None:
        super().__post_init__()
        styles.require_style(self.sums_style)
        if len(self.weights) > 1:
            raise InputError("a grouped layer has no sums_style")
        if not LEAST_TILE <= self.tile <= self.vectors:
            raise InputError(f"tile must be from {LEAST_TILE} to {self.vectors}, not {self.tile}")

    @property
    def _tiles(self) -> int:
        return math.ceil(self.vectors / self.tile)

    @property
    def _result_lanes(self) -> int:
        parts = self.weights.shape[1] // self.simd
        quick = (
            lanes for lanes in divisors(self.pe) if self.pe * STEPS_PER_RESULT <= parts * lanes
        )
        return next(quick, self.pe)

    @property
    def _port(self) -> WeightPort:
        return WeightPort(self.pe * self.simd * self.weight_type.bitwidth(), self.tile)

    @property
    def _ring_depth(self) -> int:
        return self.depth or 2 * self.tile * self.engine.beats

    @property
    def _slots(self) -> int:
        return styles.slots(self._ring_depth, self.inputs[0].bits, self.ram_style)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.output_type, self.vectors * self.weights.shape[2], self._result_lanes),)

    def foldings(self) -> Iterator[HardwareOp]:
        """Only itself: `hosted.foldings_of` lists the others, as they depend on the board."""
        yield self

    @property
    def cycles(self) -> int:
        return self._tiles * self.tile * self._words + self.outputs[0].beats

    @property
    def hls_waits(self) -> int:
        return (self.vectors - self._tiles) * (self.engine.beats - 1)

    @property
    def hls_backlog(self) -> int:
        return self.tile * self.engine.beats

    def schedule(self) -> Schedule:
        parts, results = self.engine.beats, self.outputs[0].beats // self.vectors
        tile, place = np.divmod(np.arange(self.vectors)[:, None], self.tile)
        start = tile * self.tile * (self._words + results)
        first_use = (start + place + np.arange(parts) * self.tile).ravel()
        # Beats arrive in order, so a step also waits for all that come before its own.
        needs = np.minimum.accumulate(first_use[::-1])[::-1].copy()
        writes = start + self.tile * self._words + place * results + np.arange(results)
        source = Buffered(self._ring_depth, needs, np.repeat(writes[:, -1], parts))
        return Schedule(self.cycles, self.latency, (source,), (writes.ravel(),))

    def _sums(self, delays: Delays) -> Read:
        shape = self.tile * self.engine.passes, self.pe * self.output_type.bitwidth()
        return Read.of(delays, self.family, *shape, self.sums_style, written=True)

    def stages(self, delays: Delays) -> list[Stage]:
        vectors = self._slots, self.inputs[0].bits, self.ram_style
        reads = ring_read(delays, self.family, *vectors, adds=True), Read(0, self._port.word_bits)
        *first, reading_sums, last = self.engine.array.stages(delays, reads, self._sums(delays))
        # The last stage of the dot products needs its register, as the sums are read beside it.
        return [*first, reading_sums._replace(cut=Register.ALWAYS), last]

    def loops(self, delays: Delays) -> dict[str, float]:
        sums = accumulating(delays, self.stages(delays)[-1], self._sums(delays))
        return sums | {"the ring of vectors": ring_control(delays, self._ring_depth)}

    def estimate(self, costs: CostModel) -> Resources:
        engine, port, (result,) = self.engine, self._port, self.outputs
        beats, sums = self.tile * engine.beats, self.tile * engine.passes
        beat_bits, sum_bits = self.inputs[0].bits, self.pe * self.output_type.bitwidth()
        slices = self.pe // result.lanes
        total = engine.array.estimate(costs) + port.estimate(costs)
        if costs.of_hls:
            total += hls_ram(costs, beats, beat_bits, self.ram_style)
            total += hls_ram(costs, sums, sum_bits, self.sums_style)
            total += hls_costs_of(costs.family).stream(USUAL_DEPTH, port.word_bits)
            total += Resources(ff=port.word_bits)
        else:
            ring = self._ring_depth, beat_bits, self.ram_style
            total += costs.ring(*ring, words=self._slots, run=beats)
            total += costs.ring(_WORDS_HELD, port.word_bits, "distributed", words=_WORDS_HELD)
            total += costs.ram(sums, sum_bits, self.sums_style)
        addresses = beats.bit_length() + sums.bit_length()
        total += costs.logic("streamed.adders", sum_bits + 2 * addresses)
        total += costs.select(slices, result.bits)
        total += Resources(ff=sum_bits + result.bits + addresses)
        total += costs.counters(self._tiles, engine.passes, engine.beats, self.tile, slices)
        carried = 3 + sums.bit_length() + (slices - 1).bit_length()
        return total + costs.pipeline(engine.array.usual_stages + 2, flags=carried)

    def _streamed(self, words: Memory) -> StreamedMemory:
        return self._port.memory(words, rounds=self._tiles, depth=_WORDS_HELD)

    def kernel(self) -> Kernel:
        """The kernel, with words of (PE, SIMD) weights ordered by (pass, part of the rows)."""
        _, inputs, columns = self.weights.shape
        parameters = {
            "VECTORS": self.vectors,
            "TILE": self.tile,
            "INPUTS": inputs,
            "COLUMNS": columns,
            "OUT_LANES": self._result_lanes,
            "ULTRA_RAM": int(self.ram_style == "ultra"),
            "SUMS_ULTRA": int(self.sums_style == "ultra"),
            **self.engine.array.parameters(),
        }
        words = Memory(self.engine.words(self.weights), self.weight_type)
        types = {"IN": self.input_type, "OUT": self.output_type}
        return Kernel("tiled_matrix_vector", parameters, types, {"WEIGHTS": self._streamed(words)})

    def rtl_kernel(self) -> Kernel:
        kernel, array = self.kernel(), self.engine.array
        return adapted(
            kernel,
            {"WEIGHTS": self._streamed(array.rtl_weights(kernel.memories["WEIGHTS"]))},
            **self.cut_parameters(),
            START=array.start(self.engine.beats),
            DEPTH=self._ring_depth,
            SLOTS=self._slots,
            BLOCK_RAM=self.ram_style == "block",
            SUMS_BLOCK=self.sums_style == "block",
            PORT_BITS=self._port.bits,
        )
