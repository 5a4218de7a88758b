"""Rounds a layer's weights, with one scale for each output channel."""

from typing import NamedTuple

import numpy as np

from finnlike.core.kernels.bfloat16 import BFLOAT16
from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.fitting.compensation import compensated
from finnlike.quantization.fitting.encoding import LEAST_SCALE
from finnlike.quantization.fitting.ranges import Ranges
from finnlike.quantization.measuring.correlations import Correlations
from finnlike.quantization.structure.layers import WeightedNode

# The shares of a channel's largest weight that the search for the least error tries as its bound.
_SHARES = np.linspace(1, 0.2, 41, dtype=np.float32)
# A weight below this share of its channel's largest vanishes in a float32 sum with that.
_NEGLIGIBLE = 2.0**-24


class Rounded(NamedTuple):
    """Weights on levels that are symmetric about zero, and their scales, which broadcast."""

    values: Array
    scales: Array


def round_weights(
    layer: WeightedNode, bits: int, ranges: Ranges, units: Array, seen: Correlations | None
) -> Rounded:
    """The weights at this width. With `seen`, they make up for each other's errors.

    They will meet inputs that are divided by `units`, which broadcast against the weights.
    """
    weights, top = layer.weights * units, 2 ** (bits - 1) - 1
    bounds = _channel_bounds(layer, weights, top, ranges.method_at(bits) == "least-error")
    scales = bounds / top
    if seen is None:
        return Rounded(_nearest(weights, bounds, top), scales)
    return Rounded(compensated(layer, weights / scales, top, seen, units) * scales, scales)


def round_to_bfloat16(layer: WeightedNode) -> Array:
    """The weights in bfloat16. Negligible ones become zero, so the integers fit 34 bits."""
    largest = _by_channel(np.maximum, np.abs(layer.weights), layer)[layer.channels]
    kept = np.where(np.abs(layer.weights) < largest * _NEGLIGIBLE, 0, layer.weights)
    return kept.astype(BFLOAT16)


def _channel_bounds(layer: WeightedNode, weights: Array, top: int, clipping: bool) -> Array:
    """The highest level of each output channel. One that is all zeros borrows another's."""
    bounds = _by_channel(np.maximum, np.abs(weights), layer)
    live = bounds / top >= LEAST_SCALE
    bounds = np.where(live, bounds, bounds.max() if live.any() else np.float32(top))
    if clipping:
        tried = (_nearest(weights, (bounds * share)[layer.channels], top) for share in _SHARES)
        errors = [_by_channel(np.add, (each - weights) ** 2, layer) for each in tried]
        bounds = bounds * _SHARES[np.argmin(errors, axis=0)]
    return np.asarray(bounds[layer.channels])


def _nearest(weights: Array, bounds: Array, top: int) -> Array:
    # Counted from the lowest level, in float32: exact halves then fall as they do in NNCF.
    codes = np.rint((weights + bounds) / (2 * bounds) * (2 * top)) - top
    return np.asarray(np.clip(codes, -top, top) * (bounds / top))


def _by_channel(combine: np.ufunc, values: Array, layer: WeightedNode) -> Array:
    """Reduces values, which are in the weights' shape and not negative, to one for each channel."""
    within = tuple(axis for axis, size in enumerate(layer.channels.shape) if size == 1)
    result = np.zeros(layer.channels.max() + 1, values.dtype)
    combine.at(result, layer.channels, combine.reduce(values, axis=within, keepdims=True))
    return result
