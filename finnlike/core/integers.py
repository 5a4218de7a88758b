"""Exact integer arithmetic that several stages share."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finnlike.core.datatype import DataType

IntArray = NDArray[np.integer[Any]]

# The widest signed value anywhere in a design, so that every engine can compute in 64 bits.
MAX_BITS = 62
# Bounds with a longer period are merged, so that a large frame does not get a pair per element.
LONGEST_PERIOD = 1 << 22


@dataclass(frozen=True, eq=False)
class Range:
    """Inclusive bounds of a stream's values. Element i has bounds number i modulo their count."""

    low: NDArray[np.int64]
    high: NDArray[np.int64]

    @staticmethod
    def of(low: ArrayLike, high: ArrayLike) -> "Range":
        lows, highs = np.broadcast_arrays(np.asarray(low, np.int64), np.asarray(high, np.int64))
        return Range(lows.ravel(), highs.ravel())

    @staticmethod
    def of_type(datatype: DataType) -> "Range":
        return Range.of(datatype.min(), datatype.max())

    @property
    def least(self) -> int:
        return int(self.low.min())

    @property
    def most(self) -> int:
        return int(self.high.max())

    @property
    def magnitude(self) -> int:
        return max(-self.least, self.most)

    @property
    def datatype(self) -> DataType:
        return DataType.for_range(self.least, self.most)

    def per(self, channels: int) -> "Range":
        """The bounds of the elements whose position is c modulo `channels`, for each c."""
        common = math.gcd(channels, self.low.size)
        low = self.low.reshape(-1, common).min(axis=0)
        high = self.high.reshape(-1, common).max(axis=0)
        return Range(np.tile(low, channels // common), np.tile(high, channels // common))

    def including(self, value: int) -> "Range":
        return Range(np.minimum(self.low, value), np.maximum(self.high, value))

    def times(self, factors: IntArray) -> "Range":
        """The bounds of each channel after multiplying by its factor."""
        own = self.per(factors.size)
        ends = own.low * factors.ravel(), own.high * factors.ravel()
        return Range(np.minimum(*ends), np.maximum(*ends))


@cache
def divisors(number: int) -> tuple[int, ...]:
    """The divisors of the number, in rising order."""
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return tuple(sorted({*small, *(number // d for d in small)}))


def type_of(values: IntArray) -> DataType:
    """The narrowest type that holds all of these."""
    return DataType.for_range(int(values.min()), int(values.max()))


def magnitude_of(datatype: DataType) -> int:
    return int(max(-datatype.min(), datatype.max()))


@cache
def container(datatype: DataType) -> np.dtype[Any]:
    """The NumPy type that holds a stream's values in software."""
    return np.dtype(datatype.to_numpy_dt() if datatype.bitwidth() <= 32 else np.int64)


def rounding_offset(mode: str, shift: int, *, negative: Any, odd: Any) -> Any:
    """What to add to a value so that dropping its `shift` low bits rounds as `mode` says.

    `negative` is the value's sign bit and `odd` its lowest kept bit, as 0 or 1.
    """
    if shift == 0:
        return 0
    half, almost_one = 1 << (shift - 1), (1 << shift) - 1
    match mode:
        case "FLOOR":
            return 0
        case "CEIL":
            return almost_one
        case "UP":
            return almost_one * (1 - negative)
        case "DOWN":
            return almost_one * negative
        case "HALF_UP":
            return half - negative
        case "HALF_DOWN":
            return half - 1 + negative
        case "HALF_EVEN":
            return half - 1 + odd
    raise ValueError(f"unknown rounding mode {mode!r}")
