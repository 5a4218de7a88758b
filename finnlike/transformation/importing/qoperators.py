"""Writes operators on integer tensors as DequantizeLinear, a float operator and QuantizeLinear.

The float operator keeps the node's name, and the last new node produces the node's output.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.kernels.windows import Windows
from finnlike.core.tensor_types import type_of
from finnlike.errors import InputError
from finnlike.transformation.importing.opsets import softmax_of_merged_axes
from finnlike.transformation.importing.rewriter import Rewriter


class _Expansion:
    """Each public method expands one kind of node, and takes the node's inputs by name."""

    def __init__(self, node: NodeProto, rewriter: Rewriter) -> None:
        self._node = node
        self._rewriter = rewriter
        self._stated = attributes(node)

    def conv(
        self, x: str, xs: str, xz: str, w: str, ws: str, wz: str, ys: str, yz: str, bias: str = ""
    ) -> None:
        operands = [self._dequantized(x, xs, xz), self._dequantized(w, ws, wz, axis=0)]
        if bias:
            operands.append(self._dequantized_bias(bias, self._value(xs) * self._value(ws)))
        self._quantize(self._float_op("Conv", operands), ys, yz, like=x)

    def matmul(self, a: str, as_: str, az: str, b: str, bs: str, bz: str, ys: str, yz: str) -> None:
        operands = [self._dequantized(a, as_, az, axis=-2), self._dequantized(b, bs, bz, axis=-1)]
        self._quantize(self._float_op("MatMul", operands), ys, yz, like=a, axis=-2)

    def conv_integer(self, x: str, w: str, xz: str = "", wz: str = "") -> None:
        operands = [self._dequantized(x, "", xz), self._dequantized(w, "", wz, axis=0)]
        self._integer_sums("Conv", operands, terms=math.prod(self._rewriter.shape(w)[1:]))

    def matmul_integer(self, a: str, b: str, az: str = "", bz: str = "") -> None:
        operands = [self._dequantized(a, "", az, axis=-2), self._dequantized(b, "", bz, axis=-1)]
        self._integer_sums("MatMul", operands, terms=self._rewriter.shape(a)[-1])

    def gemm(
        self,
        a: str,
        as_: str,
        az: str,
        b: str,
        bs: str,
        bz: str,
        bias: str = "",
        ys: str = "",
        yz: str = "",
    ) -> None:
        columns = 0 if self._stated.get("transB") else 1
        operands = [self._dequantized(a, as_, az), self._dequantized(b, bs, bz, axis=columns)]
        if bias:
            operands.append(self._dequantized_bias(bias, self._value(as_) * self._value(bs)))
            self._stated["beta"] = self._stated.get("alpha", 1.0)
        if ys:
            self._quantize(self._float_op("Gemm", operands), ys, yz, like=a)
        else:
            self._float_op("Gemm", operands, output=self._node.output[0])

    def binary(
        self, a: str, as_: str, az: str, b: str, bs: str, bz: str, ys: str, yz: str = ""
    ) -> None:
        operands = [self._dequantized(a, as_, az), self._dequantized(b, bs, bz)]
        self._quantize(self._float_op(self._plain_type, operands), ys, yz, like=a)

    def unary(self, x: str, xs: str, xz: str, ys: str, yz: str = "") -> None:
        rank = len(self._rewriter.shape(x))
        channels_last = self._stated.pop("channels_last", 0)
        y = self._dequantized(x, xs, xz)
        if channels_last:
            y = self._add("Transpose", [y], perm=[0, rank - 1, *range(1, rank - 1)])
        if self._stated.get("count_include_pad"):
            self._pad_to_whole_windows(y)
        y = self._float_op(self._plain_type, [y])
        if channels_last:
            y = self._add("Transpose", [y], perm=[0, *range(2, rank), 1])
        self._quantize(y, ys, yz, like=x)

    def softmax(self, x: str, xs: str, xz: str, ys: str, yz: str = "") -> None:
        rewriter, axis = self._rewriter, self._stated.get("axis", -1)
        operand = self._dequantized(x, xs, xz)
        result = rewriter.walk.names.fresh(f"{self._node.name}_out")
        plain = helper.make_node("Softmax", [operand], [result], self._node.name, axis=axis)
        if self._stated.get("opset", 13) >= 13 or not softmax_of_merged_axes(plain, rewriter):
            rewriter.emit(plain)
        self._quantize(result, ys, yz, like=x)

    def where(
        self, chosen: str, a: str, as_: str, az: str, b: str, bs: str, bz: str, ys: str, yz: str
    ) -> None:
        operands = [chosen, self._dequantized(a, as_, az), self._dequantized(b, bs, bz)]
        self._quantize(self._float_op("Where", operands), ys, yz, like=a)

    def concat(self, ys: str, yz: str, *parts: str) -> None:
        triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        operands = [self._dequantized(*triple) for triple in triples]
        self._quantize(self._float_op("Concat", operands), ys, yz, like=parts[0])

    @property
    def _plain_type(self) -> str:
        return self._node.op_type.removeprefix("QLinear")

    def _add(self, op_type: str, inputs: list[str], **options: Any) -> str:
        return self._rewriter.add(self._node, op_type, inputs, **options)

    def _pad_to_whole_windows(self, x: str) -> None:
        """Pads a pool to the end of its last window, since QLinearAveragePool counts that."""
        walk, image = self._rewriter.walk, self._rewriter.shape(x)[2:]
        stated: dict[str, Any] = self._stated | {"count_include_pad": 0}
        pool = helper.make_node("AveragePool", [x], ["y"], self._node.name, **stated)
        counts = np.array(walk.infer(pool, walk.opset)["y"].shape[2:])
        windows = Windows.of_conv(stated, image, stated["kernel_shape"])
        before = windows.pads[: len(image)]
        after = np.maximum((counts - 1) * windows.strides + windows.spans - before - image, 0)
        self._stated |= {"pads": [*before, *after.tolist()], "auto_pad": "NOTSET", "ceil_mode": 0}

    def _float_op(self, op_type: str, operands: list[str], output: str = "") -> str:
        return self._add(op_type, operands, name=self._node.name, output=output, **self._stated)

    def _value(self, name: str) -> Array:
        value = self._rewriter.value(self._node, name)
        return value.reshape(()) if value.size == 1 else value

    def _dequantized(self, x: str, scale: str, zero: str, axis: int | None = None) -> str:
        parameters, stated = self._parameters(scale, zero, x, axis)
        return self._add("DequantizeLinear", [x, *parameters], **stated)

    def _dequantized_bias(self, bias: str, scale: Array) -> str:
        rewriter, node = self._rewriter, self._node
        if scale.ndim and rewriter.shape(bias)[-1:] != scale.shape:
            bias = rewriter.constant(node, "bias", self._value(bias) + np.zeros_like(scale, "i4"))
        return self._dequantized(bias, rewriter.constant(node, "bias_scale", scale), "", axis=-1)

    def _quantize(self, y: str, scale: str, zero: str, like: str, axis: int | None = None) -> None:
        parameters, stated = self._parameters(scale, zero, like, axis)
        self._add("QuantizeLinear", [y, *parameters], output=self._node.output[0], **stated)

    def _integer_sums(self, op_type: str, operands: list[str], terms: int) -> None:
        if terms * 255**2 > 2**24:  # Beyond that, float32 would round them.
            operands = [self._add("Cast", [each], to=TensorProto.DOUBLE) for each in operands]
        y = self._float_op(op_type, operands)
        self._add("Cast", [y], output=self._node.output[0], to=TensorProto.INT32)

    def _parameters(
        self, scale: str, zero: str, like: str, axis: int | None
    ) -> tuple[list[str], dict[str, int]]:
        """A scale and a zero point of the same shape, and the axis if they are vectors."""
        scales, zeros = np.broadcast_arrays(
            # The products are exact in integers, whatever type the scales have.
            self._value(scale).astype(np.float32) if scale else np.ones((), np.float32),
            self._value(zero) if zero else np.zeros((), self._rewriter.dtype(like)),
        )
        if scales.ndim > (axis is not None):
            raise InputError(
                f"{describe(self._node)} has a scale or zero point of shape {list(scales.shape)}; "
                "quantize activations per tensor, and weights per tensor or per channel"
            )
        names = [
            name
            if name and self._rewriter.walk.type_of(name) == type_of(value)
            else self._rewriter.constant(self._node, role, value)
            for name, role, value in ((scale, "scale", scales), (zero, "zero_point", zeros))
        ]
        if axis is None or not scales.ndim:
            return names, {}
        return names, {"axis": range(len(self._rewriter.shape(like)))[axis]}


