"""Runs a graph on many frames at once."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from onnx import NodeProto, numpy_helper

from finnlike.core.execution.prepared_node import Inputs, PreparedNode
from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import static_type
from finnlike.errors import InputError

# Frames go through in groups whose largest tensor has about this many elements: enough to hide
# Python's share of each call, and few enough to bound the memory in use.
_GROUP_ELEMENTS = 2**20


class Executor:
    """Runs a model, preparing each node when it first runs. The model must not change meanwhile.

    A tensor that depends on a graph input has the shape `(frames, *declared shape)`. All others are
    constants, and have no axis of frames. Results may be views of inputs or of constants.
    """

    def __init__(self, model: ModelWrapper) -> None:
        self._model = model
        self._prepared: dict[tuple[str, ...], PreparedNode] = {}
        self._constant_names = {tensor.name for tensor in model.graph.initializer}
        self._constant_nodes: list[NodeProto] = []
        self._framed_nodes: list[NodeProto] = []
        self.input_names = [
            port.name for port in model.graph.input if port.name not in self._constant_names
        ]
        self.output_names = [port.name for port in model.graph.output]
        for node in model.graph.node:
            if all(not name or name in self._constant_names for name in node.input):
                self._constant_names.update(name for name in node.output if name)
                self._constant_nodes.append(node)
            else:
                self._framed_nodes.append(node)

    @cached_property
    def constants(self) -> dict[str, Array]:
        """The initializers, and the outputs of nodes that depend on nothing else."""
        values = {t.name: numpy_helper.to_array(t) for t in self._model.graph.initializer}
        for node in self._constant_nodes:
            self._step(node, values)
        return values

    def run(self, feed: Mapping[str, Array], keep_all: bool = False) -> dict[str, Array]:
        """The graph's outputs; with `keep_all`, every tensor, inputs and constants included."""
        if missing := [name for name in self.input_names if name not in feed]:
            raise InputError(f"no value was given for input {missing[0]!r}")
        counts = {len(frames) for frames in feed.values()}
        if len(counts) > 1 or 0 in counts:
            raise InputError(f"every input needs the same, nonzero number of frames, not {counts}")
        if keep_all:
            return self.run_nodes(self._framed_nodes, feed)

        frames = max(counts, default=1)
        largest = max([self._largest_tensor, *(x.size // frames for x in feed.values())])
        group = max(_GROUP_ELEMENTS // largest, 1)
        if frames <= group:
            return self._run_group(feed)
        outputs: dict[str, Array] = {}
        for start in range(0, frames, group):
            part = slice(start, start + group)
            for name, y in self._run_group({name: x[part] for name, x in feed.items()}).items():
                if name in self._constant_names:
                    outputs[name] = y
                    continue
                if name not in outputs:
                    outputs[name] = np.empty((frames, *y.shape[1:]), y.dtype)
                outputs[name][part] = y
        return outputs

    def run_nodes(self, nodes: Sequence[NodeProto], feed: Mapping[str, Array]) -> dict[str, Array]:
        """Every tensor that is known after running just these nodes."""
        values = {**self.constants, **feed}
        for node in nodes:
            self._step(node, values)
        return values

    def run_node(self, node: NodeProto, inputs: Inputs) -> list[Array]:
        """Run one of the model's nodes on any values. Those for constants have no frames axis."""
        return self._prepare(node).run(inputs)

    def is_constant(self, name: str) -> bool:
        return name in self._constant_names

    def _prepare(self, node: NodeProto) -> PreparedNode:
        key = tuple(node.output)
        if key not in self._prepared:
            framed = [bool(name) and name not in self._constant_names for name in node.input]
            self._prepared[key] = PreparedNode(node, self._model, framed)
        return self._prepared[key]

    def _step(self, node: NodeProto, values: dict[str, Array]) -> None:
        try:
            inputs = [values[name] if name else None for name in node.input[:]]
        except KeyError as error:
            raise InputError(
                f"{describe(node)} reads {error}, which has no value at that point; "
                "if the nodes are out of order, run SortGraph"
            ) from None
        outputs = zip(node.output[:], self.run_node(node, inputs), strict=False)
        values.update((name, y) for name, y in outputs if name)

    def _run_group(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        values = {**self.constants, **feed}
        for node, spent in zip(self._framed_nodes, self._last_uses, strict=True):
            self._step(node, values)
            for name in spent:
                del values[name]
        if missing := [name for name in self.output_names if name not in values]:
            raise InputError(f"no node produces the output {missing[0]!r}")
        return {name: values[name] for name in self.output_names}

    @cached_property
    def _last_uses(self) -> list[set[str]]:
        """For each node, the tensors that nothing needs after it."""
        needed = {"", *self.output_names}
        spent = []
        for node in reversed(self._framed_nodes):
            spent.append(set(node.input) - needed)
            needed.update(node.input)
        return spent[::-1]

    @cached_property
    def _largest_tensor(self) -> int:
        graph = self._model.graph
        infos = (*graph.value_info, *graph.output)
        types = (static_type(info.type) for info in infos if info.name not in self._constant_names)
        return max([1, *(tensor.size for tensor in types if tensor)])
