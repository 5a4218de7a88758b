"""Bounds of a cell's states over all steps, by interval arithmetic on its nodes."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import NodeProto

from finnlike.core.recurrent.layer import BLEND
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.expression import (
    ADD,
    MULTIPLY,
    Constant,
    Interval,
    X,
    bounds,
    call_bounds,
)
from finnlike.transformation.streamline.values.pointwise import pointwise

_Rule = Callable[[dict[str, Interval]], Interval]


def state_bounds(
    cell: Source, x: Interval, starts: Sequence[Interval], steps: int, slack: float
) -> list[tuple[float, float]]:
    """The least and greatest value of each state in any step.

    `x` and `starts` bound one row of the input and of the first states. Each step may leave a state
    off by `slack`.
    """
    rules = {node.output[0]: _rule(cell, node) for node in cell.model.graph.node}
    if BLEND[0] in rules:
        rules[cell.outputs[0]] = _blended
    states = list(starts)
    for _ in range(steps):
        known = dict(zip(cell.executor.input_names, (x, *states), strict=True))
        with np.errstate(all="ignore"):
            for name, rule in rules.items():
                known[name] = rule(known)
        wider = [
            (np.minimum(low, known[name][0] - slack), np.maximum(high, known[name][1] + slack))
            for (low, high), name in zip(states, cell.outputs, strict=True)
        ]
        if np.array_equal(wider, states):
            break
        states = wider
    return [(float(low.min()), float(high.max())) for low, high in states]


def _rule(cell: Source, node: NodeProto) -> _Rule:
    computed = [name for name in node.input if not cell.executor.is_constant(name)]
    x = computed[0]
    if node.op_type == "MatMul":
        weights = cell.reals(node.input[1])
        up, down = np.maximum(weights, 0), np.minimum(weights, 0)
        return lambda k: (k[x][0] @ up + k[x][1] @ down, k[x][1] @ up + k[x][0] @ down)
    if node.op_type == "Gather":
        places = cell.fixed(node.input[1]).values
        return lambda k: (k[x][0][places], k[x][1][places])
    if len(computed) == 1:
        arguments = [X if name == x else Constant(cell.reals(name)) for name in node.input]
        function = pointwise(node, arguments, ())
        return lambda k: bounds(function, *k[x])
    other = computed[1]
    if node.op_type == "Sub":
        return lambda k: (k[x][0] - k[other][1], k[x][1] - k[other][0])
    return lambda k: call_bounds({"Add": ADD, "Mul": MULTIPLY}[node.op_type], [k[x], k[other]])


def _blended(known: dict[str, Interval]) -> Interval:
    """Bounds of `new + share * (old - new)`, which is linear in each, so extreme at a corner.

    Taken node by node, the bounds would grow with every step.
    """
    shares, olds, news = (known[name] for name in BLEND)
    corners = [new + share * (old - new) for share in shares for old in olds for new in news]
    return np.min(corners, axis=0), np.max(corners, axis=0)