_EXPANSIONS: dict[tuple[str, str], Callable[..., None]] = {
    ("", "ConvInteger"): _Expansion.conv_integer,
    ("", "MatMulInteger"): _Expansion.matmul_integer,
    ("", "QLinearConv"): _Expansion.conv,
    ("", "QLinearMatMul"): _Expansion.matmul,
    ("com.microsoft", "QGemm"): _Expansion.gemm,
    ("com.microsoft", "QLinearAdd"): _Expansion.binary,
    ("com.microsoft", "QLinearAveragePool"): _Expansion.unary,
    ("com.microsoft", "QLinearConcat"): _Expansion.concat,
    ("com.microsoft", "QLinearGlobalAveragePool"): _Expansion.unary,
    ("com.microsoft", "QLinearLeakyRelu"): _Expansion.unary,
    ("com.microsoft", "QLinearMul"): _Expansion.binary,
    ("com.microsoft", "QLinearSigmoid"): _Expansion.unary,
    ("com.microsoft", "QLinearSoftmax"): _Expansion.softmax,
    ("com.microsoft", "QLinearWhere"): _Expansion.where,
}


def expand_qoperator(node: NodeProto, rewriter: Rewriter) -> bool:
    """Returns whether the node was one of these operators."""
    expand = _EXPANSIONS.get((node.domain, node.op_type))
    if expand is not None:
        expand(_Expansion(node, rewriter), *node.input)
    return expand is not None
