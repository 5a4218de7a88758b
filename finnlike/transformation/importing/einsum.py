"""Writes an Einsum as matrix products between moves, two operands at a time."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto

from finnlike.core.graph.nodes import attributes, describe
from finnlike.errors import InputError
from finnlike.transformation.importing.rewriter import Rewriter

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class _Operand:
    """A tensor with a label for each axis. Those of an ellipsis are numbered from its end."""

    name: str
    labels: list[str]


def expand_einsum(node: NodeProto, rewriter: Rewriter) -> bool:
    """Emits the nodes for an Einsum, and tells whether this is one."""
    if node.domain or node.op_type != "Einsum":
        return False
    operands, wanted = _read_equation(node, [rewriter.shape(name) for name in node.input])
    steps = _Steps(node, rewriter)
    pending = [steps.diagonal(operand) for operand in operands]
    # A computed operand leads, so that weights meet it one by one, each with its own quantizer.
    pending.sort(key=lambda operand: not rewriter.is_computed(operand.name))
    result = pending.pop(0)
    while pending:
        related = (n for n, other in enumerate(pending) if {*other.labels} & {*result.labels})
        other = pending.pop(next(related, 0))
        needed = {*wanted, *(label for operand in pending for label in operand.labels)}
        result = steps.product(result, other, needed, is_last=not pending)
    result = steps.summed(result, set(wanted))
    rewriter.add(node, "Identity", [steps.ordered(result, wanted)], output=node.output[0])
    return True


def _read_equation(
    node: NodeProto, shapes: Sequence[tuple[int, ...]]
) -> tuple[list[_Operand], list[str]]:
    """The operands, and the labels of the result."""
    equation = attributes(node).get("equation", "")

    def refusal(reason: str) -> InputError:
        return InputError(
            f"{describe(node)}: the equation {equation!r} {reason}; check it against the shapes "
            + ", ".join(str(list(shape)) for shape in shapes)
        )

    def labels_of(term: str, hidden: int) -> list[str]:
        if not (parts := _TERM.fullmatch(term)):
            raise refusal(f"has the malformed term {term!r}")
        ellipsis = (f".{n}" for n in reversed(range(hidden if parts[2] else 0)))
        return [*parts[1], *ellipsis, *parts[3]]

    left, explicit, right = equation.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(shapes):
        raise refusal("does not have one term for each input")
    operands, most_hidden = [], 0
    sizes: dict[str, int] = {}
    for name, term, shape in zip(node.input, terms, shapes, strict=True):
        hidden = len(shape) - len(labels_of(term, 0))
        labels, most_hidden = labels_of(term, hidden), max(most_hidden, hidden)
        if len(labels) != len(shape):
            raise refusal(f"does not name each axis of {name!r}")
        own = dict(zip(labels, shape, strict=True))
        for label, size in zip(labels, shape, strict=True):
            if size != own[label] or len({size, sizes.get(label, 1), 1}) > 2:
                raise refusal("gives one label to axes of different sizes")
            sizes[label] = max(size, sizes.get(label, 1))
        operands.append(_Operand(name, labels))
    if not explicit:
        once = (x for x, count in Counter(left).items() if count == 1 and x.isalpha())
        right = "..." + "".join(sorted(once))
    wanted = labels_of(right, most_hidden)
    if len(set(wanted)) < len(wanted) or not sizes.keys() >= set(wanted):
        raise refusal("has a label in its result twice, or only there")
    return operands, wanted


class _Steps:
    """Emits the nodes of an Einsum's steps.

    They are the same for any batch size, since the check of an open batch compares two sizes.
    """

    def __init__(self, node: NodeProto, rewriter: Rewriter) -> None:
        self._node, self._rewriter = node, rewriter

    def ordered(self, x: _Operand, labels: Sequence[str]) -> str:
        return self._rewriter.transposed(self._node, x.name, [*map(x.labels.index, labels)])

    def diagonal(self, x: _Operand) -> _Operand:
        """The operand's diagonal along each label that it repeats."""
        for label, count in Counter(x.labels).items():
            if count > 1:
                order = sorted(range(len(x.labels)), key=lambda axis: x.labels[axis] == label)
                others, size = [each for each in x.labels if each != label], self._sizes(x)[label]
                last = self._rewriter.transposed(self._node, x.name, order)
                flat = self._rewriter.reshaped(self._node, last, [*[0] * len(others), -1])
                picks = np.ravel_multi_index([np.arange(size)] * count, [size] * count)
                x = _Operand(self._with("Gather", flat, picks, axis=-1), [*others, label])
        return x

    def summed(self, x: _Operand, kept: set[str]) -> _Operand:
        if not (axes := [axis for axis, label in enumerate(x.labels) if label not in kept]):
            return x
        total = self._with("ReduceSum", x.name, axes, keepdims=0)
        return _Operand(total, [label for label in x.labels if label in kept])

    def product(self, a: _Operand, b: _Operand, needed: set[str], *, is_last: bool) -> _Operand:
        """The product of two operands, summed over the labels that are not `needed` later."""
        of_a, of_b = self._sizes(a), self._sizes(b)
        # A sum over an axis that the other operand broadcasts concerns only this one.
        kept = needed | {label for label in a.labels if of_a[label] == of_b.get(label)}
        if b.name in self._rewriter.walk.values:  # Sums of plain weights would leave their grid.
            kept |= of_b.keys() - of_a.keys()
        a, b = self.summed(a, kept), self.summed(b, kept)
        inner = [label for label in a.labels if label not in needed]
        shared = [label for label in a.labels if label in needed and label in b.labels]
        rows = [label for label in a.labels if label not in b.labels]
        columns = [label for label in b.labels if label not in a.labels]
        name = self._node.name if is_last else ""
        if not inner:
            labels = [*a.labels, *columns]
            factors = [self._grouped(x, [[each] for each in labels]) for x in (a, b)]
            return _Operand(self._rewriter.add(self._node, "Mul", factors, name=name), labels)
        # Rows keep their own axes, one of which may be the batch. MatMul broadcasts over them.
        last_row = rows[-1:] if rows[1:] or a.labels[0] not in rows or not shared else []
        outer = [label for label in rows if label not in last_row] + shared
        left = self._grouped(a, [*([label] for label in outer), last_row, inner])
        right = self._grouped(b, [*([label] for label in shared), inner, columns])
        result = self._rewriter.add(self._node, "MatMul", [left, right], name=name)
        if len(last_row) != 1 or len(columns) != 1:
            shape = [*[0] * (len(outer) + len(last_row)), *(of_b[label] for label in columns)]
            result = self._rewriter.reshaped(self._node, result, shape)
        return _Operand(result, [*outer, *last_row, *columns])

    def _grouped(self, x: _Operand, groups: Sequence[Sequence[str]]) -> str:
        """The operand with one axis for each group of labels. Those it lacks count as size 1."""
        sizes = self._sizes(x)
        groups = [[label for label in group if label in sizes] for group in groups]
        name = self.ordered(x, [label for group in groups for label in group])
        if all(len(group) == 1 for group in groups):
            return name
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return self._rewriter.reshaped(self._node, name, shape)

    def _sizes(self, x: _Operand) -> dict[str, int]:
        return dict(zip(x.labels, self._rewriter.shape(x.name), strict=True))

    def _with(self, op_type: str, x: str, integers: np.typing.ArrayLike, **stated: Any) -> str:
        constant = self._rewriter.constant(self._node, op_type, integers, np.int64)
        return self._rewriter.add(self._node, op_type, [x, constant], **stated)
