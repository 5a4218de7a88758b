"""The scales and zero points of an activation."""

from dataclasses import dataclass, replace

import numpy as np

from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.measuring.distribution import Reals
from finnlike.quantization.structure.channels import Numbers

# Far above float32's subnormals, also as a product of two scales.
LEAST_SCALE = 2.0**-60
_RATIO_BITS = 4
_MOST_ZERO_POINTS = 257


@dataclass(frozen=True, eq=False)
class Encoding:
    """How integers stand for an activation: a value is (integer - zero_point) * scale.

    Scale and zero point each have one entry, or one for each channel.
    """

    scale: Reals
    zero_point: Reals
    bits: int
    signed: bool = False
    lossless: bool = False

    def over(self, numbers: Numbers) -> tuple[Array, Array]:
        """The scale and the zero point for a tensor with these channels; scalars where they can."""
        scale, zero_point = (
            np.asarray(each[numbers] if np.ptp(each) else each[0], np.float32)
            for each in (self.scale, self.zero_point)
        )
        return scale, zero_point

    def rounded(self, values: Array, numbers: Numbers) -> Array:
        scale, zero_point = self.over(numbers)
        least = -(2 ** (self.bits - 1)) if self.signed else 0
        with np.errstate(over="ignore"):
            levels = np.clip(np.rint(values / scale + zero_point), least, least + 2**self.bits - 1)
        return np.asarray((levels - zero_point) * scale)


def covering(reach: Reals, bits: int, *, one_zero_point: bool = False) -> Encoding:
    """The encoding for values that reach this far below and above zero, as (side, channel).

    Zero is always a level, since padding and ReLU make it exactly.
    """
    top, span = 2**bits - 1, reach.sum(axis=0)
    if span.min() / top < LEAST_SCALE:
        return Encoding(np.ones(1), np.zeros(1), bits)
    scale = _stored(span / top)
    zero_point = np.rint(reach[0] / scale)
    if not (one_zero_point and np.ptp(zero_point)):
        return Encoding(scale, zero_point, bits)
    tried = np.unique(np.rint(np.linspace(1, top - 1, _MOST_ZERO_POINTS)))[:, None]
    scales = np.maximum(reach[0] / tried, reach[1] / (top - tried))
    best = np.square(scales / scale).sum(axis=1).argmin()
    return Encoding(_stored(scales[best]), tried[best], bits)


def in_step_with(encoding: Encoding, others: Reals) -> Encoding:
    """The encoding with scales up to 1/8 larger, whose ratios to `others` have few bits."""
    fraction, exponent = np.frexp(encoding.scale / others)
    ratio = np.ldexp(np.ceil(np.ldexp(fraction, _RATIO_BITS)), exponent - _RATIO_BITS)
    return replace(encoding, scale=_stored(others * ratio))


def _stored(scales: Reals) -> Reals:
    """The scales as a model's float32 holds them."""
    return scales.astype(np.float32).astype(np.float64)
