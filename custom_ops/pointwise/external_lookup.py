"""Embeddings whose table stays in external memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.stages import Read, Stage, register
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, folding
from finnlike.dataflow.hosted_memory import AddressedMemory, power_of_two
from finnlike.dataflow.schedule import Direct, Schedule, every
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources
from finnlike.errors import InputError

# The cycles from an index to its row. A memory that takes three fewer, or less, causes no stall.
_LATENCY = 48
# What AXI4 allows: beats of a burst, bits of a beat, and bytes of a page that no burst may leave.
_MOST_BEATS, _MOST_BITS, _PAGE = 256, 1024, 4096


def _port_bits(op: Lookup, simd: int) -> int:
    return max(32, power_of_two(simd * op.output_type.bitwidth()))


def is_one_burst(op: Lookup, simd: int) -> bool:
    """Whether a row can come in one burst, SIMD values a beat."""
    beats, bits = power_of_two(op.table.shape[2] // simd), _port_bits(op, simd)
    return beats <= _MOST_BEATS and bits <= _MOST_BITS and beats * bits <= 8 * _PAGE


@dataclass(frozen=True, eq=False, kw_only=True)
class ExternalLookup(Lookup):
    """Reads each row as one burst, and counts the indices that are outside the table."""

    has_registers = True

    mem_mode: str = folding("external", "mem_mode")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._channels > 1 or self.pe > 1 or not is_one_burst(self, self.simd):
            raise InputError(
                "an external table takes one channel and PE 1, and a SIMD with which a row is at "
                f"most {_MOST_BEATS} beats of {_MOST_BITS} bits and {_PAGE} bytes in all"
            )

    @property
    def latency(self) -> int:
        return _LATENCY

    @property
    def _parts(self) -> int:
        return self._width // self.simd

    def foldings(self) -> Iterator[HardwareOp]:
        """Only itself: `hosted.foldings_of` lists the others, as they depend on the board."""
        yield self

    def schedule(self) -> Schedule:
        reads = every(self.elements, stride=self._parts)
        return Schedule(self.cycles, _LATENCY, (Direct(reads),), (every(self.cycles),))

    def stages(self, delays: Delays) -> list[Stage]:
        """The three stages that have logic. The rest of the latency is spent in the memory."""
        read = Read.of(
            delays, self.family, _LATENCY + self._parts, self.outputs[0].bits, "distributed"
        )
        return [
            register("the address of a row", delays.compare(self._rows.bit_length()), 64),
            register("the address of a row", delays.compare(64), 64),
            register("the rows that have come", read.address, read.loads),
        ]

    def estimate(self, costs: CostModel) -> Resources:
        depth, row_bits = _LATENCY + self._parts, self._rows.bit_length()
        total = costs.ring(depth, self.outputs[0].bits, "distributed", words=depth)
        total += costs.logic("external_lookup.address", 64 + 2 * row_bits)
        total += Resources(ff=64 + row_bits, bandwidth=_port_bits(self, self.simd))
        return total + costs.pipeline(_LATENCY + 1) + costs.counters(self._parts, 1 << 32)

    def kernel(self) -> Kernel:
        """The kernel. TABLE is addressed by (row, part), with a power of two of parts."""
        stride, port_bits = power_of_two(self._parts), _port_bits(self, self.simd)
        rows = self.table.reshape(self._rows, self._parts, self.simd)
        words = np.pad(rows, ((0, 0), (0, stride - self._parts), (0, 0))).reshape(-1, self.simd)
        return Kernel(
            "external_lookup",
            {
                "BEATS": self.elements,
                "SIMD": self.simd,
                "ROWS": self._rows,
                "PARTS": self._parts,
                "STRIDE": stride,
                "PORT_BITS": port_bits,
            },
            {"IN": self.input_type, "OUT": self.output_type},
            {"TABLE": AddressedMemory(words, self.output_type, port_bits=port_bits)},
        )

    def rtl_kernel(self) -> Kernel:
        return self.kernel()
