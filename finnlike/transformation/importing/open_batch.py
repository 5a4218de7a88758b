"""Checks that a symbolic first axis is a batch: that each row along it is computed on its own.

The model is walked twice, with one row and with several. Each node must then do to each of the
rows what it does to the single one. The rules for a fixed batch settle that for most nodes. A node
that they do not cover, or whose constants derive from the axis's size, is tried on random values.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, helper

from finnlike.core.graph import op_groups
from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import TensorType, standard_opset
from finnlike.errors import InputError
from finnlike.transformation.allowances import LEAST_MASK
from finnlike.transformation.importing.batch import batch_axis_after
from finnlike.transformation.type_walk import TypeWalk

# Operators whose inputs, but for the first, say where elements go.
_STEERED = op_groups.RESHAPING | {"Expand", "Resize", "Slice", "Tile"}
USUAL_ROWS = (5, 2)
_TRIALS = 3
_TO_THE_END = 2**31 - 1


class _Place(NamedTuple):
    """Where the rows are in a tensor: they take turns along `axis`, with `run` indices each."""

    axis: int
    run: int

    def joined(self, rows: list[Array]) -> Array:
        shape = rows[0].shape
        before, after = shape[: self.axis], shape[self.axis + 1 :]
        turns = [row.reshape(*before, -1, self.run, *after) for row in rows]
        return np.stack(turns, self.axis + 1).reshape(*before, -1, *after)


def other_row_counts(one: TypeWalk) -> list[int]:
    """The sizes that an axis of 1 is broadcast to. The model may take just that many rows."""
    sizes: dict[int, None] = {}
    for node in one.model.graph.node:
        if node.op_type in op_groups.BROADCASTING | {"Expand", "MatMul"}:
            result = one.type_of(node.output[0]).shape
            for name in (name for name in node.input if name not in one.values):
                pairs = zip(one.type_of(name).shape[::-1], result[::-1], strict=False)
                sizes.update((size, None) for own, size in pairs if own == 1 < size)
    return list(sizes)


def keep_batch_in_squeezes(source: ModelWrapper, many: TypeWalk) -> bool:
    """Names the axes of each Squeeze that names none, and tells whether there was one.

    It would otherwise drop a batch of one too.
    """
    opset, found = standard_opset(source), False
    squeezes_all = {
        node.name
        for node in many.model.graph.node
        if node.op_type == "Squeeze" and not any(many.type_of(x).size for x in node.input[1:])
    }
    for node in (node for node in source.graph.node if node.name in squeezes_all):
        found, shape = True, many.type_of(node.input[0]).shape
        axes = [axis for axis, size in enumerate(shape) if size == 1]
        del node.attribute[:], node.input[1:]
        if not axes:
            node.op_type = "Identity"
        elif opset < 13:
            node.attribute.append(helper.make_attribute("axes", axes))
        else:
            node.input.append(many.names.fresh(f"{node.name}_axes"))
            source.set_initializer(node.input[1], np.array(axes, np.int64))
    return found


def check_rows_stay_apart(one: TypeWalk, many: TypeWalk, inputs: Collection[str]) -> None:
    """Refuses a model in which a node mixes rows, or depends on their number.

    `inputs` have a symbolic first axis, of size 1 in `one` and of a larger size in `many`.
    """
    first = next(iter(inputs))

    def refusal(reason: str) -> InputError:
        shape = ",".join(map(str, one.type_of(first).shape))
        return InputError(
            f"the symbolic first axis of input {first!r} is no batch axis, because {reason}; "
            "export the model with a leading axis of 1 before it, and give it a size. If the model "
            f"is meant for one row at a time, say so with --input-shape {first}={shape} "
            "(in Python, input_shape)"
        )

    rows = Rows(one, many, inputs)
    singles = {node.name: node for node in one.model.graph.node}
    for node in many.model.graph.node:
        if not rows.follow(node, singles.get(node.name)):
            raise refusal(f"{describe(node)} may mix its rows, or depends on their number")
    for name in (port.name for port in many.model.graph.output):
        if not rows.lead(name):
            raise refusal(f"output {name!r} does not begin with that axis")


class Rows:
    """Follows the rows of some inputs through two walks: with one row, and with several."""

    def __init__(self, one: TypeWalk, many: TypeWalk, inputs: Collection[str]) -> None:
        self._one, self._many = one, many
        self._count = many.type_of(next(iter(inputs))).shape[0]
        self._places = dict.fromkeys(inputs, _Place(0, 1))
        self._random = np.random.default_rng(0)

    def place(self, name: str) -> tuple[int, int] | None:
        """The axis along which a tensor's rows take turns, and the indices in each turn."""
        return self._places.get(name)

    def lead(self, output: str) -> bool:
        """Whether the output has one row after another, or is the same for any number of them."""
        if output in self._places:
            return self._places[output].axis == 0 and self._is_outermost(output)
        if output not in self._many.values:
            return self._one.type_of(output) == self._many.type_of(output)
        alone, together = self._one.values.get(output), self._many.values[output]
        if alone is None or _same(alone, together):
            return alone is not None
        return alone.ndim > 0 and _same(np.concatenate([alone] * self._count), together)

    def follow(self, node: NodeProto, single: NodeProto | None) -> bool:
        """Notes where the rows are in the node's outputs, unless it may not keep them apart."""
        if single is None or _outline(single, self._one) != _outline(node, self._many):
            return False
        derived = [
            (position, alone, together)
            for position, (own, name) in enumerate(zip(single.input, node.input, strict=True))
            if (together := self._many.values.get(name)) is not None
            and not _same(alone := self._one.values[own], together)
        ]
        carried = {name: self._places[name] for name in node.input if name in self._places}
        if not (carried or derived):
            return True
        for position, alone, together in derived:
            if not ((position and node.op_type in _STEERED) or self._repeats(alone, together)):
                return False
        if self._reaches_far(node, single):
            return False
        choices = [
            self._choices(self._one.type_of(own).shape, self._many.type_of(name).shape)
            for own, name in zip(single.output, node.output, strict=True)
            if name
        ]
        if not all(choices):
            return False
        if not (self._follows_a_rule(node, carried, bool(derived), choices)):
            # A result that saturates fits several places. Most nodes leave the rows where they are.
            runs = {place.run for place in carried.values()}
            tried = self._tried(node, single, choices)
            choices = [sorted(places, key=lambda p: p.run not in runs) for places in tried]
        outputs = zip(filter(None, node.output), choices, strict=True)
        self._places.update((name, places[0]) for name, places in outputs if places)
        return all(choices)

    def _is_outermost(self, name: str) -> bool:
        axis, run = self._places[name]
        return run * self._count == self._many.type_of(name).shape[axis]

    def _choices(self, alone: tuple[int, ...], together: tuple[int, ...]) -> list[_Place]:
        """Where the rows can be in a tensor of these two shapes, the outermost place first."""
        return [
            _Place(axis, int(run))
            for axis, size in enumerate(alone)
            if together == (*alone[:axis], size * self._count, *alone[axis + 1 :])
            for run in size // (np.flatnonzero(size % np.arange(1, size + 1) == 0) + 1)
        ]

    def _repeats(self, alone: Array, together: Array) -> bool:
        places = self._choices(alone.shape, together.shape)
        return any(_same(place.joined([alone] * self._count), together) for place in places)

    def _reaches_far(self, node: NodeProto, single: NodeProto) -> bool:
        """Whether it may tell rows apart only when there are more of them than are tried here."""
        if node.op_type == "ScatterElements":  # Indices that do not grow cover only the first rows.
            shapes = (
                self._one.type_of(single.input[1]).shape,
                self._many.type_of(node.input[1]).shape,
            )
            return shapes[0] == shapes[1]
        place = self._places.get(node.input[0]) if node.input else None
        if place is None:
            return False
        if node.op_type in op_groups.PER_SAMPLE:
            return place.axis > 0
        rank = len(self._many.type_of(node.input[0]).shape)
        if node.op_type == "ScatterND":
            return place.axis < self._many.type_of(node.input[1]).shape[-1]
        if node.op_type == "Trilu":
            return place.axis >= rank - 2
        if node.op_type != "Slice":
            return False
        ends, axes = (self._many.values.get(name) for name in (*node.input, "")[2:4])
        if ends is None:
            return True
        along = (np.arange(len(ends)) if axes is None else axes % rank) == place.axis
        fixed = ends == self._one.values[single.input[2]]
        return bool((along & fixed & (ends < _TO_THE_END)).any())

    def _follows_a_rule(
        self,
        node: NodeProto,
        carried: dict[str, _Place],
        derived: bool,
        choices: list[list[_Place]],
    ) -> bool:
        steered_only = node.op_type in op_groups.RESHAPING or not derived
        if not (carried and steered_only and all(map(self._is_outermost, carried))):
            return False
        axes = {name: place.axis for name, place in carried.items()}
        axis = batch_axis_after(node, self._many, self._count, axes)
        return all(places[0].axis == axis for places in choices)

    def _tried(
        self, node: NodeProto, single: NodeProto, choices: list[list[_Place]]
    ) -> list[list[_Place]]:
        """Those places of each output at which the rows come out as they do on their own."""
        for _ in range(_TRIALS):
            operands = [
                self._operand(*names) for names in zip(single.input, node.input, strict=True)
            ]
            try:
                together = self._many.run(node, [joined for _, joined in operands])
                rows = zip(*(each for each, _ in operands), strict=True)
                alone = [self._one.run(single, list(row)) for row in rows]
            except InputError:
                return [[] for _ in choices]
            used = [position for position, name in enumerate(node.output) if name]
            choices = [
                [p for p in places if _close(p.joined([y[n] for y in alone]), together[n])]
                for n, places in zip(used, choices, strict=True)
            ]
        return choices

    def _operand(self, own: str, name: str) -> tuple[list[Array | None], Array | None]:
        """A value of an input for each row on its own, and for all of them together."""
        if not name or name in self._many.values:
            return [self._one.values.get(own)] * self._count, self._many.values.get(name)
        if name not in self._places:
            shared = self._drawn(self._one.type_of(own))
            return [shared] * self._count, shared
        rows = [self._drawn(self._one.type_of(own)) for _ in range(self._count)]
        return list(rows), self._places[name].joined(rows)

    def _drawn(self, tensor: TensorType) -> Array:
        """Random values of this type. Integers may be indices, so they stay small."""
        if "float" in tensor.dtype.name:
            return np.asarray(self._random.uniform(0.1, 2, tensor.shape)).astype(tensor.dtype)
        return np.asarray(self._random.integers(0, 2, tensor.shape)).astype(tensor.dtype)


def _outline(node: NodeProto, walk: TypeWalk) -> tuple[object, ...]:
    constant = [name in walk.values for name in node.input]
    return node.op_type, list(node.attribute), constant, len(node.output)


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.tobytes() == b.tobytes()


def _close(a: Array, b: Array) -> bool:
    """Whether two results agree but for noise: with more rows, sums may take another order."""
    if a.shape != b.shape or "float" not in a.dtype.name:
        return _same(a, b)
    noise = 1e-2 if a.dtype.itemsize < 4 else 1e-4
    a, b = a.astype(np.float64), b.astype(np.float64)
    size = np.abs(a[np.abs(a) < LEAST_MASK]).max(initial=0)
    return bool(np.allclose(a, b, rtol=noise, atol=noise * size, equal_nan=True))
