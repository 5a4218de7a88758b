"""What a linear or cubic Resize computes: a weighted sum of neighbours, one axis at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array, Attributes

_Reals = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Interpolation:
    """How a Resize works out one axis: each result is a weighted sum of neighbouring inputs.

    Result i is the sum of `weights[i, k]` times input `firsts[i] + k`. A result that is `outside`
    the input has no weights: it is the node's extrapolation value.
    """

    axis: int
    firsts: NDArray[np.int64]
    weights: _Reals
    outside: NDArray[np.bool_]

    @property
    def positions(self) -> NDArray[np.int64]:
        """The position in the input that each weight applies to."""
        return self.firsts[:, None] + np.arange(self.weights.shape[1])

    def of(self, x: Array) -> _Reals:
        taps = np.moveaxis(x, self.axis, -1)[..., self.positions]
        terms = np.where(self.weights == 0, 0, taps) * self.weights
        sums: _Reals = terms.sum(axis=-1)
        return np.moveaxis(sums, -1, self.axis)


def interpolates(node: NodeProto) -> bool:
    return node.op_type == "Resize" and attributes(node).get("mode", "nearest") != "nearest"


def interpolations(
    stated: Attributes, shape: tuple[int, ...], roi: Any, scales: Any, sizes: Any
) -> Iterator[Interpolation]:
    """An interpolation for each axis that the node changes. Inputs that it leaves out are None."""
    axes = [range(len(shape))[axis] for axis in stated.get("axes", range(len(shape)))]
    lengths = np.array([shape[axis] for axis in axes])
    policy = stated.get("keep_aspect_ratio_policy", "stretch")
    if sizes is None or not sizes.size:
        sizes = np.floor(scales.astype(np.float32) * lengths.astype(np.float32))
    elif policy == "stretch":
        scales = sizes / lengths
    else:
        scales = np.full(len(axes), (min if policy == "not_larger" else max)(sizes / lengths))
        sizes = np.floor(scales * lengths + 0.5)
    crops = stated.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    regions = np.reshape(roi, (2, -1)).T.tolist() if crops else [[0.0, 1.0]] * len(axes)
    for axis, size, scale, region in zip(axes, sizes, scales.tolist(), regions, strict=True):
        if (size, scale, region) != (shape[axis], 1, [0, 1]):
            coordinates = _coordinates(stated, shape[axis], int(size), scale, region)
            yield _along(axis, stated, coordinates, shape[axis], scale)


def resize(
    stated: Attributes, x: Array, roi: Any = None, scales: Any = None, sizes: Any = None
) -> Array:
    """Runs a linear or cubic Resize in float64, and gives the result in the float type of `x`."""
    y = x.astype(np.float64)
    steps = list(interpolations(stated, x.shape, roi, scales, sizes))
    for step in steps:
        y = step.of(y)
    for step in steps:
        np.moveaxis(y, step.axis, 0)[step.outside] = stated.get("extrapolation_value", 0.0)
    return y.astype(x.dtype)


def _coordinates(
    stated: Attributes, length: int, size: int, scale: float, region: list[float]
) -> _Reals:
    """Where in the input each of `size` results lies."""
    mode = stated.get("coordinate_transformation_mode", "half_pixel")
    places, (start, end) = np.arange(size, dtype=np.float64), region
    if mode == "asymmetric":
        return places / scale
    if mode in ("align_corners", "pytorch_half_pixel") and size == 1:
        return places
    if mode == "align_corners":
        return places * (length - 1) / (size - 1)
    if mode == "tf_crop_and_resize":
        shares = places / (size - 1) if size > 1 else places + 0.5
        return (start + shares * (end - start)) * (length - 1)
    if mode == "tf_half_pixel_for_nn":
        return (places + 0.5) / scale
    centring = (length - size / scale) / 2 if mode == "half_pixel_symmetric" else 0
    return (places + 0.5) / scale - 0.5 + centring


def _along(
    axis: int, stated: Attributes, coordinates: _Reals, length: int, scale: float
) -> Interpolation:
    cubic, squeeze = stated["mode"] == "cubic", min(scale, 1) if stated.get("antialias") else 1
    radius = math.ceil((1 + cubic) / squeeze)
    # Without float64's noise, a result that lies on an input has only that one tap.
    whole = np.rint(coordinates)
    coordinates = np.where(np.abs(coordinates - whole) < 2.0**-32, whole, coordinates)
    taps = np.floor(coordinates).astype(np.int64)[:, None] + np.arange(1 - radius, radius + 1)
    distances = np.abs(taps - coordinates[:, None]) * squeeze
    weights = np.maximum(1 - distances, 0)
    if cubic:
        weights = _cubic(distances, stated.get("cubic_coeff_a", -0.75))
    if stated.get("exclude_outside"):
        weights = weights * ((taps >= 0) & (taps < length))
    outside = np.zeros(len(taps), bool)
    if stated.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        # In float32, so that a region's last edge does not miss the input's by rounding.
        outside = (coordinates < 0) | (coordinates.astype(np.float32) > length - 1)
    totals = weights.sum(axis=1, keepdims=True)
    weights = np.where(outside[:, None], 0, weights / np.where(totals == 0, 1, totals))

    # Taps beyond an edge repeat it. The others close up, so that no column is all zeros.
    taps, used = taps.clip(0, length - 1), weights != 0
    firsts = np.where(used, taps, taps[:, -1:]).min(axis=1)
    count = int(np.where(used, taps - firsts[:, None], 0).max()) + 1
    firsts = np.minimum(firsts, length - count)
    packed = np.zeros((len(taps), count))
    np.add.at(packed, (used.nonzero()[0], (taps - firsts[:, None])[used]), weights[used])
    return Interpolation(axis, firsts, packed, outside)


def _cubic(d: _Reals, a: float) -> _Reals:
    """Keys's kernel, at these distances."""
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((d - 5) * d + 8) * d * a - 4 * a
    return np.where(d < 1, near, np.where(d < 2, far, 0))
