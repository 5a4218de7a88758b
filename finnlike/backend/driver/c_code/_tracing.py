"""An array that stands for one frame, and turns what NumPy is asked to do with it into C.

So the host's operators are defined once, in NumPy. C needs only NumPy's own functions.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from finnlike.backend.driver.c_code._loops import Storage, loop
from finnlike.backend.driver.c_code._terms import (
    DType,
    Term,
    applied,
    constant,
    converted,
    element,
    index,
)
from finnlike.backend.driver.host_code.values import Array, Shape, Untranslatable


class Body:
    """The statements of a function, so far."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.lines: list[str] = []

    def run(self, statement: Term, size: int) -> None:
        self.lines += loop(statement, size, self.storage)

    def assign(self, target: Term, value: Term, size: int) -> None:
        self.run(Term("{0} = {1}", target.dtype, (target, value)), size)

    def array(self, name: str, dtype: DType, shape: Shape) -> "Traced":
        return Traced(self, shape, element(name, dtype, _positions(shape)))

    def buffer(self, dtype: DType, shape: Shape) -> "Traced":
        return self.array(self.storage.buffer(dtype, math.prod(shape)), dtype, shape)


class Traced(NDArrayOperatorsMixin):
    """A tensor of one frame, on which NumPy's functions build C expressions.

    Nothing is computed until it must be stored, so steps in a row share a loop.
    """

    def __init__(self, body: Body, shape: Shape, term: Term) -> None:
        self.body, self.shape, self.term = body, shape, term

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def set(self, values: Any) -> None:
        """Writes the values into this tensor, which must be a C array or a part of one."""
        self.body.assign(self.term, self.operand(values, self.dtype, self.shape), self.size)

    def store(self) -> None:
        """Computes the elements into a buffer, from which later steps read them."""
        if not self.term.is_plain:
            buffer = self.body.buffer(self.dtype, self.shape)
            buffer.set(self)
            self.term = buffer.term

    def moved(self, move: Callable[[Array], Any]) -> "Traced":
        """The result of a NumPy function that only moves elements."""
        order = np.asarray(move(_positions(self.shape)))
        if np.array_equal(order.ravel(), _positions([self.size])):
            return Traced(self.body, order.shape, self.term)
        if order.size > self.size:  # Or each copy of an element would be computed anew.
            self.store()
        return Traced(self.body, order.shape, self.term.reordered(order.ravel(), {}))

    def reshape(self, *shape: int) -> "Traced":
        return self.moved(lambda x: x.reshape(*shape))

    def transpose(self, *axes: int) -> "Traced":
        return self.moved(lambda x: x.transpose(*axes))

    def astype(self, dtype: Any, copy: bool = True) -> "Traced":
        return Traced(self.body, self.shape, converted(self.term, np.dtype(dtype)))

    def max(self, axis: Any, keepdims: bool = False) -> "Traced":
        return self._reduced("maximum", _limits(self.dtype)[0], axis, keepdims)

    def min(self, axis: Any, keepdims: bool = False) -> "Traced":
        return self._reduced("minimum", _limits(self.dtype)[1], axis, keepdims)

    def sum(self, axis: Any, dtype: Any = None, keepdims: bool = False) -> "Traced":
        wide = dtype or (self.dtype if self.dtype.kind == "f" else np.int64)
        return self.astype(wide)._reduced("add", 0, axis, keepdims)

    def mean(self, axis: Any, dtype: Any = np.float64, keepdims: bool = False) -> Any:
        total = self.sum(axis, dtype, keepdims)
        return total / (self.size // total.size)

    def operand(self, value: Any, dtype: DType, shape: Shape) -> Term:
        if isinstance(value, Traced):
            return converted(value.moved(lambda x: np.broadcast_to(x, shape)).term, dtype)
        return constant(np.asarray(value).astype(dtype), shape)

    def apply(self, function: str, dtype: DType, *values: Any) -> "Traced":
        shape = _common_shape(values)
        terms = (self.operand(value, dtype, shape) for value in values)
        return Traced(self.body, shape, applied(function, *terms))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *values: Any, dtype: Any = None) -> Any:
        if ufunc is np.frexp:  # Only its exponent is ever used.
            exponent = Term("exponent_of({0})", np.dtype(np.int32), (self.term,))
            return None, Traced(self.body, self.shape, exponent)
        common = np.dtype(dtype or _common_type(values))
        common = ufunc.resolve_dtypes((*[common] * ufunc.nin, None))[0]
        return self.apply(ufunc.__name__, common, *values)

    def __array_function__(self, function: Any, types: Any, values: Any, options: Any) -> Any:
        if function in (np.take, np.broadcast_to, np.moveaxis):
            return self.moved(lambda x: function(x, *values[1:], **options))
        if function.__name__ not in _FUNCTIONS:
            raise Untranslatable(f"it lacks NumPy's {function.__name__}")
        return _FUNCTIONS[function.__name__](self, *values, **options)

    def _reduced(self, function: str, start: float, axis: Any, keepdims: bool) -> "Traced":
        axes = normalize_axis_tuple(axis, len(self.shape))
        kept = tuple(1 if n in axes else size for n, size in enumerate(self.shape))
        result = self.body.buffer(self.dtype, kept)
        result.set(start)
        so_far = self.operand(result, self.dtype, self.shape)
        self.body.assign(so_far, applied(function, so_far, self.term), self.size)
        return result if keepdims else result.moved(lambda x: x.squeeze(axes))


