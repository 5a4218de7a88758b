"""Frames in a temporary file, so that data which is read once can be gone through again."""

import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from finnlike.errors import InputError
from finnlike.quantization.data import Tensors


class Spool:
    """Pieces of frames in a temporary file. Its length counts frames, and it yields the pieces."""

    def __init__(self, pieces: Iterable[Tensors] = ()) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, range]] = []
        for piece in pieces:
            self.add(piece)

    def add(self, piece: Tensors) -> None:
        frames = range(len(self), len(self) + frames_in(piece))
        self._places.append((self._file.seek(0, os.SEEK_END), frames))
        try:
            with open(self._file.fileno(), "wb", closefd=False) as writer:
                pickle.dump(piece, writer)
        except OSError as error:
            raise InputError(
                f"cannot keep the calibration data in {tempfile.gettempdir()}: {error.strerror}; "
                "give fewer frames, or set TMPDIR to a folder with more room"
            ) from None

    def __len__(self) -> int:
        return self._places[-1][1].stop if self._places else 0

    def __iter__(self) -> Iterator[Tensors]:
        return (self._read(offset) for offset, _ in self._places)

    def pick(self, numbers: NDArray[np.intp]) -> Iterator[Tensors]:
        """The frames with these numbers, in the spool's own order."""
        for offset, frames in self._places:
            if (wanted := np.isin(frames, numbers)).any():
                yield {name: x[wanted] for name, x in self._read(offset).items()}

    def gather(self, numbers: NDArray[np.intp]) -> Tensors:
        """The frames with these numbers, as one piece."""
        pieces = list(self.pick(numbers))
        return {name: np.concatenate([each[name] for each in pieces]) for name in pieces[0]}

    def _read(self, offset: int) -> Tensors:
        self._file.seek(offset)
        piece: Tensors = pickle.load(self._file)
        return piece


def frames_in(piece: Tensors) -> int:
    return max(map(len, piece.values()), default=0)
