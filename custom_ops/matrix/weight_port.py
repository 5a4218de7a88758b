"""The port through which a layer's weights stream in from external memory."""

import math
from dataclasses import dataclass

from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.dataflow.hardware_op import Memory
from finnlike.dataflow.hosted_memory import StreamedMemory, power_of_two
from finnlike.devices.resources import Resources


@dataclass(frozen=True)
class WeightPort:
    word_bits: int
    tile: int  # the steps that use each word

    @property
    def bits(self) -> int:
        """The narrowest port that brings a word in the time for which one lasts."""
        return max(8, power_of_two(math.ceil(self.word_bits / self.tile)))

    @property
    def beats(self) -> int:
        """The beats of the port that bring one word."""
        return math.ceil(self.word_bits / self.bits)

    def estimate(self, costs: CostModel) -> Resources:
        """The logic that gathers a word, and the bits a cycle that the running layer draws."""
        total = Resources(bandwidth=self.beats * self.bits / self.tile)
        if self.beats == 1:
            return total
        return total + Resources(ff=self.word_bits) + costs.counters(self.beats)

    def memory(self, words: Memory, *, rounds: int, depth: int) -> StreamedMemory:
        return StreamedMemory(
            words.values, words.datatype, port_bits=self.bits, rounds=rounds, depth=depth
        )
