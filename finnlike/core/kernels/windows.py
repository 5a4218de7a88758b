"""Sliding windows over the spatial axes of an array."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray


@dataclass(frozen=True)
class Windows:
    """The windows of a convolution or a pool.

    `pads` lists the start of every axis and then every end, as ONNX does.
    """

    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[int]

    def __post_init__(self) -> None:
        axes = len(self.kernel)
        if (len(self.strides), len(self.dilations), len(self.pads)) != (axes, axes, 2 * axes):
            raise ValueError(f"strides, dilations and pads must fit a kernel with {axes} axes")
        if min(*self.kernel, *self.strides, *self.dilations) < 1 or min(self.pads) < 0:
            raise ValueError("kernel, strides and dilations must be positive, pads not negative")

    @staticmethod
    def of_conv(
        attributes: Mapping[str, Any], sizes: Sequence[int], kernel: Sequence[int]
    ) -> "Windows":
        """The windows that the attributes of an ONNX convolution describe."""
        axes = len(kernel)
        strides = attributes.get("strides", [1] * axes)
        dilations = attributes.get("dilations", [1] * axes)
        auto_pad = attributes.get("auto_pad") or "NOTSET"
        pads = attributes.get("pads") if auto_pad == "NOTSET" else None
        windows = Windows(kernel, strides, dilations, pads or [0] * 2 * axes)
        if auto_pad in ("NOTSET", "VALID"):
            return windows
        if auto_pad not in ("SAME_UPPER", "SAME_LOWER"):
            raise ValueError(f"auto_pad cannot be {auto_pad!r}")
        totals = [
            max((size - 1) // stride * stride + span - size, 0)
            for size, span, stride in zip(sizes, windows.spans, strides, strict=True)
        ]
        less, more = [total // 2 for total in totals], [-(-total // 2) for total in totals]
        return replace(windows, pads=less + more if auto_pad == "SAME_UPPER" else more + less)

    def counts(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """How many windows fit along each axis."""
        counts = tuple(
            (size + before + after - span) // stride + 1
            for size, (before, after), span, stride in zip(
                sizes, self.margins, self.spans, self.strides, strict=True
            )
        )
        if min(counts) < 1:
            raise ValueError(f"a window of {self.spans} does not fit an input of {list(sizes)}")
        return counts

    def view(self, x: NDArray[Any], first_axis: int, pad_value: float = 0) -> NDArray[Any]:
        """All windows of `x`, whose spatial axes start at `first_axis`.

        In the result those axes number the windows, and the kernel's axes come last.
        """
        axes = range(first_axis, first_axis + len(self.kernel))
        if any(self.pads):
            margins = [(0, 0)] * x.ndim
            margins[axes.start : axes.stop] = self.margins
            x = np.pad(x, margins, constant_values=pad_value)
        index = [slice(None)] * x.ndim + [slice(None, None, step) for step in self.dilations]
        index[axes.start : axes.stop] = [slice(None, None, step) for step in self.strides]
        return np.asarray(sliding_window_view(x, self.spans, tuple(axes))[tuple(index)])

    @property
    def spans(self) -> list[int]:
        return [(n - 1) * step + 1 for n, step in zip(self.kernel, self.dilations, strict=True)]

    @property
    def margins(self) -> list[tuple[int, int]]:
        axes = len(self.kernel)
        return list(zip(self.pads[:axes], self.pads[axes:], strict=True))
