"""Differences such as `x - max(x)`, which are exactly zero for the winner.

The maximum takes its input on one scale. Unless the other side has the very same integers, that
zero becomes a rounding error, and a comparison with it finds no winner.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from onnx import NodeProto

from finnlike.transformation.streamline._arithmetic import levelled, shortened
from finnlike.transformation.streamline._curves import settled
from finnlike.transformation.streamline._fabric import Fabric
from finnlike.transformation.streamline._movement import MOVES
from finnlike.transformation.streamline._pointwise import POINTWISE
from finnlike.transformation.streamline._reductions import EXTREMES
from finnlike.transformation.streamline._values import Affine, Live, Masked

_CHOOSING = {"Max", "Min", "TopK", *EXTREMES}
_PASSING = {*_CHOOSING, *MOVES, *POINTWISE}
_FURTHEST = 8  # nodes between a difference and the tensor that both its sides stem from


def forks_of_differences(
    nodes: Iterable[NodeProto], is_constant: Callable[[str], bool]
) -> dict[str, str]:
    """For each such difference, the tensor at which its two sides part."""
    producers = {name: node for node in nodes for name in node.output}
    forks = {}
    for name, node in producers.items():
        if node.op_type == "Sub" and not any(map(is_constant, node.input)):
            a, b = (_ancestors(side, producers, is_constant) for side in node.input)
            fork = next((each for each in a if each in b), None)
            if fork and (a[fork] or b[fork]):
                forks[name] = fork
    return forks


def _ancestors(
    name: str, producers: Mapping[str, NodeProto], is_constant: Callable[[str], bool]
) -> dict[str, bool]:
    """Nearest first, each with whether a choice lies between it and the tensor."""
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


def on_one_scale(fabric: Fabric, value: Live | Masked) -> Affine | Masked:
    """In a form that neither a maximum nor a sum has to round again."""
    if isinstance(value, Masked):
        return replace(value, shown=_level(fabric, value.shown))
    return _level(fabric, value)


def _level(fabric: Fabric, value: Live) -> Affine:
    axes = tuple(range(len(value.view.shape)))
    return shortened(fabric, levelled(fabric, settled(fabric, value), axes, bias=True))
