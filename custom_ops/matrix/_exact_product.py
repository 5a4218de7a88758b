"""Integer matrix products: of bytes on onnxruntime, or in floats that are proven wide enough."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from finnlike.core.integers import IntArray
from finnlike.core.kernels.on_onnxruntime import RuntimeKernel

_FLOAT32_EXACT, _FLOAT64_EXACT = 1 << 24, 1 << 53
# Vectors go in blocks whose floats stay in the cache, yet enough to pay for reading the weights.
_BLOCK_ELEMENTS, _LEAST_VECTORS = 1 << 18, 128
# Some processors add two products of bytes in 16 bits, and saturate. 2 * 255 * 64 still fits.
_LARGEST_BYTE_WEIGHT = 64
# Fewer products than this do not pay for importing onnxruntime.
_MANY_PRODUCTS = 1 << 25
_OF_BYTES = RuntimeKernel(helper.make_node("MatMulInteger", [], ["sums"]), opset=13)


class ExactProduct:
    """Multiplies integer vectors by one constant matrix for each group.

    The vectors come as (vectors, groups, inputs), and no element is larger than `magnitude`.
    """

    def __init__(self, matrices: NDArray[np.int64], magnitude: int) -> None:
        sizes = np.abs(matrices)
        reach = int(sizes.sum(axis=1).max())
        bound, (groups, inputs, columns) = reach * magnitude, matrices.shape
        suits_bytes = groups == 1 and sizes.max() <= _LARGEST_BYTE_WEIGHT and reach < 1 << 22
        self._bytes = np.ascontiguousarray(matrices[0], np.int8) if suits_bytes else None
        self._columns = columns
        self._block = max(_LEAST_VECTORS, _BLOCK_ELEMENTS // (groups * max(inputs, columns)))
        shift = bound.bit_length() + 1
        # Where two sums fit one float32, one multiplication serves two columns.
        paired = columns % 2 == 0 and (bound << shift) + bound <= _FLOAT32_EXACT
        self._shift = shift if paired else 0
        if paired:
            matrices = matrices[..., ::2] + (matrices[..., 1::2] << shift)
        real: Any = np.float32 if bound <= _FLOAT32_EXACT else np.float64
        self._matrices = matrices.astype(real if bound <= _FLOAT64_EXACT else np.int64)

    def __call__(self, vectors: IntArray, dtype: np.dtype[Any]) -> IntArray:
        """The sums as (vectors, groups, columns). They must fit `dtype`."""
        result = np.empty((*vectors.shape[:2], self._columns), dtype)
        is_many = vectors.size * self._columns >= _MANY_PRODUCTS
        weights = self._bytes if is_many and vectors.dtype in (np.int8, np.uint8) else None
        for first in range(0, len(vectors), self._block):
            block = slice(first, first + self._block)
            if weights is not None:
                result[block, 0] = _product_of_bytes(vectors[block, 0], weights)
                continue
            by_group = vectors[block].astype(self._matrices.dtype).swapaxes(0, 1)
            sums = np.matmul(by_group, self._matrices).swapaxes(0, 1)
            result[block] = self._parted(sums) if self._shift else sums
        return result

    def _parted(self, pairs: NDArray[np.float32]) -> IntArray:
        """Moves the two sums into the halves of an int32, which then reads as two columns."""
        half = 1 << (self._shift - 1)
        words = pairs.astype("<i4", order="C")
        words += half + (half << self._shift)  # Neither sum is negative, so neither borrows.
        upper = words >> self._shift
        upper *= (1 << 16) - (1 << self._shift)
        words += upper
        sums = words.view("<i2")
        sums -= half
        return sums


def _product_of_bytes(vectors: IntArray, weights: NDArray[np.int8]) -> IntArray:
    """Signed vectors go in with an offset, since only unsigned ones have fast instructions."""
    offset = np.array(128 if vectors.dtype == np.int8 else 0, np.uint8)
    (sums,) = _OF_BYTES([vectors.view(np.uint8) ^ offset, weights, offset])
    return sums
