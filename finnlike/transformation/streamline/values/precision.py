"""How many bits fixed point gets, where the fabric has to stand in for real numbers.

Integer bits come from a value's proven range. Below them it starts with as many bits as float32
has. `proof.py` then bounds the absolute error at every result, and where that is more than the
result can bear, the nodes that lead there get the fraction bits that are missing.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from finnlike.transformation.streamline.values.expression import Reals

# The relative error of two float32 roundings. A constant that is this close counts as exact.
NOISE = 2.0**-23
# Bits that carry all that float32 can tell apart in a value, with room to spare.
LEAST_BITS = 30
# With more, a value times 8-bit weights, summed, would not fit the widest integer of a design.
MOST_BITS = 44
# Bits of an integer that float64 holds with some to spare.
FLOAT64_BITS = 49

REMEDY = "add a quantizer after each activation, as `finnlike quantize` does"


@dataclass(frozen=True)
class KeptBits:
    """The bits that one node's hardware keeps where it rounds."""

    value: int = LEAST_BITS

    def for_spread(self, ratio: float) -> "KeptBits":
        """Enough bits that the smaller of two values in this ratio has float32's digits."""
        wanted = 26 + math.ceil(math.log2(min(max(ratio, 1), 2.0**MOST_BITS)))
        return KeptBits(min(max(self.value, wanted), MOST_BITS))

    @property
    def term(self) -> int:
        """The bits of one term of a sum, or of one part of a join."""
        return min(self.value + 6, MOST_BITS + 2)

    @property
    def exact(self) -> int:
        """The bits allowed where scaling by whole numbers avoids any rounding."""
        return min(self.value + 14, 56)

    @property
    def negligible(self) -> float:
        """The share of a value's range that its last bit stands for."""
        return 2.0**-self.value

    @property
    def fraction(self) -> int:
        """The bits behind the point of a quotient that is at most one."""
        return self.value - 6


@dataclass(frozen=True)
class Precision:
    """The widths of all nodes. Only those with more than the least are listed."""

    bits: Mapping[str, int] = field(default_factory=dict)

    def of(self, node: str) -> KeptBits:
        return KeptBits(self.bits.get(node, LEAST_BITS))

    def widened(self, wishes: Iterable[tuple[Iterable[str], int]]) -> "Precision":
        """A precision with more bits, up to `MOST_BITS`, for each pair of nodes and bits."""
        bits = dict(self.bits)
        for nodes, more in wishes:
            for node in nodes:
                wanted = min(self.of(node).value + more, MOST_BITS)
                bits[node] = max(bits.get(node, 0), wanted)
        return Precision(bits)


def beyond_noise(approximation: Reals, true: Reals, size: Reals | None = None) -> Reals:
    """The error of a constant; none if float32 would make it too, on a number of this size."""
    error = np.abs(approximation - true)
    return np.where(error <= NOISE * np.abs(true if size is None else size), 0.0, error)


def is_dyadic(values: Reals) -> bool:
    """Whether all are short binary fractions, with which float32 may well be exact."""
    return not (np.ldexp(np.frexp(values)[0], 12) % 1).any()
