"""Writes a BatchNormalization out in elementary operators."""

import math
from typing import Any, Literal, get_args

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.graph import edits
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.graph_tools import find_chains
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type, standard_opset
from finnlike.core.transformation import Transformation
from finnlike.errors import InputError
from finnlike.transformation.infer_shapes import InferShapes

_Convention = Literal["onnx", "mindspore"]


class ExpandBatchNorm(Transformation):
    """Replaces each BatchNormalization by Reshape, ReduceSum, Sub, Mul, Add, Sqrt and Div.

    In training mode, `convention` says how the running statistics follow the batch. For "onnx",
    momentum weighs the old value and the variance is biased. For "mindspore", momentum weighs the
    batch and the variance is unbiased. The batch's own statistics are the tensors
    `<node>_batch_mean` and `<node>_inverse_deviation`, and before opset 14 also the fourth and
    fifth output, as in onnxruntime.

    A node between two Transposes that cancel, as in a channels-last model, takes them along.
    Narrower floats are computed in float32. Input shapes must be fixed.
    """

    def __init__(self, convention: _Convention = "onnx") -> None:
        if convention not in get_args(_Convention):
            raise InputError(f"the convention must be 'onnx' or 'mindspore', not {convention!r}")
        self._convention = convention

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        InferShapes().apply(model)
        graph = model.graph
        names = edits.Names([*edits.tensor_names(graph), *(node.name for node in graph.node)])
        around = _cancelling_transposes(model)
        gone: set[str] = set()
        nodes = []
        for norm in model.get_nodes_by_op_type("BatchNormalization"):
            if norm.domain:
                continue
            first, last, axis = around.get(norm.output[0], (norm, norm, 1))
            expansion = _Expansion(model, names, norm, first.input[0], axis)
            nodes += expansion.nodes_for(last.output[0], self._convention)
            gone.update(node.output[0] for node in (first, norm, last))
        edits.keep_only(graph.node, lambda node: gone.isdisjoint(node.output))
        graph.node.extend(nodes)
        return InferShapes().apply(model)


def _cancelling_transposes(model: ModelWrapper) -> dict[str, tuple[NodeProto, NodeProto, int]]:
    """The pairs of Transposes that cancel around a BatchNormalization, by that node's output.

    Each comes with the axis that the channels have outside it.
    """
    read_once, found, taken = edits.only_readers(model.graph), {}, set()
    for first, norm, last in find_chains(model, ["Transpose", "BatchNormalization", "Transpose"]):
        axes = list(range(len(declared_type(model, first.input[0]).shape)))
        there, back = (attributes(node).get("perm", axes[::-1]) for node in (first, last))
        linked = (first.output[0], norm.output[0]) == (norm.input[0], last.input[0])
        alone = first.output[0] in read_once and norm.output[0] in read_once
        cancel = len(axes) > 1 and linked and [there[axis] for axis in back] == axes
        if cancel and alone and first.output[0] not in taken:
            found[norm.output[0]] = first, last, there[1]
            taken.add(last.output[0])
    return found


class _Expansion:
    def __init__(
        self, model: ModelWrapper, names: edits.Names, norm: NodeProto, x: str, axis: int
    ) -> None:
        self._model, self._names, self._norm, self._x = model, names, norm, x
        self._nodes: list[NodeProto] = []
        shape, element_type = declared_type(model, x)
        self._type = element_type if element_type == TensorProto.DOUBLE else TensorProto.FLOAT
        self._other_axes = [other for other in range(len(shape)) if other != axis]
        self._count = math.prod(shape[other] for other in self._other_axes)
        self._channel_shape = [-1, *[1] * (len(shape) - axis - 1)]

    def nodes_for(self, result: str, convention: _Convention) -> list[NodeProto]:
        norm, stated = self._norm, attributes(self._norm)
        # Before opset 14, only the further outputs tell of training.
        training = stated.get("training_mode", 0) or any(norm.output[1:])
        if not stated.get("spatial", 1):
            raise InputError(
                f"{describe(norm)} has statistics for each element; export the model at opset 9 "
                "or later"
            )
        x, gain, offset, mean, variance = map(self._widened, (self._x, *norm.input[1:]))
        batch_mean = self._mean(x, "batch_mean") if training else mean
        centred = self._add("Sub", x, self._by_channel(batch_mean))
        spread = self._mean(self._add("Mul", centred, centred)) if training else variance
        padded = self._add("Add", spread, self._number(stated.get("epsilon", 1e-5)))
        deviation = self._add("Sqrt", padded)
        inverse = self._add("Div", self._number(1), deviation, role="inverse_deviation")
        scaled = self._add("Mul", centred, self._by_channel(self._add("Mul", gain, inverse)))
        self._provide(result, self._add("Add", scaled, self._by_channel(offset)))
        if training:
            self._update((mean, variance), (batch_mean, spread), convention)
        for saved, value in zip(norm.output[3:], (batch_mean, inverse), strict=False):
            if saved:
                self._provide(saved, self._add("Identity", value))
        return self._nodes

    def _update(self, old: tuple[str, str], new: tuple[str, str], convention: _Convention) -> None:
        kept, unbiasing = attributes(self._norm).get("momentum", 0.9), 1.0
        if convention == "mindspore":
            if self._count == 1:
                raise InputError(
                    f"{describe(self._norm)} sees one value a channel, which has no unbiased "
                    "variance; use a larger batch"
                )
            kept, unbiasing = 1 - kept, self._count / (self._count - 1)
        results, gains = self._norm.output[1:], (1 - kept, (1 - kept) * unbiasing)
        for result, before, batch, gain in zip(results, old, new, gains, strict=False):
            if result:
                past = self._add("Mul", before, self._number(kept))
                present = self._add("Mul", batch, self._number(gain))
                self._provide(result, self._add("Add", past, present))

    def _mean(self, x: str, role: str = "") -> str:
        if standard_opset(self._model) < 13:
            total = self._add("ReduceSum", x, axes=self._other_axes, keepdims=0)
        else:
            total = self._add("ReduceSum", x, self._integers(self._other_axes), keepdims=0)
        return self._add("Div", total, self._number(self._count), role=role)

    def _by_channel(self, vector: str) -> str:
        if len(self._channel_shape) == 1:
            return vector
        return self._add("Reshape", vector, self._integers(self._channel_shape))

    def _widened(self, name: str) -> str:
        is_wide = declared_type(self._model, name).element_type == self._type
        return name if is_wide else self._add("Cast", name, to=self._type)

    def _provide(self, result: str, latest: str) -> None:
        if (wanted := declared_type(self._model, result).element_type) != self._type:
            self._add("Cast", latest, to=wanted)
        self._nodes[-1].output[0] = result

    def _add(self, op_type: str, *inputs: str, role: str = "", **stated: Any) -> str:
        name = self._fresh(op_type)
        result = self._fresh(role) if role else self._names.fresh(f"{name}_out")
        self._nodes.append(helper.make_node(op_type, inputs, [result], name, **stated))
        return result

    def _number(self, value: float) -> str:
        name = self._fresh("number")
        dtype = helper.tensor_dtype_to_np_dtype(self._type)
        self._model.set_initializer(name, np.array(value, dtype))
        return name

    def _integers(self, values: list[int]) -> str:
        name = self._fresh("integers")
        self._model.set_initializer(name, np.array(values, np.int64))
        return name

    def _fresh(self, role: str) -> str:
        return self._names.fresh(f"{self._norm.name or self._norm.op_type}_{role}")
