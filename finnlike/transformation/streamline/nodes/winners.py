"""Differences such as `x - max(x)`, which are exactly zero for the winner.

The maximum takes its input on one scale. Unless the other side has the very same integers, that
zero becomes a rounding error, and a comparison with it finds no winner.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline.drafting.arithmetic import levelled, shortened
from finnlike.transformation.streamline.drafting.curves import settled
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.joins import concatenated
from finnlike.transformation.streamline.nodes.movement import MOVES
from finnlike.transformation.streamline.nodes.reductions import EXTREMES
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.forms import Affine, Curve, Live, Masked
from finnlike.transformation.streamline.values.pointwise import POINTWISE

_CHOOSING = {"Max", "Min", "TopK", *EXTREMES}
_PASSING = {*_CHOOSING, *MOVES, *POINTWISE}
_NEGATING = {"Div", "Mul", "Neg", "Sub"}
_FURTHEST = 8  # nodes between a difference and the tensor that both its sides stem from


def forks_of_differences(
    nodes: Iterable[NodeProto], is_constant: Callable[[str], bool]
) -> dict[str, str]:
    """For each difference such as `x - max(x)`, the tensor at which its two sides part."""
    producers = {name: node for node in nodes for name in node.output}
    forks = {}
    for name, node in producers.items():
        before = {producers[x].op_type for x in node.input if x in producers}
        subtracts = node.op_type == "Sub" or (node.op_type == "Add" and before & _NEGATING)
        if subtracts and not any(map(is_constant, node.input)):
            a, b = (_ancestors(side, producers, is_constant) for side in node.input)
            fork = next((each for each in a if each in b), None)
            if fork and (a[fork] or b[fork]):
                forks[name] = fork
    return forks


def _ancestors(
    name: str, producers: Mapping[str, NodeProto], is_constant: Callable[[str], bool]
) -> dict[str, bool]:
    """The tensors that lead to this one, nearest first, and whether a maximum lies between.

    A minimum or a TopK counts as one too.
    """
    found = last = {name: False}
    for _ in range(_FURTHEST):
        nodes = [(producers[x], chosen) for x, chosen in last.items() if x in producers]
        last = {
            x: chosen or node.op_type in _CHOOSING
            for node, chosen in nodes
            if node.op_type in _PASSING
            for x in node.input
            if x and not is_constant(x) and x not in found
        }
        found = found | last
    return found


def level_fork(source: Source, name: str) -> None:
    """Gives the tensor a form that neither a maximum nor a sum has to round again."""
    value = source.values[name]
    if isinstance(value, Masked):
        source.values[name] = replace(value, shown=_level(source.draft, value.shown))
    elif isinstance(value, Affine | Curve):
        source.values[name] = _level(source.draft, value)


def level_operands(source: Source, node: NodeProto) -> None:
    """Gives the operands of a Max or Min one common scale, so that it rounds none of them."""
    shape = source.shape(node.output[0])
    names = [x for x in node.input if isinstance(source.value(x), Affine | Curve)]
    if len(names) > 1 and all(source.shape(x) == shape for x in names):
        parts = [source.affine(x).moved(lambda array: array[..., None]) for x in names]
        stack = _level(source.draft, concatenated(source.draft, parts, len(shape)))
        for number, name in enumerate(names):
            source.values[name] = stack.moved(partial(np.take, indices=number, axis=-1))


def _level(draft: Draft, value: Live) -> Affine:
    axes = tuple(range(len(value.view.shape)))
    return shortened(draft, levelled(draft, settled(draft, value), axes, bias=True))
