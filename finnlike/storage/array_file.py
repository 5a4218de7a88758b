"""Arrays in .npy and .npz files, mapped into memory so that their size does not matter."""

import errno
import os
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from finnlike.errors import InputError


class _TooLong(Exception):
    pass


def map_file(path: str | os.PathLike[str]) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """The array of a .npy file, or those of a .npz by name. Any other file raises InputError."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError(f"cannot read {path}: it is not a file; name a .npy or .npz file")
        with Path(path).open("rb") as file:
            is_archive = file.read(2) == b"PK"
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    try:
        return _map_archive(path) if is_archive else _map_array(path)
    # NumPy, zipfile and the decompressors each have errors of their own for damaged bytes.
    except Exception as error:
        if isinstance(error, _TooLong):
            raise InputError(
                f"{path} is longer than its header says. If it holds several arrays in a row, "
                "save them as one, or by name with numpy.savez; else it is damaged, as by a "
                "transfer in text mode, so copy it again"
            ) from None
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        raise InputError(
            f"{path} is not a whole .npy or .npz file of numbers; write it with numpy.save, "
            "or with numpy.savez for several tensors"
        ) from error


def _map_array(path: str | os.PathLike[str]) -> NDArray[Any]:
    with warnings.catch_warnings(action="ignore"):  # about the syntax of a damaged header
        mapped: np.memmap[Any, Any] = np.lib.format.open_memmap(path, mode="r")
    if Path(path).stat().st_size > mapped.offset + mapped.nbytes:
        raise _TooLong
    return mapped


def _map_archive(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """Maps each member of a .npz from a temporary copy, since it may be compressed.

    A mapping outlives its file.
    """
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member, tempfile.NamedTemporaryFile() as unpacked:
                shutil.copyfileobj(member, unpacked)
                unpacked.flush()
                arrays[name.removesuffix(".npy")] = _map_array(unpacked.name)
    return arrays
