"""What the translation of one host node into NumPy works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import is_plain
from finnlike.core.kernels.small_floats import small_float
from finnlike.core.tensor_types import TensorType

Array = NDArray[Any]
Shape = tuple[int, ...]

_STAND_INS = {"int2": np.int8, "int4": np.int8, "uint2": np.uint8, "uint4": np.uint8}


class Untranslatable(Exception):
    """Something has no NumPy form. The message says what."""


def plain(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that holds such values without ml_dtypes."""
    if small_float(dtype):
        return np.dtype(np.float32)
    if dtype.name not in _STAND_INS and not is_plain(dtype):
        raise Untranslatable(f"NumPy has no {dtype.name}")
    return np.dtype(_STAND_INS.get(dtype.name, dtype))


def type_name(dtype: np.dtype[Any]) -> str:
    return "np.bool_" if dtype.kind == "b" else f"np.{dtype.name}"


@dataclass(frozen=True)
class Value:
    """An input of a node. Unless it is `constant`, an axis of frames comes before `shape`."""

    shape: Shape
    dtype: np.dtype[Any]
    code: Callable[[], str]  # Called late, so that no constant is stored that no code reads.
    constant: Array | None = None

    def __str__(self) -> str:
        return self.code()


@dataclass(frozen=True)
class HostNode:
    """A node and its inputs. Its first output is `declared`, and is computed in `dtype`."""

    node: NodeProto
    inputs: Sequence[Value | None]
    declared: TensorType
    dtype: np.dtype[Any]
    opset: int
    store: Callable[[Array], str]

    @property
    def shape(self) -> Shape:
        return self.declared.shape

    @cached_property
    def settings(self) -> dict[str, Any]:
        return attributes(self.node)

    @property
    def x(self) -> Value:
        """The first input, for operators whose others are parameters."""
        first = self.inputs[0]
        if first is None or first.constant is not None:
            raise Untranslatable("its first input is constant, and another is not")
        return first

    def parameter(self, position: int, default: ArrayLike | None = None) -> Array:
        value = self.inputs[position] if position < len(self.inputs) else None
        if value is None:
            return np.asarray(default)
        if value.constant is None:
            raise Untranslatable(f"its input {self.node.input[position]!r} is not constant")
        return value.constant

    def literal(self, values: ArrayLike, dtype: np.dtype[Any] | None = None) -> str:
        return self.store(np.asarray(values, dtype))

    def broadcast(self, value: Value) -> str:
        """The code of an input, with axes added behind that of frames up to the output's rank."""
        missing = len(self.shape) - len(value.shape)
        if value.constant is not None or not missing:
            return str(value)
        return reshaped(str(value), (*[1] * missing, *value.shape))

    def axis(self, default: int, name: str = "axis") -> int:
        """An axis of the first input, counted with that of frames."""
        return int(self.settings.get(name, default)) % len(self.x.shape) + 1


def reshaped(code: str, shape: Sequence[int]) -> str:
    return f"{code}.reshape({', '.join(map(str, (-1, *shape)))})"


def cast(code: str, source: np.dtype[Any] | None, target: np.dtype[Any]) -> str:
    """The code converted from `source`, which is None if not known, to the type `target`.

    `code` must be a name, a call or in brackets.
    """
    if source is not None and source == target:
        return code
    return f"{code}.astype({type_name(target)}{', copy=False' if source is None else ''})"
