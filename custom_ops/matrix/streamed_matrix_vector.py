"""Matrix-vector products whose weights stream in from external memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finnlike.core.integers import divisors
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.weight_port import WeightPort
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.hls_costs import USUAL_DEPTH, hls_costs_of, hls_ram, unbound_ram
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import (
    Read,
    Stage,
    accumulating,
    delay_line,
    ring_control,
    ring_read,
)
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, folding, require_divisor
from finnlike.dataflow.hosted_memory import StreamedMemory
from finnlike.dataflow.loop_nest import sweep
from finnlike.dataflow.schedule import Buffered, Schedule, bursts
from finnlike.dataflow.series import Series
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamedMatrixVector(MatrixVector):
    """Fetches the weights once for every `tile` vectors of each group.

    The vectors of a tile wait in a ring of `depth` beats, in memory of `ram_style`. Each SIMD rows
    of the weights then meet all of them, PE columns a step, and add to a bank of sums. The results
    leave in order while the last rows are at work.
    """

    has_ring = True

    mem_mode: str = folding("external", "mem_mode")
    tile: int = folding(1, "tile")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_divisor("tile", self.tile, divisors(self.vectors // len(self.weights)))

    @property
    def _parts(self) -> int:
        """Beats of one vector."""
        return int(self.weights.shape[1]) // self.simd

    @property
    def _passes(self) -> int:
        return int(self.weights.shape[2]) // self.pe

    @property
    def _tile_vectors(self) -> int:
        """Vectors of all groups in a tile."""
        return self.tile * len(self.weights)

    @property
    def _run(self) -> int:
        """Words of weights that hold the same rows."""
        return len(self.weights) * self._passes

    @property
    def _port(self) -> WeightPort:
        return WeightPort(self.pe * self.simd * self.weight_type.bitwidth(), self.tile)

    @property
    def _ring_depth(self) -> int:
        return self.depth or 2 * self._tile_vectors * self._parts

    @property
    def _slots(self) -> int:
        return styles.slots(self._ring_depth, self.inputs[0].bits, self.ram_style)

    @property
    def _weights_style(self) -> str:
        return styles.cheaper_ram(2 * self._run, self._port.word_bits)

    @property
    def _bank(self) -> int:
        return self._tile_vectors * self._passes if self._parts > 1 else 1

    @property
    def _bank_style(self) -> str:
        return styles.cheaper_ram(self._bank, self.outputs[0].bits)

    def foldings(self) -> Iterator[HardwareOp]:
        """Only itself: `hosted.foldings_of` lists the others, as they depend on the board."""
        yield self

    def burst_fifo(self) -> Fifo:
        """A FIFO about deep enough to let a tile's results leave at an even pace."""
        (port,), beats = self.outputs, self._tile_vectors * self._passes
        depth = max(2, beats - beats // self._parts)
        return Fifo(datatype=port.datatype, elements=port.elements, lanes=port.lanes, depth=depth)

    @property
    def hls_waits(self) -> int:
        return self.vectors // self._tile_vectors * (self._tile_vectors - 1) * (self._parts - 1)

    @property
    def hls_backlog(self) -> int:
        return self._tile_vectors * self._parts

    def schedule(self) -> Schedule:
        tiles, sums = self.vectors // self._tile_vectors, self._tile_vectors * self._passes
        per_tile = self._parts * sums
        first_use = sweep((self._tile_vectors, self._parts), (self._passes, sums))
        # Beats arrive in order, so a step also waits for all that come before its own.
        needs = Series.swept([tiles], [per_tile], np.minimum.accumulate(first_use[::-1])[::-1])
        ends = Series.swept([tiles, len(first_use)], [per_tile, 0], per_tile - 1)
        source = Buffered(self._ring_depth, needs, ends)
        writes = bursts(tiles, length=sums, stride=per_tile, first=per_tile - sums)
        return Schedule(self.cycles, self.latency, (source,), (writes,))

    def _sums(self, delays: Delays) -> Read:
        return delay_line(
            delays, self.family, self._bank - 1, self.outputs[0].bits, self._bank_style
        )

    def stages(self, delays: Delays) -> list[Stage]:
        vectors = self._slots, self.inputs[0].bits, self.ram_style
        weights = 2 * self._run, self._port.word_bits, self._weights_style
        reads = (ring_read(delays, self.family, *shape, adds=True) for shape in (vectors, weights))
        return self.engine.array.stages(delays, reads, self._sums(delays))

    def loops(self, delays: Delays) -> dict[str, float]:
        sums = accumulating(delays, self.stages(delays)[-1], self._sums(delays))
        return sums | {"the ring of vectors": ring_control(delays, self._ring_depth)}

    def estimate(self, costs: CostModel) -> Resources:
        beats, sum_bits = self._tile_vectors * self._parts, self.outputs[0].bits
        total = self.engine.array.estimate(costs) + self._port.estimate(costs)
        if costs.of_hls:
            total += self._hls_memories(costs)
        else:
            total += costs.ring(
                self._ring_depth, self.inputs[0].bits, self.ram_style, words=self._slots, run=beats
            )
            words, style = 2 * self._run, self._weights_style
            total += costs.ring(words, self._port.word_bits, style, words=words, run=self._run)
        total += costs.delay_line(self._bank - 1, sum_bits, self._bank_style)
        adders = (sum_bits if self._parts > 1 else 0) + beats.bit_length()
        total += costs.logic("streamed.adders", adders)
        total += Resources(ff=sum_bits + beats.bit_length())
        total += costs.counters(self._passes, self._run, self._tile_vectors, self._parts)
        return total + costs.pipeline(self.engine.array.usual_stages + 2, flags=2)

    def _hls_memories(self, costs: CostModel) -> Resources:
        """The cost of the C++'s buffers: a tile, the rows of weights at work, and the next."""
        total = hls_ram(
            costs, self._tile_vectors * self._parts, self.inputs[0].bits, self.ram_style
        )
        bits = self._port.beats * self._port.bits
        ahead = hls_costs_of(costs.family).stream(max(2 * self._run, USUAL_DEPTH), bits)
        return total + unbound_ram(costs, self._run, bits) + ahead

    def _streamed(self, words: Memory) -> StreamedMemory:
        return self._port.memory(
            words, rounds=self.vectors // self._tile_vectors, depth=2 * self._run
        )

    def kernel(self) -> Kernel:
        """The kernel, with words of (PE, SIMD) weights in the order (rows, group, pass)."""
        groups, inputs, columns = self.weights.shape
        blocks = self.weights.reshape(groups, self._parts, self.simd, self._passes, self.pe)
        words = blocks.transpose(1, 0, 3, 4, 2).reshape(-1, self.pe, self.simd)
        parameters = {
            "VECTORS": self.vectors,
            "GROUPS": groups,
            "TILE": self.tile,
            "INPUTS": inputs,
            "COLUMNS": columns,
            "ULTRA_RAM": int(self.ram_style == "ultra"),
            **self.engine.array.parameters(),
        }
        return Kernel(
            "streamed_matrix_vector",
            parameters,
            {"IN": self.input_type, "OUT": self.output_type},
            {"WEIGHTS": self._streamed(Memory(words, self.weight_type))},
        )

    def rtl_kernel(self) -> Kernel:
        kernel = self.kernel()
        weights = self._streamed(self.engine.array.rtl_weights(kernel.memories["WEIGHTS"]))
        return adapted(
            kernel,
            {"WEIGHTS": weights},
            **self.cut_parameters(),
            START=self.engine.array.start(self._parts),
            DEPTH=self._ring_depth,
            SLOTS=self._slots,
            BLOCK_RAM=self.ram_style == "block",
            PORT_BITS=self._port.bits,
            AHEAD_BLOCK=self._weights_style == "block",
            BANK_BLOCK=self._bank_style == "block",
        )
