"""Elements to beats and back. Element 0 is lowest, and each beat is padded to whole bytes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Elements at a time: few enough to stay in the cache over several passes.
_PIECE = 1 << 17
_WIDEST_WORD = 64


def pack(beats: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    """From integers as (beats, lanes) to (beats, bytes). Only the low `bits` of each are kept."""
    lanes, code_type = beats.shape[1], _unsigned(bits)
    if bits == 8 * code_type.itemsize:
        return beats.astype(code_type, order="C").view(np.uint8)
    packed = np.empty((len(beats), _bytes(lanes * bits)), np.uint8)
    group = _Group(lanes, bits)
    for piece in _pieces(len(beats), lanes):
        codes = beats[piece].astype(code_type, order="C")
        codes &= code_type.type((1 << bits) - 1)
        grouped = group.join(resized(codes, group.count * group.lanes).reshape(-1, group.lanes))
        packed[piece] = resized(grouped.reshape(len(codes), -1), packed.shape[1])
    return packed


def unpack(packed: NDArray[np.uint8], bits: int, lanes: int, *, signed: bool) -> NDArray[Any]:
    """From (beats, bytes) to (beats, lanes), in the narrowest NumPy type that holds `bits`."""
    code_type = _unsigned(bits)
    value_type = np.dtype(f"<i{code_type.itemsize}") if signed else code_type
    spare = 8 * code_type.itemsize - bits
    if not spare:
        return np.array(packed, order="C").view(value_type)
    values = np.empty((len(packed), lanes), value_type)
    group = _Group(lanes, bits)
    for piece in _pieces(len(packed), lanes):
        grouped = resized(packed[piece], group.count * group.bytes).reshape(-1, group.bytes)
        codes = resized(group.split(grouped).reshape(-1, group.count * group.lanes), lanes)
        # Up and down again, which clears the bits above or fills them with the sign.
        codes *= code_type.type(1 << spare)
        np.right_shift(codes.view(value_type), value_type.type(spare), out=values[piece])
    return values


def resized(rows: NDArray[Any], length: int) -> NDArray[Any]:
    """The rows, contiguous, and each cut or padded with zeros to this length."""
    rows = np.ascontiguousarray(rows)
    if rows.shape[1] == length:
        return rows
    result = np.zeros((len(rows), length), rows.dtype)
    kept = min(length, rows.shape[1])
    # NumPy is slow on short rows, unless it takes them by column or as single items.
    if kept <= 4:
        for column in range(kept):
            result[:, column] = rows[:, column]
    elif len(rows):
        item = np.dtype((np.void, kept * rows.itemsize))
        source, target = (
            np.ndarray(len(rows), item, each, strides=(each.shape[1] * each.itemsize,))
            for each in (rows, result)
        )
        target[:] = source
    return result


class _Group:
    """The fewest lanes that fill whole bytes, or all of a shorter beat. A beat has `count`."""

    def __init__(self, lanes: int, bits: int) -> None:
        self.lanes = min(lanes, 8 // math.gcd(bits, 8))
        self.count = -(-lanes // self.lanes)
        self.bytes = _bytes(self.lanes * bits)
        self._bits = bits
        self._word = _unsigned(min(self.lanes * bits, _WIDEST_WORD))
        self._words = -(-self.bytes // self._word.itemsize)

    def join(self, codes: NDArray[Any]) -> NDArray[Any]:
        """From (groups, lanes) to (groups, bytes)."""
        if self._bits == 1 and self.lanes == 8:
            return np.packbits(codes, bitorder="little")
        word = self._word.type
        words = np.zeros((len(codes), self._words), self._word)
        for lane in range(self.lanes):
            index, shift = divmod(lane * self._bits, _WIDEST_WORD)
            code = codes[:, lane].astype(self._word)
            words[:, index] |= code * word(1 << shift)  # NumPy multiplies bytes faster than `<<`.
            if shift + self._bits > _WIDEST_WORD:
                words[:, index + 1] |= code >> word(_WIDEST_WORD - shift)
        return resized(words.view(np.uint8), self.bytes)

    def split(self, grouped: NDArray[Any]) -> NDArray[Any]:
        """From (groups, bytes) to (groups, lanes). Above each code are its neighbours' bits."""
        if self._bits == 1 and self.lanes == 8:
            return np.unpackbits(grouped, bitorder="little")
        word = self._word.type
        words = resized(grouped, self._words * self._word.itemsize).view(self._word)
        codes = np.empty((len(words), self.lanes), _unsigned(self._bits))
        for lane in range(self.lanes):
            index, shift = divmod(lane * self._bits, _WIDEST_WORD)
            code = words[:, index] >> word(shift)
            if shift + self._bits > _WIDEST_WORD:
                code |= words[:, index + 1] << word(_WIDEST_WORD - shift)
            codes[:, lane] = code
        return codes


def _pieces(beats: int, lanes: int) -> Iterator[slice]:
    step = max(1, _PIECE // lanes)
    return (slice(first, first + step) for first in range(0, beats, step))


def _bytes(bits: int) -> int:
    return (bits + 7) // 8


def _unsigned(bits: int) -> np.dtype[Any]:
    return np.dtype(f"<u{next(size for size in (1, 2, 4, 8) if 8 * size >= bits)}")
