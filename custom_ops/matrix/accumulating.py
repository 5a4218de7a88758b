"""What `Depthwise` and `Reduce` share: a bank of accumulators, one for each channel."""

from collections.abc import Iterator
from dataclasses import dataclass

from finnlike.core.datatype import DataType
from finnlike.core.integers import divisors
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.stages import Read, delay_line
from finnlike.dataflow.hardware_op import Port, folding, require_divisor
from finnlike.dataflow.schedule import Direct, Schedule, bursts, every
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class Accumulating(Pipelined):
    """Turns a stream of (blocks, taps, channels) into (blocks, channels).

    A beat holds PE channels of one tap, or all channels of SIMD taps.
    """

    result_field = "output_type"

    blocks: int
    taps: int
    channels: int
    input_type: DataType
    output_type: DataType = DataType["INT64"]
    pe: int = folding(1, "PE")
    simd: int = folding(1, "SIMD")

    def __post_init__(self) -> None:
        require_divisor("PE", self.pe, divisors(self.channels))
        require_divisor("SIMD", self.simd, self._simd_choices(self.pe))

    def _simd_choices(self, pe: int) -> tuple[int, ...]:
        return divisors(self.taps) if pe == self.channels else (1,)

    def _parallelisms(self) -> Iterator[tuple[int, int]]:
        for pe in divisors(self.channels):
            for simd in self._simd_choices(pe):
                yield pe, simd

    @property
    def inputs(self) -> tuple[Port, ...]:
        elements = self.blocks * self.taps * self.channels
        return (Port(self.input_type, elements, self.pe * self.simd),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.output_type, self.blocks * self.channels, self.pe),)

    def schedule(self) -> Schedule:
        steps = self.inputs[0].beats
        per_block, bank = steps // self.blocks, self.channels // self.pe
        writes = bursts(self.blocks, length=bank, stride=per_block, first=per_block - bank)
        return Schedule(steps, self.latency, (Direct(every(steps)),), (writes,))

    def _bank_style(self, bits: int) -> str:
        return styles.cheaper_ram(self.channels // self.pe, self.pe * bits)

    def _bank(self, delays: Delays, bits: int) -> Read:
        """The delays of the bank, in which sums of so many bits wait for their channel's turn."""
        waiting = self.channels // self.pe - 1 if self.taps > self.simd else 0
        return delay_line(delays, self.family, waiting, self.pe * bits, self._bank_style(bits))

    def _bank_cost(self, bits: int, costs: CostModel, luts_per_bit: float = 1) -> Resources:
        """The accumulators, and the counters that say whose turn it is."""
        bank, rounds, width = self.channels // self.pe, self.taps // self.simd, self.pe * bits
        if rounds == 1:
            return Resources(ff=width)
        earlier = costs.bank(bank, self.pe, bits, self._bank_style(bits))
        update = costs.logic("accumulator", luts_per_bit * width) + Resources(ff=width)
        return earlier + update + costs.counters(bank, rounds)

    def _shape_parameters(self) -> dict[str, int]:
        return {
            "BLOCKS": self.blocks,
            "TAPS": self.taps,
            "CHANNELS": self.channels,
            "PE": self.pe,
            "SIMD": self.simd,
        }
