"""The source model, and what is known so far about its tensors."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.edits import tensor_names
from finnlike.core.graph.nodes import attributes
from finnlike.core.graph.op_groups import SELECTING
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import TensorType, declared_type, standard_opset
from finnlike.transformation.streamline.drafting.curves import settled
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.masks import is_huge, merged
from finnlike.transformation.streamline.drafting.proof import Proof
from finnlike.transformation.streamline.values.deviation import steps_in
from finnlike.transformation.streamline.values.expression import (
    Constant,
    Expression,
    Reals,
    X,
    rebuilt,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    AfterFabric,
    BeforeFabric,
    Curve,
    Fixed,
    Live,
    Masked,
    Shape,
    Unmappable,
    Value,
)
from finnlike.transformation.streamline.values.pointwise import POINTWISE, pointwise
from finnlike.transformation.streamline.values.precision import Precision
from finnlike.transformation.streamline.values.quantizers import QUANTIZERS, Quantizer, Use

# Among the names of writable nodes, this stands for all of them.
ALL = "all"
_KEEPING = SELECTING | {"Concat", "Pad", "Resize"}


@dataclass(frozen=True, eq=False)
class Quantization:
    """Nodes that end in a quantizer. The last `own` of them are the quantizer itself."""

    nodes: tuple[NodeProto, ...]
    own: int
    quantizer: Quantizer


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A source tensor that a stream stands for, so that verification can compare the two.

    `rounding` are the nodes that decided on the stream's integers.
    """

    value: Affine
    rounding: tuple[NodeProto, ...] = ()
    cells: tuple["CellPoints", ...] = ()  # of a recurrent node, one for each direction


@dataclass(frozen=True, eq=False)
class CellPoints:
    """Where the streams of a composite's body stand for the tensors of a cell."""

    stream: str  # the composite's output
    next_states: tuple[Affine, ...]
    checkpoints: dict[str, Checkpoint]


