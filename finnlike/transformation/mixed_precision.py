"""Runs the operators that tolerate it in bfloat16."""

import warnings
from collections.abc import Iterable

from onnx import NodeProto, TensorProto, defs, helper, version_converter

from finnlike.core.execution.executor import Executor
from finnlike.core.graph import edits
from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.nodes import attribute_value, attributes
from finnlike.core.kernels.bfloat16 import BFLOAT16, outputs_typed_like
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type, schema_of, standard_opset
from finnlike.core.transformation import Transformation
from finnlike.errors import InputError
from finnlike.transformation._operator_lists import OperatorLists
from finnlike.transformation.infer_shapes import InferShapes

__all__ = ["ConvertToBfloat16", "OperatorLists"]

# The first versions in which Conv takes bfloat16, and QuantizeLinear a float32 scale beside it.
_OPSET, _IR_VERSION = 23, 11
_MARK = "finnlike.keep_float32"
_FLOAT32_PARAMETERS = ("BatchNormalization", "QuantizeLinear")


class ConvertToBfloat16(Transformation):
    """Inserts casts, at most one for each tensor and type. Inputs and outputs keep their types.

    Nodes stay in float32 if they are named in `excluded`, or have the key "finnlike.keep_float32"
    in their `metadata_props`. With `cast_params_offline`, an initializer that is only read as
    bfloat16 is stored so. Input shapes must be fixed. The opset is raised to 23.
    """

    def __init__(
        self,
        *,
        cast_params_offline: bool = False,
        excluded: Iterable[str] = (),
        operators: OperatorLists | None = None,
    ) -> None:
        self._offline = cast_params_offline
        self._excluded = [excluded] if isinstance(excluded, str) else list(excluded)
        self._lists = operators or OperatorLists()

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        excluded = self._excluded_results(model)
        InferShapes().apply(model)
        _raise_opset(model)
        nodes = [
            _Candidate(model, node)
            for node in model.graph.node
            if not domain_of(node) and excluded.isdisjoint(node.output)
        ]
        _insert_casts(model, self._chosen(model, nodes), offline=self._offline)
        return model, False

    def _excluded_results(self, model: ModelWrapper) -> set[str]:
        names = {node.name for node in model.graph.node}
        if unknown := [name for name in self._excluded if name not in names]:
            raise InputError(f"the model has no node {unknown[0]!r} to exclude; check the name")
        return {
            name
            for node in model.graph.node
            if node.name in self._excluded or any(e.key == _MARK for e in node.metadata_props)
            for name in filter(None, node.output)
        }

    def _chosen(self, model: ModelWrapper, nodes: list["_Candidate"]) -> list["_Candidate"]:
        """The nodes that are to run in bfloat16.

        Choosing a node only ever enables others, so the order does not matter to the result.
        """
        lists, is_constant = self._lists, Executor(model).is_constant
        pending = [each for each in nodes if each.inputs and not self._is_held_back(each)]
        listed = {*lists.low, *lists.either, *lists.widest, *lists.float32}
        if unlisted := sorted({each.node.op_type for each in pending} - listed):
            warnings.warn(f"in no operator list, so kept in float32: {unlisted}", stacklevel=4)
        at_hand: set[str] = set()

        def qualifies(candidate: _Candidate) -> bool:
            node, found = candidate.node, [name in at_hand for name in candidate.inputs.values()]
            if node.op_type in lists.low:
                return node.op_type != "MatMul" or any(map(is_constant, node.input)) or all(found)
            if node.op_type in lists.either:
                return any(found)
            return node.op_type in lists.widest and all(found)

        chosen: list[_Candidate] = []
        while True:
            waiting = []
            for each in pending:
                if qualifies(each):
                    chosen.append(each)
                    at_hand.update(each.inputs.values(), each.outputs.values())
                else:
                    waiting.append(each)
            if len(waiting) == len(pending):
                return chosen
            pending = waiting

    def _is_held_back(self, candidate: "_Candidate") -> bool:
        return any(
            op_type == candidate.node.op_type and candidate.setting(attribute) in values
            for op_type, attribute, values in self._lists.conditional
        )


