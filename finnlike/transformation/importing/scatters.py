"""Writes a scatter with constant indices as a Gather of each target's updates, and a reduction."""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes, describe
from finnlike.errors import InputError
from finnlike.transformation.importing.rewriter import Rewriter

SCATTERS = ("ScatterElements", "ScatterND")

_Indices = NDArray[np.int64]
_REDUCERS = {"add": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
# ReduceMax and ReduceMin take their axes as an input from here on.
_OPSET_OF_EXTREMES = 18
# Lists of updates are filled up to one length, unless that takes this many times the reads.
_MOST_WASTE = 3


def expand_scatter(node: NodeProto, rewriter: Rewriter) -> bool:
    """Emits the nodes for a scatter with constant indices, and tells whether this is one.

    They flatten the data, so any batch must be 1 by now.
    """
    if node.domain or node.op_type not in SCATTERS or node.input[1] not in rewriter.walk.values:
        return False
    (data, indices, updates), shape = node.input, rewriter.shape(node.input[0])
    reduction = attributes(node).get("reduction", "none")
    if reduction in ("max", "min") and rewriter.walk.opset < _OPSET_OF_EXTREMES:
        raise InputError(
            f"{describe(node)} has the reduction {reduction!r}, which its opset lacks; "
            f"export the model at opset {_OPSET_OF_EXTREMES} or later"
        )
    if reduction == "mean" and rewriter.dtype(data).kind in "biu":
        raise InputError(f"{describe(node)} takes the mean of integers; cast them to float first")
    targets = _targets(node, shape, rewriter.value(node, indices), rewriter.shape(updates))
    width = _row_width(targets, shape)
    result = data
    if targets.size:
        rows = _Rows(node, rewriter, math.prod(shape) // width, width)
        result = rewriter.reshaped(
            node, rows.scattered(targets[::width] // width, reduction), shape
        )
    rewriter.add(node, "Identity", [result], output=node.output[0])
    return True


def _targets(
    node: NodeProto, shape: tuple[int, ...], indices: _Indices, updates: tuple[int, ...]
) -> _Indices:
    """For each element of the updates, its position in the flattened data."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    try:
        if node.op_type == "ScatterND":
            targets = positions[tuple(np.moveaxis(indices, -1, 0))]
        else:
            coordinates: list[_Indices] = list(np.indices(indices.shape, sparse=True))
            coordinates[attributes(node).get("axis", 0)] = indices
            targets = positions[tuple(coordinates)]
    except IndexError as error:
        raise InputError(f"{describe(node)} has an index beyond its data: {error}") from None
    if targets.shape != updates:
        raise InputError(
            f"{describe(node)} needs updates of the shape {list(targets.shape)}, not "
            f"{list(updates)}; check the model's input shapes"
        )
    return np.ravel(targets)


def _row_width(targets: _Indices, shape: tuple[int, ...]) -> int:
    """The elements of as many last axes as always move together."""

    def move_together(width: int) -> bool:
        if targets.size % width:
            return False
        rows = targets.reshape(-1, width)
        return bool((rows == rows[:, :1] // width * width + np.arange(width)).all())

    return next(filter(move_together, (math.prod(shape[a:]) for a in range(len(shape) + 1))))


class _Rows:
    """The node's data as `count` rows, and its updates as rows of the same width."""

    def __init__(self, node: NodeProto, rewriter: Rewriter, count: int, width: int) -> None:
        self._node, self._rewriter, self._count = node, rewriter, count
        self._data, self._updates = (
            rewriter.reshaped(node, name, [-1, width]) for name in node.input[::2]
        )
        values = rewriter.walk.values.get(self._data)
        uniform = values is not None and (values == values.flat[0]).all()
        self._fill = values.flat[0] if values is not None and uniform else None

    def scattered(self, targets: _Indices, reduction: str) -> str:
        """Emits the scatter, and names its result. `targets` has a row for each update."""
        if reduction == "mean":  # The data counts as one more update.
            counts = 1 + np.bincount(targets, minlength=self._count)[:, None]
            dtype = self._rewriter.dtype(self._data)
            divisors = self._rewriter.constant(self._node, "counts", counts, dtype)
            return self._add("Div", self.scattered(targets, "add"), divisors)
        # A table is the updates and then one more row, or else all rows of the data.
        beyond = np.full(self._count, len(targets))
        if reduction in ("add", "mul"):
            neutral = int(reduction == "mul")
            total = self._reduced(self._padded(neutral), targets, beyond, reduction)
            if self._fill == neutral:
                return total
            return self._add(reduction.capitalize(), total, self._data)
        if self._fill is None:
            table = self._add("Concat", self._updates, self._data, axis=0)
            beyond += np.arange(self._count)
        else:
            table = self._padded(self._fill)
        if reduction != "none":
            return self._reduced(table, targets, beyond, reduction)
        # Of several updates of a row, the last one counts.
        last = np.full(self._count, -1)
        np.maximum.at(last, targets, np.arange(len(targets)))
        if last.min() >= 0 and self._rewriter.is_computed(self._updates):
            return self._gathered(self._updates, last)
        return self._gathered(table, np.where(last < 0, beyond, last))

    def _reduced(self, table: str, targets: _Indices, fillers: _Indices, reduction: str) -> str:
        """For each row, the reduction of its updates. An extreme takes in its filler too."""
        counts = np.bincount(targets, minlength=self._count)
        order, firsts = np.argsort(targets, kind="stable"), np.cumsum(counts) - counts
        lengths = np.maximum(counts + (reduction in ("max", "min")), 1)
        # A graph's hubs would else lengthen the lists of all its nodes.
        wasteful = lengths.max() * self._count > _MOST_WASTE * lengths.sum()
        classes = np.ceil(np.log2(lengths) / 2) * wasteful
        parts = []
        for rows in (np.flatnonzero(classes == each) for each in np.unique(classes)):
            place = np.arange(lengths[rows].max())
            updates = order.take(firsts[rows, None] + place, mode="clip")
            lists = np.where(place < counts[rows, None], updates, fillers[rows, None])
            parts.append(self._of_lists(table, lists, reduction))
        if len(parts) == 1:
            return parts[0]
        places = np.argsort(np.argsort(classes, kind="stable"))
        return self._gathered(self._add("Concat", *parts, axis=0), places)

    def _of_lists(self, table: str, lists: _Indices, reduction: str) -> str:
        if reduction == "mul":
            factors = (self._gathered(table, column) for column in lists.T)
            return reduce(lambda a, b: self._add("Mul", a, b), factors)
        terms = self._gathered(table, lists)
        return self._add(_REDUCERS[reduction], terms, self._integers("axes", [1]), keepdims=0)

    def _padded(self, value: ArrayLike) -> str:
        rewriter = self._rewriter
        fill = rewriter.constant(self._node, "fill", value, rewriter.dtype(self._updates))
        return self._add("Pad", self._updates, self._integers("pads", [0, 0, 1, 0]), fill)

    def _gathered(self, table: str, rows: _Indices) -> str:
        return self._add("Gather", table, self._integers("rows", rows))

    def _integers(self, role: str, values: ArrayLike) -> str:
        return self._rewriter.constant(self._node, role, values, np.int64)

    def _add(self, op_type: str, *inputs: str, **stated: Any) -> str:
        return self._rewriter.add(self._node, op_type, inputs, **stated)
