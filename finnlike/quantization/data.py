"""Frames from an array, a file or an iterable of batches, checked and in small pieces."""

import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import TensorType, declared_type
from finnlike.errors import InputError
from finnlike.storage.array_file import map_file

Data = ArrayLike | Mapping[str, ArrayLike] | os.PathLike[str] | Iterable[Any]
Progress = Callable[[str, int, int | None], None]
Tensors = dict[str, Array]

# The elements of all the tensors that a piece gives rise to.
_PIECE_ELEMENTS = 1 << 21


class Piece(NamedTuple):
    """A few frames, with their labels. Inputs have the shape (frames, *declared shape)."""

    inputs: Tensors
    labels: Array | None
    frames: int


class Reader:
    """Reads data for a model. `purpose` is what messages call the data.

    Only the inputs named in `added`, which may be masks, can hold minus infinity.
    """

    def __init__(
        self,
        model: ModelWrapper,
        purpose: str,
        progress: Progress | None,
        added: Container[str] = (),
    ) -> None:
        self._added = added
        self._types = {port.name: declared_type(model, port.name) for port in model.graph.input}
        self._purpose = purpose
        self._progress = progress or (lambda stage, done, total: None)
        tensors = [*self._types, *(node.output[0] for node in model.graph.node)]
        elements = sum(declared_type(model, name).size for name in tensors)
        self._piece_frames = max(1, _PIECE_ELEMENTS // elements)
        self._frames_last_time: int | None = None

    def require_repeatable(self, data: Data) -> None:
        if isinstance(data, Iterator):
            raise InputError(
                f"the {self._purpose} data is read several times, so it cannot be an iterator; "
                "give a list of batches or a DataLoader"
            )

    def pieces(self, data: Data, stage: str, limit: int | None = None) -> Iterator[Piece]:
        """The data in checked pieces. It stops after `limit` frames, and draws no further batch."""
        is_one_batch = isinstance(data, str | os.PathLike | Mapping) or hasattr(data, "shape")
        if not (is_one_batch or isinstance(data, Iterable)):
            raise InputError(
                f"the {self._purpose} data must be an array, a file or an iterable of batches, "
                f"not {type(data).__name__}"
            )
        done = 0
        for batch in data if isinstance(data, Iterable) and not is_one_batch else [data]:
            arrays, labels, count = self._opened(batch)
            count = count if limit is None else min(count, limit - done)
            total = count if is_one_batch else self._frames_last_time
            self._progress(stage, done, total)
            for start in range(0, count, self._piece_frames):
                part = slice(start, min(start + self._piece_frames, count))
                inputs = {name: self._checked(name, x[part], done) for name, x in arrays.items()}
                yield Piece(inputs, None if labels is None else labels[part], part.stop - start)
                done += part.stop - start
                self._progress(stage, done, total)
            if done == limit:
                break
        if not done:
            raise InputError(f"the {self._purpose} data is empty; give at least one frame")
        self._frames_last_time = done

    def _opened(self, batch: Any) -> tuple[Tensors, Array | None, int]:
        inputs, labels = self._split(batch)
        if isinstance(inputs, str | os.PathLike):
            inputs = map_file(inputs)
        arrays = {name: self._framed(name, x) for name, x in self._by_name(inputs).items()}
        counts = {name: len(x) for name, x in arrays.items()}
        if len(set(counts.values())) > 1:
            raise InputError(f"the {self._purpose} inputs need equally many frames, not {counts}")
        return arrays, self._labels(labels, max(counts.values())), max(counts.values())

    def _labels(self, given: Any, count: int) -> Array | None:
        """The labels if they are one number a frame, and else None. Calibration takes any kind."""
        try:
            labels = np.asarray(given)
        except (ValueError, TypeError, RuntimeError):
            return None
        return labels.ravel() if labels.dtype.kind in "biuf" and labels.size == count else None

    def _split(self, batch: Any) -> tuple[Any, Any]:
        """A batch's inputs and its labels.

        A tuple or list holds the inputs, together or one by one, and then perhaps labels.
        """
        if not isinstance(batch, tuple | list) or not batch or isinstance(batch[0], int | float):
            return batch, None
        together = len(self._types) == 1 or isinstance(batch[0], str | os.PathLike | Mapping)
        count = 1 if together else len(self._types)
        if len(batch) not in (count, count + 1):
            raise InputError(
                f"a {self._purpose} batch has {len(batch)} parts; it must hold the inputs "
                f"{list(self._types)} and at most labels after them, so stack its frames"
            )
        inputs = batch[0] if together else dict(zip(self._types, batch, strict=False))
        return inputs, batch[count] if len(batch) > count else None

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        names = list(self._types)
        if not isinstance(inputs, Mapping):
            if len(names) > 1:
                raise InputError(
                    f"the model has the inputs {names}; give them by name, as a dict or a .npz"
                )
            return {names[0]: inputs}
        if len(inputs) == len(names) == 1:
            return dict(zip(names, inputs.values(), strict=True))
        if missing := [name for name in names if name not in inputs]:
            raise InputError(
                f"the {self._purpose} data has no key {missing[0]!r}, only {list(inputs)}; "
                "name the arrays after the model's inputs"
            )
        return {name: inputs[name] for name in names}

    def _framed(self, name: str, given: Any) -> Array:
        """An input's array, with the frames first. Axes of size 1 may be missing or extra."""
        subject, tensor = self._subject(name), self._types[name]
        try:
            values = np.asarray(given)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{subject} cannot be read as an array: {error}") from None
        if values.dtype.kind not in "biuf":
            raise InputError(f"{subject} must be real numbers, not {values.dtype}")
        if values.shape[:1] == (0,):
            return values
        if values.ndim and _essential(values.shape[1:]) == _essential(tensor.shape):
            return values
        if _essential(values.shape) == _essential(tensor.shape):
            return values[None]
        raise InputError(f"{subject} must have the shape {_pattern(tensor)}, not {values.shape}")

    def _checked(self, name: str, values: Array, first_frame: int) -> Array:
        tensor = self._types[name]
        with np.errstate(over="ignore", invalid="ignore"):
            converted = values.astype(tensor.dtype)
        wrong = ~np.isfinite(converted) if tensor.dtype.kind == "f" else converted != values
        if name in self._added:
            wrong &= values != -np.inf
        if wrong.any():
            position = tuple(np.argwhere(wrong)[0])
            raise InputError(
                f"{self._subject(name)} holds {values[position]} in frame "
                f"{first_frame + position[0]}, which is not a finite {tensor.dtype}; "
                "leave out or repair such frames"
            )
        return converted.reshape(len(values), *tensor.shape)

    def _subject(self, name: str) -> str:
        return f"the {self._purpose} data for input {name!r}"


def _essential(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _pattern(tensor: TensorType) -> str:
    frame = tensor.shape[1:] if tensor.shape[:1] == (1,) else tensor.shape
    return f"({', '.join(map(str, ('frames', *frame)))})"
