"""C expressions for one element of a frame, and NumPy's elementwise functions as such."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from finnlike.backend.driver.host_code.values import Array, Untranslatable

DType = np.dtype[Any]
INDEX = np.dtype(np.int64)

_HALF = np.dtype(np.float16)
_TYPES = {"bool": "bool", "float16": "float", "float32": "float", "float64": "double"}
_TYPES |= {name: f"{name}_t" for name in ("int8", "int16", "int32", "int64")}
_TYPES |= {name: f"{name}_t" for name in ("uint8", "uint16", "uint32")}

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*"}
_COMPARISONS = {"equal": "==", "greater": ">", "greater_equal": ">=", "less": "<"}
_COMPARISONS |= {"less_equal": "<="}
_LOGIC = {"bitwise_and": "{0} && {1}", "bitwise_or": "{0} || {1}", "bitwise_xor": "{0} != {1}"}
_LOGIC |= {"invert": "!{0}", "maximum": "{0} || {1}", "minimum": "{0} && {1}"}
# Of math.h and of operators.h. For floats, each name ends in an f.
_FUNCTIONS = {
    **{name: name for name in ("ceil", "copysign", "cos", "exp", "exp2", "expm1", "floor", "log")},
    **{name: name for name in ("rint", "sin", "sqrt", "tanh", "trunc", "erf", "clip", "sign")},
    **{name: name for name in ("logaddexp", "maximum", "minimum")},
    **{"absolute": "fabs", "arctan": "atan", "power": "pow", "fmod": "fmod"},
}
_OF_FLOATS = {"divide": "{0} / {1}", "negative": "-{0}", "reciprocal": "1 / {0}"}
_OF_FLOATS |= {"square": "{0} * {0}"}
# Of operators.h, where each name ends in _int.
_OF_INTEGERS = ("absolute", "clip", "floor_divide", "fmod", "maximum", "minimum", "sign")


@dataclass(frozen=True, eq=False)
class Term:
    """A C expression for one element of a tensor.

    `pattern` has {0}, {1} and so on for the operands, and {table} for the name of `table`. A term
    with `positions` is a number for each element: an index, which the loops will make.
    """

    pattern: str
    dtype: DType
    operands: tuple["Term", ...] = ()
    positions: Array | None = None
    table: Array | None = None
    node: str | None = None  # whose result it is

    @cached_property
    def parts(self) -> set["Term"]:
        return {self}.union(*(operand.parts for operand in self.operands))

    @property
    def is_plain(self) -> bool:
        """Whether it is a number or an element of an array, and so costs nothing to repeat."""
        return all(operand.positions is not None for operand in self.operands)

    def reordered(self, order: Array, done: dict["Term", "Term"]) -> "Term":
        """Element n of the result is element `order[n]` of this."""
        if self not in done:
            done[self] = replace(
                self,
                operands=tuple(operand.reordered(order, done) for operand in self.operands),
                positions=None if self.positions is None else self.positions[order],
            )
        return done[self]


def c_type(dtype: DType) -> str:
    """The C type that holds these values. A float16 is held in a float."""
    if dtype.name not in _TYPES:
        raise Untranslatable(f"it has no {dtype.name}")
    return _TYPES[dtype.name]


def literal(value: np.generic) -> str:
    if value.dtype.kind == "b":
        return str(bool(value)).lower()
    if value.dtype.kind != "f":
        return "INT64_MIN" if value.item() == -(2**63) else str(value)
    if not np.isfinite(value):
        return str(value).upper().replace("INF", "INFINITY")
    return repr(value.item()) if value.itemsize == 8 else f"{value.astype(np.float32)!s}f"


def index(positions: Array) -> Term:
    return Term("", INDEX, positions=positions.astype(np.int32, copy=False).ravel())


def element(array: str, dtype: DType, positions: Array) -> Term:
    return Term(f"{array}[{{0}}]", dtype, (index(positions),))


def constant(values: Array, shape: tuple[int, ...]) -> Term:
    """A term for these values, broadcast to this shape."""
    flat = values.ravel()
    if flat.tobytes() == flat[:1].tobytes() * flat.size:
        return Term(literal(flat[0]), flat.dtype)
    positions = np.broadcast_to(np.arange(flat.size).reshape(values.shape), shape)
    return Term("{table}[{0}]", flat.dtype, (index(positions),), table=flat)


def converted(term: Term, dtype: DType) -> Term:
    if term.dtype == dtype:
        return term
    pattern = f"({c_type(dtype)}){{0}}"
    if dtype.kind == "b":
        pattern = "{0} != 0"
    elif dtype == _HALF:
        pattern = "to_float16((double){0})"
    elif term.dtype.kind == "f" and dtype.kind != "f":
        # A plain cast is undefined for NaN, and for a value that does not fit.
        helper = "to_int32" if np.can_cast(dtype, np.int32) else "to_int64"
        pattern = f"({c_type(dtype)}){helper}({{0}})"
    return Term(pattern, dtype, (term,))


def applied(function: str, *operands: Term) -> Term:
    """The NumPy function of this name, on operands of one type."""
    dtype = operands[0].dtype
    arguments = ", ".join(f"{{{n}}}" for n in range(len(operands)))
    if function in _COMPARISONS:
        return Term(f"{{0}} {_COMPARISONS[function]} {{1}}", np.dtype(bool), operands)
    if dtype.kind == "b":
        pattern = _LOGIC.get(function)
    elif dtype.kind == "f":
        pattern = _OF_FLOATS.get(function)
        if function in _ARITHMETIC:
            pattern = f"{{0}} {_ARITHMETIC[function]} {{1}}"
        elif function in _FUNCTIONS:
            pattern = f"{_FUNCTIONS[function]}{'f' * (dtype.itemsize < 8)}({arguments})"
        if pattern and dtype == _HALF:
            pattern = f"to_float16({pattern})"
    else:
        # Unsigned, since only that may overflow.
        narrow, wide = f"({c_type(dtype)})", f"(uint{max(32, 8 * dtype.itemsize)}_t)"
        pattern = f"{narrow}{function}_int({arguments})" if function in _OF_INTEGERS else None
        if function in _ARITHMETIC:
            pattern = f"{narrow}({wide}{{0}} {_ARITHMETIC[function]} {wide}{{1}})"
        elif function == "negative":
            pattern = f"{narrow}(0 - {wide}{{0}})"
    if pattern is None:
        raise Untranslatable(f"it lacks NumPy's {function} of {dtype.name}")
    return Term(pattern, dtype, operands)
