"""Which tensors of a model are computed, and which nodes read them."""

from collections.abc import Callable, Mapping

from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.edits import consumer_map
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.structure.operators import ELEMENTWISE


class Flow:
    """An index of a model's graph, which can also run single nodes.

    `nodes` are those that depend on an input, in order. The model must not change meanwhile.
    """

    def __init__(self, model: ModelWrapper) -> None:
        self.model = model
        self.executor = Executor(model)
        self.inputs, self.outputs = self.executor.input_names, self.executor.output_names
        self.nodes = [node for node in model.graph.node if self.operands(node)]
        self.producers = {name: node for node in self.nodes for name in node.output if name}
        self.readers = consumer_map(model.graph)
        self._roots: dict[str, str] = {}
        for node in self.nodes:
            roots = set(map(self.root, self.operands(node)))
            if node.op_type in ELEMENTWISE and len(roots) == 1:
                self._roots[node.output[0]] = roots.pop()

    def root(self, name: str) -> str:
        """The earliest tensor of which this one is an elementwise function."""
        return self._roots.get(name, name)

    def is_root(self, name: str) -> bool:
        return name not in self._roots

    def operands(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if name and not self.executor.is_constant(name)]

    def constants(self, node: NodeProto) -> list[Array]:
        fixed = filter(self.executor.is_constant, node.input)
        return [self.executor.constants[name] for name in fixed]

    def run(self, node: NodeProto, values: Mapping[str, Array]) -> dict[str, Array]:
        """The node's results. Constants are the model's, unless `values` has others."""
        inputs = [values.get(name, self.executor.constants.get(name)) for name in node.input]
        results = zip(node.output, self.executor.run_node(node, inputs), strict=False)
        return {name: result for name, result in results if name}

    def table_of(self, name: str) -> Array | None:
        """The constant whose rows the tensor holds, if it is an embedding."""
        node = self.producers.get(name)
        if node is None or node.op_type != "Gather" or attributes(node).get("axis", 0):
            return None
        return self.executor.constants.get(node.input[0])

    def kind(self, name: str) -> str:
        """NumPy's letter for the element type."""
        return declared_type(self.model, name).dtype.kind

    def ahead_of(
        self, is_goal: Callable[[NodeProto], bool], passes: Callable[[NodeProto], bool]
    ) -> set[str]:
        """The tensors with a way to a goal, through nodes that pass."""
        found: set[str] = set()
        for node in reversed(self.nodes):
            if is_goal(node) or (passes(node) and not found.isdisjoint(node.output)):
                found.update(self.operands(node))
        return found
