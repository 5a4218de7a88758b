"""Pools that onnxruntime cannot run, such as those whose dilations allow pads beyond the kernel."""

import math
from dataclasses import replace

import numpy as np

from finnlike.core.kernels.in_numpy import Array, Attributes, NumpyKernel
from finnlike.core.kernels.windows import Windows


def _widely_padded(attributes: Attributes, x: Array) -> Windows | None:
    windows = Windows.of_conv(attributes, x.shape[2:], attributes["kernel_shape"])
    pairs = zip(windows.pads, [*windows.kernel] * 2, strict=True)
    return windows if any(pad >= taps for pad, taps in pairs) else None


def _taps(attributes: Attributes, windows: Windows, x: Array, pad: float, beyond: float) -> Array:
    """Each window's elements on a last axis. With `ceil_mode`, some lie `beyond` the padding."""
    axes = len(windows.kernel)
    padded = np.pad(x, [(0, 0), (0, 0), *windows.margins], constant_values=pad)
    overhang = np.zeros(axes, int)
    if attributes.get("ceil_mode"):
        overhang = np.subtract(windows.spans, padded.shape[2:]) % windows.strides
        last_start = padded.shape[2:] + overhang - windows.spans
        overhang[last_start >= np.add(x.shape[2:], windows.pads[:axes])] = 0
    view = replace(windows, pads=[0] * axes + overhang.tolist()).view(padded, 2, beyond)
    return view.reshape(*view.shape[: x.ndim], math.prod(windows.kernel))


def _max_pool(attributes: Attributes, x: Array) -> Array | None:
    if (windows := _widely_padded(attributes, x)) is None:
        return None
    least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return np.asarray(_taps(attributes, windows, x, least, least).max(-1))


def _average_pool(attributes: Attributes, x: Array) -> Array | None:
    if (windows := _widely_padded(attributes, x)) is None:
        return None
    ones = np.ones((1, 1, *x.shape[2:]))
    counts = _taps(attributes, windows, ones, attributes.get("count_include_pad", 0), 0).sum(-1)
    sums = _taps(attributes, windows, x, 0, 0).sum(-1, np.float64)
    return np.asarray(sums / np.maximum(counts, 1), x.dtype)


def _require_a_window(attributes: Attributes, x: Array, *parameters: Array) -> None:
    """Refuses a QLinearAveragePool with an empty result, on which onnxruntime ends the process.

    It declines every other case, which onnxruntime then runs.
    """
    image = x.shape[1:-1] if attributes.get("channels_last") else x.shape[2:]
    windows = Windows.of_conv(attributes, image, attributes["kernel_shape"])
    windows.counts([size + stride - 1 for size, stride in zip(image, windows.strides, strict=True)])


POOL_KERNELS: dict[tuple[str, str], NumpyKernel] = {
    ("", "AveragePool"): _average_pool,
    ("", "MaxPool"): _max_pool,
    ("com.microsoft", "QLinearAveragePool"): _require_a_window,
}
