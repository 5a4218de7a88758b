"""Checks what users hand over: names, shapes and values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Mapping, Sequence

import numpy as np

from .description import DriverError, Grid, Tensor

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray


def load_arrays(path: Path) -> Any:
    """An array from a .npy file, or a dict of them from a .npz file."""
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                return dict(loaded)
        # NumPy, zipfile and the decompressors each have errors of their own for damaged bytes.
        except Exception:
            raise DriverError(f"{path} is not a whole .npy or .npz file of numbers") from None
        if file.read(1):
            raise DriverError(
                f"{path} is longer than its header says: it holds several arrays in a row, "
                "or is damaged, as by a transfer in text mode"
            )
    return loaded


def as_frames(given: Any, tensors: Sequence[Tensor], what: str = "input") -> list[NDArray[Any]]:
    """Each tensor as (frames, *shape), from an array, or a dict by name, or a list in order."""
    names = [tensor.name for tensor in tensors]
    if isinstance(given, Mapping):
        if len(given) == len(names) == 1:
            given = list(given.values())
        elif set(given) == set(names):
            given = [given[name] for name in names]
        else:
            raise DriverError(f"the model has the {what}s {names}, not {list(given)}")
    elif len(names) == 1:
        given = [given]
    elif not isinstance(given, (list, tuple)) or len(given) != len(names):
        raise DriverError(f"the model has the {what}s {names}; give them as a dict or a .npz")
    arrays = [shaped(x, t.frame_shape, f"{what} {t.name!r}") for x, t in zip(given, tensors)]
    require_equally_many(arrays, f"the {what}s {names}")
    return [x.reshape(len(x), *tensor.shape) for x, tensor in zip(arrays, tensors)]


def require_equally_many(arrays: Sequence[NDArray[Any]], label: str) -> None:
    counts = [len(frames) for frames in arrays]
    if len(set(counts)) > 1:
        raise DriverError(f"{label} must have equally many frames, not {counts}")


def numbers(given: Any, label: str) -> NDArray[Any]:
    try:
        values = np.asarray(given)
    except ValueError:
        raise DriverError(f"{label} is not a rectangular array") from None
    if values.dtype.kind not in "biuf":
        raise DriverError(f"{label} needs real numbers, not {values.dtype}")
    if values.size == 0:
        raise DriverError(f"{label} is empty")
    return values


def shaped(given: Any, shape: Sequence[int], label: str) -> NDArray[Any]:
    """The values as (frames, *shape).

    Axes of size 1 may be left out or added, and so may that of frames.
    """
    values = numbers(given, label)
    wanted, whole, frame = (
        [size for size in sizes if size != 1] for sizes in (shape, values.shape, values.shape[1:])
    )
    if wanted in (whole, frame):
        return values.reshape(-1, *shape)
    hint = "; transpose it" if sorted(frame) == sorted(wanted) else ""
    expected = ", ".join(map(str, ("frames", *shape)))
    raise DriverError(f"{label} must have the shape ({expected}), not {values.shape}{hint}")


def accepted(values: NDArray[Any], tensor: Tensor, first: int, is_mask: bool) -> NDArray[Any]:
    """The values in the input's own NumPy type. `first` is the number of their first frame."""
    label, shown = f"input {tensor.name!r}", values.reshape(len(values), *tensor.frame_shape)
    converted = values.astype(tensor.dtype, copy=False)
    if tensor.grid:
        require_on_grid(shown, tensor.grid, label, first)
    if tensor.grid or converted.dtype.kind != "f":
        if not np.can_cast(values.dtype, converted.dtype):
            _require(converted == values, shown, f"{label} takes {tensor.dtype} values", first)
    elif not np.isfinite([converted.min(), converted.max()]).all():
        legal = np.isfinite(converted) | (is_mask & (converted == -np.inf))
        _require(legal, shown, f"{label} takes finite {tensor.dtype} values", first)
    return converted


def require_on_grid(values: NDArray[Any], grid: Grid, label: str, first: int = 0) -> None:
    # As Python numbers, which compare exactly whatever their types.
    inside = grid.low <= values.min().item() and values.max().item() <= grid.high
    legal: Any = np.True_
    if not inside:
        wide = values.astype(np.float64)
        legal = (grid.low <= wide) & (wide <= grid.high)
    elif grid.bipolar:
        legal = np.abs(values) == 1
    elif values.dtype.kind == "f" or grid.unit > 1:
        reals = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
        whole = np.rint(reals) if grid.unit == 1 else np.rint(reals / grid.unit) * grid.unit
        legal = whole == reals
    if not (inside and legal.all()):
        _refuse(legal, values, f"{label} takes {grid.name}", first)


def _require(legal: NDArray[Any], values: NDArray[Any], rule: str, first: int) -> None:
    if not legal.all():
        _refuse(legal, values, rule, first)


def _refuse(legal: NDArray[Any], values: NDArray[Any], rule: str, first: int) -> None:
    where = np.unravel_index(int(np.argmin(legal)), values.shape)
    position = [first + int(where[0]), *map(int, where[1:])]
    raise DriverError(f"{rule}, but holds {values[where]} at {position}")
