"""The source model's tensors on some frames, and what its nodes make of other values."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import padded
from finnlike.core.kernels.interpolation import Interpolation, interpolations
from finnlike.runtime.frames import Array, Tensors
from finnlike.transformation.streamline.values.expression import Constant, evaluate
from finnlike.transformation.streamline.values.pointwise import POINTWISE, pointwise
from finnlike.verify import _kinds


class SourceRun:
    """One run of the source model, which keeps every tensor in `values`.

    A value that is changed in `values` during the walk is what later nodes read.
    """

    def __init__(self, executor: Executor, nodes: list[NodeProto], feed: Tensors) -> None:
        self.executor, self.is_constant = executor, executor.is_constant
        self.nodes = [node for node in nodes if not executor.is_constant(node.output[0])]
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.constant_producers = {
            name: node for node in nodes for name in node.output if name not in self.producers
        }
        self.values: dict[str, Array] = {**executor.constants, **feed}

    def walk(self) -> Iterator[NodeProto]:
        """Runs the nodes in order, and yields each once its results are in `values`."""
        for node in self.nodes:
            self.keep(node, self.answer(node, {}))
            yield node

    def keep(self, node: NodeProto, results: list[Array]) -> None:
        pairs = zip(node.output, results, strict=False)
        self.values.update((name, y) for name, y in pairs if name)

    def computed_inputs(self, node: NodeProto) -> list[str]:
        return [name for name in dict.fromkeys(node.input) if name and not self.is_constant(name)]

    def answer(
        self, node: NodeProto, replaced: Mapping[int, Array | float], dtype: type | None = None
    ) -> list[Array]:
        """The node's results if the inputs at some positions are `replaced`. Nothing is kept.

        The replacements are cast to `dtype`, or else to the types of those inputs.
        """
        inputs = [self.values[name] if name else None for name in node.input]
        for position, values in replaced.items():
            original = inputs[position] if position < len(inputs) else None
            if original is not None:
                whole = np.broadcast_to(values, original.shape)
                with np.errstate(over="ignore", invalid="ignore"):
                    inputs[position] = whole.astype(dtype or original.dtype, order="C")
        return self.executor.run_node(node, inputs)

    def real(self, node: NodeProto, nudged: str = "", by: Array | float = 0.0) -> Array:
        """The result of an elementwise node in float64, with the input `nudged` moved `by`."""
        y = self.values[node.output[0]]

        def argument(name: str) -> Constant:
            values = self.values[name].astype(np.float64)
            return Constant(self.aligned(name, values + by if name == nudged else values, y))

        arguments = [argument(name) if name else None for name in node.input]
        if node.op_type == "Cast" and y.dtype.kind != "b":
            result = evaluate(argument(node.input[0]))
        else:
            shape = self.values[node.input[0]].shape
            if not self.is_constant(node.input[0]):
                shape = shape[1:]  # without the axis of frames
            result = evaluate(pointwise(node, arguments, shape))
        return np.trunc(result) if y.dtype.kind in "iu" else result

    def resized(self, node: NodeProto, values: Array, *, sizes: bool = False) -> Array:
        """What a Resize makes of other values. With `sizes`, its weights count as positive."""
        values = np.broadcast_to(values, self.values[node.input[0]].shape)
        for step in self.interpolations(node):
            weights = np.abs(step.weights) if sizes else step.weights
            values = replace(step, axis=step.axis + 1, weights=weights).of(values)
        return values

    def interpolations(self, node: NodeProto) -> Iterator[Interpolation]:
        x, *parameters = padded([self.values.get(name) for name in node.input], 4)
        return interpolations(attributes(node), x.shape[1:], *parameters)

    def aligned(self, name: str, values: Array, result: Array) -> Array:
        """Values in the shape of input `name`, with axes added to broadcast against `result`."""
        if self.is_constant(name):
            return values
        return np.expand_dims(values, tuple(range(1, 1 + result.ndim - values.ndim)))

    def is_lookup(self, node: NodeProto) -> bool:
        return node.op_type == "Gather" and self.is_constant(node.input[0])

    def is_step(self, node: NodeProto) -> bool:
        """Whether the node is elementwise and its result jumps, though it is no quantizer."""
        if node.op_type not in POINTWISE:
            return False
        if node.op_type == "Cast":
            before, after = (self.values[name] for name in (node.input[0], node.output[0]))
            return before.dtype.kind == "f" and after.dtype.kind in "biu"
        return node.op_type in _kinds.TO_WHOLE | _kinds.DECIDING


def axis_of(node: NodeProto, x: Array) -> int:
    """The axis of a ranking, a Softmax or a normalization, in an array with the frames first."""
    axis: int = attributes(node).get("axis", 0 if node.op_type.startswith("Arg") else -1)
    return axis % (x.ndim - 1) + 1


def distance(a: Array, b: Array) -> Array:
    """The absolute difference, with a meaning for infinities and NaNs too.

    It is zero between like infinities and between NaNs, and infinite from those to all else.
    """
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        gap: Array = np.abs(a - b)
    if np.isnan(gap).any():
        alike = (a == b) | (np.isnan(a) & np.isnan(b))
        gap = np.where(alike, 0.0, np.where(np.isnan(gap), np.inf, gap))
    return gap


def within(a: Array, b: Array, tolerance: Array | float) -> Array:
    """Where `a` and `b` are close. No tolerance covers an infinity or a NaN on one side only."""
    gap = distance(a, b)
    close: Array = (gap <= tolerance) & np.isfinite(gap)
    return close
