"""The host's way from a float input to a narrow stream, as a few comparisons.

Rounded arithmetic with a constant is monotonic, and so is a quantizer. A chain of those is a
staircase, and comparing with its steps gives for every finite float32 just what the nodes give.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph import op_groups
from finnlike.core.graph.domains import QONNX_DOMAIN, domain_of
from finnlike.core.integers import IntArray
from finnlike.core.kernels.bisection import least_that
from finnlike.core.tensor_types import declared_type
from finnlike.dataflow.partition import Partition
from finnlike.runtime.frames import Array, Tensors

# With more steps than this, the nodes themselves are faster than the comparisons.
_MOST_STEPS = 7
_MOVING = {("", name) for name in (*op_groups.RESHAPING, "Transpose")}
_SHIFTING = {("", "Add"), ("", "Sub")}
_SCALING = {
    *(("", name) for name in ("Mul", "Div")),
    *((QONNX_DOMAIN, name) for name in ("Quant", "IntQuant", "BipolarQuant")),
}


@dataclass(frozen=True, eq=False)
class InputSteps:
    """A staircase that takes the place of the nodes between the input `source` and a stream."""

    source: str
    first: int  # the level below all thresholds
    rising: bool
    thresholds: Array
    order: IntArray | None  # where each element of the stream is in a frame, unless in its place

    def __call__(self, feed: Tensors) -> IntArray:
        """The stream, as (frames, elements) of int8."""
        values = feed[self.source].reshape(len(feed[self.source]), -1)
        levels = np.full(values.shape, self.first, np.int8)
        step = np.add if self.rising else np.subtract
        for threshold in self.thresholds:
            step(levels, (values >= threshold).view(np.int8), out=levels)
        return levels if self.order is None else levels.take(self.order, axis=1)


def input_steps(partition: Partition, executor: Executor, stream: str) -> InputSteps | None:
    """The staircase that gives this stream, or None unless one of few steps is proven to."""
    source, chain = _chain(partition.before, executor, stream)
    if source not in executor.input_names:
        return None
    tensor = declared_type(partition.frame, source)
    computing = [node for node in chain if _kind(node) not in _MOVING]
    if tensor.dtype != np.float32 or not computing or _kind(computing[-1]) != ("", "Cast"):
        return None
    *monotonic, cast = computing
    if not all(_is_monotonic(node, executor) for node in monotonic):
        return None

    def levels(values: Array) -> Array:
        return _through(computing, executor, values).ravel().astype(np.int64)

    extremes = np.finfo(np.float32).max * np.array([-1, 1], np.float32)
    ends = _through(monotonic, executor, extremes).ravel()
    # A cast is monotonic only between values that it keeps.
    kept = (ends == _through([cast], executor, ends)).all() and (abs(ends) <= 127).all()
    if not kept or abs(ends[1] - ends[0]) > _MOST_STEPS:
        return None
    first, last = map(int, ends)
    heights = np.arange(1, abs(last - first) + 1)
    if not heights.size:
        return None
    order = _order(chain, executor, tensor.shape)
    thresholds = least_that(lambda x: abs(levels(x) - first) >= heights, heights.shape)
    moved = (order != np.arange(order.size)).any()
    return InputSteps(source, first, last > first, thresholds, order if moved else None)


def _kind(node: NodeProto) -> tuple[str, str]:
    return domain_of(node), node.op_type


def _chain(
    nodes: Sequence[NodeProto], executor: Executor, tensor: str
) -> tuple[str, list[NodeProto]]:
    """The nodes that lead to the tensor by their first input alone, and where they start."""
    chain = []
    for node in reversed(nodes):
        if node.output[0] == tensor and node.input:
            if not all(map(executor.is_constant, node.input[1:])):
                break
            chain.append(node)
            tensor = node.input[0]
    return tensor, chain[::-1]


def _constants(node: NodeProto, executor: Executor) -> list[Array]:
    return [executor.constants[name] for name in node.input[1:]]


def _is_monotonic(node: NodeProto, executor: Executor) -> bool:
    """Whether the node is monotonic, treats all elements alike, and makes no NaN of infinity."""
    constants = _constants(node, executor)
    if not all(each.size == 1 and np.isfinite(each).all() for each in constants):
        return False
    return _kind(node) in _SHIFTING or (_kind(node) in _SCALING and bool(constants[0].all()))


def _through(nodes: Sequence[NodeProto], executor: Executor, values: Array) -> Array:
    for node in nodes:
        (values,) = executor.run_node(node, [values, *_constants(node, executor)])
    return values


def _order(chain: Sequence[NodeProto], executor: Executor, shape: Sequence[int]) -> IntArray:
    """For each element that leaves the chain, its position in an input of this shape."""
    positions = np.arange(np.prod(shape, dtype=int)).reshape(1, *shape)
    for node in chain:
        if _kind(node) in _MOVING:
            positions = _through([node], executor, positions)
        else:  # Broadcasting may add axes.
            rank = max((each.ndim for each in _constants(node, executor)), default=0)
            positions = positions[:, *[None] * (rank + 1 - positions.ndim)]
    return positions.ravel()