class _Candidate:
    """A standard node with the tensors, by position, that change their type if it is chosen."""

    def __init__(self, model: ModelWrapper, node: NodeProto) -> None:
        self.node = node
        self._schema = schema = schema_of(node, standard_opset(model))
        names = node.input[:1] if node.op_type in _FLOAT32_PARAMETERS else node.input
        self.inputs = {
            position: name
            for position, name in enumerate(names)
            if name
            and declared_type(model, name).element_type == TensorProto.FLOAT
            and _takes_bfloat16(schema, position)
        }
        positions = outputs_typed_like(node, schema, list(self.inputs))
        self.outputs = {position: node.output[position] for position in positions}

    def setting(self, name: str) -> object:
        defaults = (formal.default_value for formal in self._schema.attributes.values())
        settings = {each.name: attribute_value(each) for each in defaults if each.type}
        return (settings | attributes(self.node)).get(name)


def _takes_bfloat16(schema: defs.OpSchema, position: int) -> bool:
    return "tensor(bfloat16)" in schema.inputs[min(position, len(schema.inputs) - 1)].types


def _raise_opset(model: ModelWrapper) -> None:
    if standard_opset(model) >= _OPSET:
        return
    try:
        converted = version_converter.convert_version(model.model, _OPSET).graph
    except (RuntimeError, version_converter.ConvertError) as error:
        raise InputError(
            f"ONNX cannot convert the model to opset {_OPSET}, which bfloat16 needs ({error}); "
            "export it at that opset"
        ) from error
    # Only these are taken over, since the converter drops annotations and metadata.
    graph, known = model.graph, {tensor.name for tensor in model.graph.initializer}
    metadata = {tuple(node.output): node.metadata_props for node in graph.node}
    for node in converted.node:
        del node.metadata_props[:]
        node.metadata_props.extend(metadata.get(tuple(node.output), ()))
    del graph.node[:]
    graph.node.extend(converted.node)
    graph.initializer.extend(each for each in converted.initializer if each.name not in known)
    for entry in model.model.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = _OPSET
    model.model.ir_version = max(model.model.ir_version, _IR_VERSION)
    InferShapes().apply(model)


def _insert_casts(model: ModelWrapper, chosen: list[_Candidate], *, offline: bool) -> None:
    """Has the chosen nodes read and write bfloat16, with casts where the two types meet.

    A tensor's own name stays with its float32 form, if anything still reads that.
    """
    graph = model.graph
    names = edits.Names([*edits.tensor_names(graph), *(node.name for node in graph.node)])
    produced = {name for each in chosen for name in each.outputs.values()}
    wanted = produced.union(*(each.inputs.values() for each in chosen))
    narrow = {name: names.fresh(f"{name}_bf16") for name in sorted(wanted)}
    for each in chosen:
        for tensors, changed in ((each.node.input, each.inputs), (each.node.output, each.outputs)):
            for position, name in changed.items():
                tensors[position] = narrow[name]
    read = {name for node in graph.node for name in edits.tensors_read(node)}
    read.update(port.name for port in graph.output)

    def cast(source: str, result: str, to: int) -> None:
        name = names.fresh(f"{result}_Cast")
        graph.node.append(helper.make_node("Cast", [source], [result], name, to=to))

    stored = {}
    for name, low in narrow.items():
        if offline and name not in read and (value := model.get_initializer(name)) is not None:
            model.set_initializer(name, value.astype(BFLOAT16))
            model.set_tensor_datatype(name, None)
            stored[low] = name
            continue
        model.set_tensor_shape(low, declared_type(model, name).shape, TensorProto.BFLOAT16)
        if name not in produced:
            cast(name, low, TensorProto.BFLOAT16)
        elif name in read:
            cast(low, name, TensorProto.FLOAT)
    edits.rename_tensors(graph, stored)
    edits.sort_nodes(graph)