def _positions(shape: Sequence[int]) -> Array:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)


def _common_shape(values: Sequence[Any]) -> Shape:
    return np.broadcast_shapes(*(getattr(value, "shape", ()) for value in values))


def _common_type(values: Sequence[Any]) -> DType:
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def _where(one: Traced, condition: Any, *choices: Any) -> Traced:
    shape, dtype = _common_shape((condition, *choices)), _common_type(choices)
    terms = (one.operand(choice, dtype, shape) for choice in choices)
    operands = (one.operand(condition, np.dtype(bool), shape), *terms)
    return Traced(one.body, shape, Term("{0} ? {1} : {2}", dtype, operands))


def _clip(one: Traced, x: Any, low: Any, high: Any) -> Any:
    if low is None or high is None:
        return np.minimum(x, high) if low is None else np.maximum(x, low)
    return one.apply("clip", _common_type((x, low, high)), x, low, high)


def _concatenate(one: Traced, parts: Sequence[Any], axis: int) -> Traced:
    ends = np.cumsum([part.shape[axis] for part in parts]).tolist()
    shape = (*one.shape[:axis], ends[-1], *one.shape[axis + 1 :])
    result = one.body.buffer(_common_type(parts), shape)
    for part, start, end in zip(parts, [0, *ends], ends, strict=False):
        if start < end:
            np.take(result, range(start, end), axis).set(part)  # type: ignore[call-overload]
    return result


def _rows(x: Traced, axis: int, dtype: DType) -> tuple[str, Array]:
    """A buffer in which this axis comes last, and where each of its rows starts."""
    turned = x.moved(lambda values: np.moveaxis(values, axis, -1))
    name = x.body.storage.buffer(dtype, x.size)
    x.body.array(name, dtype, turned.shape).set(turned)
    return name, _positions(turned.shape)[..., :1]


def _take_along_axis(one: Traced, x: Traced, positions: Traced, axis: int) -> Traced:
    name, starts = _rows(x, axis, x.dtype)
    start = index(np.broadcast_to(np.moveaxis(starts, -1, axis), positions.shape))
    term = Term(f"{name}[{{0}} + {{1}}]", x.dtype, (start, positions.term))
    return Traced(x.body, positions.shape, term)


