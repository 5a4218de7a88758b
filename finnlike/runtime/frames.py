"""Frames as users hand them over and get them back: files, shapes and types."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from finnlike.core.tensor_types import TensorType
from finnlike.errors import InputError, suggestion
from finnlike.storage.array_file import map_file
from finnlike.storage.output_file import whole_file

Array = NDArray[Any]
Tensors = dict[str, Array]
Frames = ArrayLike | Mapping[str, ArrayLike] | os.PathLike[str]


def write_frames(path: Path, tensors: Tensors) -> None:
    with whole_file(path) as draft, draft.open("wb") as file:
        if path.suffix != ".npz":
            np.save(file, next(iter(tensors.values())))
            return
        # Not numpy.savez, whose own keywords a tensor may be named like.
        with zipfile.ZipFile(file, "w") as archive:
            for name, values in tensors.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)


def frame_count(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def require_one_answer_each(frames: Tensors, expected: Tensors | None) -> None:
    if expected is not None and (wanted := frame_count(expected)) != frame_count(frames):
        raise InputError(f"there are {frame_count(frames)} frames to verify, but {wanted} expected")


def frame_shape(tensor: TensorType) -> tuple[int, ...]:
    """The shape of one frame as users see it: the tensor's, without a batch axis of 1."""
    return tensor.shape[1:] if tensor.shape[:1] == (1,) else tensor.shape


def as_frames(given: Frames, wanted: Mapping[str, TensorType], what: str = "input") -> Tensors:
    """The given tensors by name, each as (frames, *declared shape) in the type it came in."""
    if isinstance(given, str | os.PathLike):
        given = map_file(given)
    if not isinstance(given, Mapping):
        if len(wanted) > 1:
            raise InputError(
                f"the model has the {what}s {list(wanted)}; give them by name, as a dict or a .npz"
            )
        given = dict.fromkeys(wanted, given)
    elif len(given) == len(wanted) == 1:
        given = dict(zip(wanted, given.values(), strict=True))
    for name in given:
        if name not in wanted:
            raise InputError(f"the model has no {what} {name!r}; {suggestion(name, wanted)}")
    if missing := [name for name in wanted if name not in given]:
        raise InputError(f"no values were given for the {what} {missing[0]!r}")
    tensors = {name: _shaped(given[name], f"{what} {name!r}", wanted[name]) for name in wanted}
    if len(set(counts := [len(values) for values in tensors.values()])) > 1:
        raise InputError(f"the {what}s {list(tensors)} must have equally many frames, not {counts}")
    return tensors


def _shaped(given: ArrayLike, label: str, tensor: TensorType) -> Array:
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{label} is not a rectangular array") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"{label} needs real numbers, not {values.dtype}")
    if values.size == 0:
        raise InputError(f"{label} holds no frames")

    def essential(shape: tuple[int, ...]) -> list[int]:
        return [size for size in shape if size != 1]

    if essential(tensor.shape) in (essential(values.shape), essential(values.shape[1:])):
        return values.reshape(-1, *tensor.shape)
    hint = ""
    if sorted(essential(values.shape[1:])) == sorted(essential(tensor.shape)):
        hint = "; its axes are in another order, so transpose it"
    expected = ", ".join(map(str, ("frames", *frame_shape(tensor))))
    raise InputError(f"{label} must have the shape ({expected}), not {values.shape}{hint}")
