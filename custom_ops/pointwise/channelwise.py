"""What operators share that map each element to one, with constants that repeat by channel."""

import math
from dataclasses import dataclass

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, divisors
from finnlike.dataflow.hardware_op import Port, folding, require_divisor
from finnlike.dataflow.turns import TakesTurns


@dataclass(frozen=True, eq=False, kw_only=True)
class Channelwise(TakesTurns):
    """An operator that takes PE elements a beat, each with the constants of its channel.

    Element i of a frame belongs to channel i modulo the number of channels in a turn.
    """

    result_field = "output_type"

    elements: int
    input_type: DataType
    output_type: DataType = DataType["INT64"]
    pe: int = folding(1, "PE")

    def __post_init__(self) -> None:
        require_divisor("PE", self.pe, self._lane_choices)

    @property
    def _channels(self) -> int:
        raise NotImplementedError

    @property
    def _lane_choices(self) -> tuple[int, ...]:
        channels = self._channels // self.turns
        return tuple(n for n in divisors(self.elements) if channels % n == 0 or n % channels == 0)

    @property
    def _words(self) -> int:
        """Beats until the constants repeat."""
        return self.turns * math.lcm(self._channels // self.turns, self.pe) // self.pe

    def _by_beat(self, constants: IntArray) -> IntArray:
        """Constants of shape (channels, ...) as (words, PE, ...), in the order of the beats."""
        sets = np.arange(self._channels).reshape(self.turns, -1)
        channel = sets[:, np.arange(self._words // self.turns * self.pe) % sets.shape[1]]
        words: IntArray = constants[channel.reshape(-1, self.pe)]
        return words

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.input_type, self.elements, self.pe),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.output_type, self.elements, self.pe),)