def _ranking(x: Traced, count: int, axis: int, *, largest: bool, last: bool = False) -> Traced:
    kind, dtype = ("", np.float64) if x.dtype.kind == "f" else ("_int", np.int64)
    name, starts = _rows(x, axis, np.dtype(dtype))
    ranks = x.body.storage.buffer(np.dtype(np.int64), starts.size * count)
    flags = f"{str(largest).lower()}, {str(last).lower()}"
    call = f"rank{kind}(&{name}[{{0}}], {x.shape[axis]}, &{ranks}[{{1}}], {count}, {flags})"
    rows = index(starts), index(count * np.arange(starts.size))
    x.body.run(Term(call, x.dtype, rows), starts.size)
    result = x.body.array(ranks, np.dtype(np.int64), (*starts.shape[:-1], count))
    return result.moved(lambda values: np.moveaxis(values, -1, axis))


def _count_thresholds(x: Traced, rows: Array, axis: int) -> Traced:
    channels = np.indices(x.shape, sparse=True)[axis] if len(rows) > 1 else 0
    start = index(np.broadcast_to(channels * rows.shape[1], x.shape))
    operands = start, converted(x.term, np.dtype(np.float64))
    call = f"thresholds_reached(&{{table}}[{{0}}], {rows.shape[1]}, {{1}})"
    term = Term(call, np.dtype(np.int32), operands, table=rows.astype(np.float64).ravel())
    return Traced(x.body, x.shape, term)


def _address(body: Body, x: Any, dtype: DType, starts: Array) -> Term:
    """Pointers to these elements of a constant, or of a tensor that is first stored in order."""
    if not isinstance(x, Traced):
        return Term("&{table}[{0}]", dtype, (index(starts),), table=np.ravel(x).astype(dtype))
    name, _ = _rows(x, -1, dtype)
    return Term(f"&{name}[{{0}}]", dtype, (index(starts),))


def _product(a: Any, b: Any) -> Traced:
    body, size = (a if isinstance(a, Traced) else b).body, a.shape[-1]
    dtype = np.result_type(a.dtype, b.dtype, np.float32)
    b = np.moveaxis(b, -1, -2)
    rows, columns = np.broadcast_arrays(
        _positions(a.shape)[..., :, None, 0], _positions(b.shape)[..., None, :, 0]
    )
    operands = _address(body, a, dtype, rows), _address(body, b, dtype, columns)
    call = f"dot{'f' * (dtype.itemsize < 8)}({{0}}, {{1}}, {size})"
    result = Traced(body, rows.shape, Term(call, np.dtype(np.float64), operands))
    result.store()
    return result


def _look_up(x: Any, positions: Traced) -> Traced:
    if isinstance(x, Traced):
        term = Term(f"{_rows(x, -1, x.dtype)[0]}[{{0}}]", x.dtype, (positions.term,))
    else:
        term = Term("{table}[{0}]", x.dtype, (positions.term,), table=x.ravel())
    return Traced(positions.body, positions.shape, term)


def _suppressed(boxes: Traced, scores: Traced, most: int, *limits: Any, centred: bool) -> Traced:
    body, (_, batches, classes, count), single = boxes.body, scores.shape, np.dtype(np.float32)
    shape = (1, batches * classes * most, 3)
    rows = body.storage.buffer(np.dtype(np.int64), math.prod(shape))
    arrays = (_rows(each, -1, single)[0] for each in (boxes, scores))
    arguments = [*arrays, rows, batches, classes, count, most, "{0}", "{1}", str(centred).lower()]
    operands = tuple(boxes.operand(limit.reshape(1), single, (1,)) for limit in limits)
    body.run(Term(f"suppress({', '.join(map(str, arguments))})", single, operands), 1)
    return body.array(rows, np.dtype(np.int64), shape)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "concatenate": _concatenate,
    "take_along_axis": _take_along_axis,
    "where": _where,
}
# In place of those of the driver's `operators` that sort, search or leave NumPy.
OPERATORS: dict[str, Callable[..., Traced]] = {
    "count_thresholds": _count_thresholds,
    "erf": lambda x: x.apply("erf", x.dtype, x),
    "look_up": _look_up,
    "product": _product,
    "ranking": _ranking,
    "suppressed": _suppressed,
}