class Source:
    """The state of one walk over a model: each tensor's value, the draft and the proof."""

    def __init__(
        self,
        model: ModelWrapper,
        writable: Collection[str] = (),
        precision: Precision | None = None,
    ) -> None:
        graph = model.graph
        self.writable = writable
        self.model = model
        self.opset = standard_opset(model)
        self.executor = Executor(model)
        self.outputs = [port.name for port in graph.output]
        self.producers = {name: node for node in graph.node for name in node.output}
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in dict.fromkeys(node.input):
                self.readers[name].append(node)
        self.values: dict[str, Value] = {}
        self.absorbed: set[str] = set()  # results of nodes that an earlier node took along
        self.as_stored: dict[str, Curve] = {}  # tensors with the model's own roundings
        self.built_with: dict[str, str] = {}
        self.checkpoints: dict[str, Checkpoint] = {}
        self.names = {*tensor_names(graph), *(node.name for node in graph.node)}
        self.draft = Draft(self.names, precision or Precision())
        self.proof = Proof(self.draft)

    def type(self, name: str) -> TensorType:
        return declared_type(self.model, name)

    def shape(self, name: str) -> Shape:
        return self.type(name).shape

    def is_writable(self, node: NodeProto) -> bool:
        """Whether the host may rewrite the node's constants.

        A quantizer also answers to the name of the pool or join that it goes ahead of.
        """
        return any(name in self.writable for name in (ALL, node.name, self.draft.origin))

    def is_used(self, name: str) -> bool:
        return bool(name) and bool(self.readers[name] or name in self.outputs)

    def is_shown(self, name: str) -> bool:
        """Whether an output has some of the tensor's elements as they are."""
        return name in self._shown

    @cached_property
    def _shown(self) -> set[str]:
        names = set(self.outputs)
        for node in reversed(self.model.graph.node):
            if node.op_type in _KEEPING and not names.isdisjoint(node.output):
                names.update(node.input)
        return names

    def value(self, name: str) -> Value:
        if name not in self.values:
            self.values[name] = Fixed(self.executor.constants[name])
        return self.values[name]

    def fixed(self, name: str) -> Fixed:
        value = self.value(name)
        if not isinstance(value, Fixed):
            raise Unmappable(
                f"its input {name!r} must be a constant; export the model with a fixed one"
            )
        return value

    def reals(self, name: str) -> Reals:
        return np.asarray(self.fixed(name).values, np.float64)

    def optional(self, node: NodeProto, position: int) -> NDArray[Any] | None:
        """A constant input that a node may leave out."""
        given = position < len(node.input) and node.input[position]
        return self.fixed(node.input[position]).values if given else None

    def live(self, name: str) -> Live:
        match self.value(name):
            case Affine() | Curve() as value:
                return value
            case Masked() as mask:
                return merged(self.draft, mask)
            case BeforeFabric() | AfterFabric() as on_host:
                raise Unmappable(on_host.refusal)
        raise Unmappable(
            f"it has no hardware for a constant as its input {name!r}; "
            "feed it a tensor that depends on the model's inputs"
        )

    def affine(self, name: str) -> Affine:
        """The tensor as scaled integers. Later readers share any hardware that this takes."""
        value = settled(self.draft, self.live(name), is_shown=self.is_shown(name))
        if not isinstance(self.values[name], Masked):
            self.values[name] = value
        return value

    def quantization_at(self, node: NodeProto) -> Quantization:
        """A quantizer, with the Clip that narrows it in the QCDQ form."""
        nodes, limits = [node], [-np.inf, np.inf]
        after = self.only_reader(node.output[0])
        if node.op_type == "QuantizeLinear" and after is not None and after.op_type == "Clip":
            nodes.append(after)
            given = (self.optional(after, 1), self.optional(after, 2))
            limits = [
                a if b is None else float(b.item()) for a, b in zip(limits, given, strict=True)
            ]
        parameters = [self.reals(name) for name in node.input[1:] if name]
        element_type = self.type(node.output[0]).element_type
        use = Use(node, parameters, self.shape(node.input[0]), element_type, (limits[0], limits[1]))
        quantizer = QUANTIZERS[node.op_type](use)
        if self.is_writable(node):
            low, high = map(int, quantizer.limits)
            quantizer = replace(quantizer, writable=(low, high))
        return Quantization(tuple(nodes), len(nodes), quantizer)

    def quantization_after(self, name: str) -> Quantization | None:
        """The elementwise nodes from a tensor to a quantizer, if nothing else reads them."""
        try:
            return self._quantization_after(name)
        except Unmappable:  # The node at fault gets the blame when its turn comes.
            return None

    def _quantization_after(self, name: str) -> Quantization | None:
        nodes: list[NodeProto] = []
        function: Expression = X
        while (node := self.only_reader(name)) is not None:
            others = [other for other in node.input if other and other != name]
            if not all(map(self.executor.is_constant, others)):
                return None
            if self.shape(node.output[0]) != self.shape(name):
                return None
            if node.op_type in QUANTIZERS:
                last = self.quantization_at(node)
                quantizer = last.quantizer
                code = rebuilt(quantizer.code, x=function)
                whole = replace(quantizer, code=code)
                return Quantization((*nodes, *last.nodes), last.own, whole)
            if node.op_type not in POINTWISE or self.type(node.output[0]).dtype.kind != "f":
                return None
            if any(is_huge(self.reals(other)).any() for other in others):
                return None
            arguments = [
                function if other == name else Constant(self.reals(other)) if other else None
                for other in node.input
            ]
            function = pointwise(node, arguments, self.shape(name))
            if steps_in(function):  # It has to follow the model's own roundings.
                return None
            nodes.append(node)
            name = node.output[0]
        return None

    def record(self, quantization: Quantization, value: Affine) -> None:
        """Gives the quantizer's result this value, and marks the quantization's nodes as done."""
        name = quantization.nodes[-1].output[0]
        self.values[name] = value
        own = quantization.nodes[-quantization.own]
        zero = self.optional(own, 2) if own.op_type == "QuantizeLinear" else None
        self.proof.probes.start_at(value, 0.0 if zero is None else float(np.median(zero)))
        self.absorbed.update(node.output[0] for node in quantization.nodes)
        self.built_with.update((node.name, self.draft.origin) for node in quantization.nodes)
        self.checkpoints[name] = Checkpoint(value, quantization.nodes[-quantization.own :])

    def only_reader(self, name: str) -> NodeProto | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None


def setting(node: NodeProto, name: str, default: Any = None) -> Any:
    return attributes(node).get(name, default)
