"""Constants for each channel, repeated so that NumPy's inner loops are long."""

import math

import numpy as np

from finnlike.core.integers import IntArray

# NumPy pays for each row, and copies operands whose rows are shorter than its buffer.
_ROW_ELEMENTS = 8192


def in_long_rows(values: IntArray, channels: int) -> IntArray:
    """The values as a matrix whose rows each span the channels a power of two times."""
    wanted = 1 << ((_ROW_ELEMENTS - 1) // channels).bit_length()
    return values.reshape(-1, channels * math.gcd(values.size // channels, wanted))


class Repeated:
    """Constants whose last axis is the channel, repeated on demand to the length of a row."""

    def __init__(self, constants: IntArray) -> None:
        self._longest = constants

    def along(self, rows: IntArray) -> IntArray:
        constants, length = self._longest, rows.shape[-1]
        if constants.shape[-1] < length:
            constants = self._longest = np.tile(constants, -(-length // constants.shape[-1]))
        return constants[..., :length]
