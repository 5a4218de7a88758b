"""Makers of quantizers, and of the nodes that work on their codes."""

import numpy as np
from onnx import TensorProto, helper

from finnlike.core.kernels.rounding import ROUNDING_MODES
from tests.core.graphs import QONNX
from tests.transformation.importing.drawn.computing import drawn_filters, note_same_pads, window
from tests.transformation.importing.drawn.draw import CONTRIB, makes


def _linear_parameters(d, dtype):
    """A scale and a zero point: per tensor, along an axis, or in blocks."""
    axis, block, shape = None, None, d.pick([(), (1,)])
    if d.has("axis") and d.flag():
        axis = d.maybe(d.axis())
        along = 1 if axis is None else axis
        shape = (d.shape[along],)
        if d.has("block_size") and d.flag():
            block, shape = 2, list(d.shape)
            shape[along] = -(-shape[along] // 2)
    scale = np.asarray(d.rng.uniform(0.02, 0.3, shape), np.float32)
    zero = np.asarray(d.rng.integers(0, 2 if "2" in str(dtype) else 8, shape)).astype(dtype)
    return scale, d.maybe(zero), {"axis": axis, "block_size": block}


@makes("QuantizeLinear")
def _quantize_linear(d):
    kinds = "INT8 UINT8" + " INT16 UINT16 INT4 UINT4" * (d.opset >= 21)
    kind = getattr(TensorProto, d.pick((kinds + " INT2 UINT2" * (d.opset >= 25)).split()))
    scale, zero, stated = _linear_parameters(d, helper.tensor_dtype_to_np_dtype(kind))
    precisions = [TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16]
    d.dtype = d.pick([np.float32, np.float16]) if d.opset >= 19 else np.float32
    scale = scale.astype(d.pick([np.float32, np.float16]) if d.opset >= 23 else d.dtype)
    d.levels = (-1024, 1023)
    d.unit = 1 / 128
    stated |= {"precision": d.maybe(d.pick(precisions)), "saturate": d.flag()}
    d.node("x", scale, zero, outputs=["codes"], output_dtype=d.maybe(kind), **stated)
    d.beside("DequantizeLinear", "codes", 1.0, output="y")


@makes("DequantizeLinear")
def _dequantize_linear(d):
    d.dtype, d.tolerance = d.pick([np.int8, np.uint8, *[np.int16] * (d.opset >= 21)]), 1e-3
    scale, zero, stated = _linear_parameters(d, d.dtype)
    scale = scale.astype(np.float16) if d.opset >= 19 and d.flag() else scale
    result = d.maybe(d.pick([TensorProto.FLOAT, TensorProto.FLOAT16]))
    d.node("x", scale, zero, output_dtype=result, **stated)


def _codes(d, *shape):
    """Signed weights are small, since onnxruntime's products of them can saturate."""
    return np.asarray(d.rng.integers(0, 60, shape), d.dtype)


def _meaning(d, *shape, size=0.05):
    scale = np.asarray(d.rng.uniform(0.5, 2, shape) * size, np.float32)
    return scale, np.full(shape, _codes(d), d.dtype)


def _on_codes(d):
    """Requantization may round once or twice, so a level of difference is allowed."""
    d.dtype, d.tolerance = d.pick([np.int8, np.uint8]), "a level"


@makes("QLinearConv ConvInteger")
def _integer_conv(d):
    _on_codes(d)
    stated, shape, filters = drawn_filters(d)
    if d.op_type == "ConvInteger":
        d.tolerance = 0
        return d.node("x", _codes(d, *shape), d.maybe(_codes(d)), d.maybe(_codes(d)), **stated)
    weights = _codes(d, *shape), *_meaning(d, *d.pick([(), (filters,)]))
    bias = d.maybe(np.int32(d.ints(-999, 999, filters)))
    return d.node("x", *_meaning(d), *weights, *_meaning(d, size=0.4), bias, **stated)


@makes("QLinearMatMul MatMulInteger")
def _integer_matmul(d):
    _on_codes(d)
    weights, meaning = _codes(d, d.shape[-1], 3), _meaning(d, *d.pick([(), (3,)]))
    if d.op_type == "MatMulInteger":
        d.tolerance = 0
        return d.node("x", weights, d.maybe(_codes(d)), d.maybe(meaning[1]))
    return d.node("x", *_meaning(d), weights, *meaning, *_meaning(d, size=0.4))


@makes("QGemm", CONTRIB)
def _qgemm(d):
    _on_codes(d)
    d.shape, flips = d.sizes(2), {"transA": d.flag(), "transB": d.flag()}
    inner = 1 if flips["transA"] else d.shape[1]
    weights = _codes(d, *((3, inner) if flips["transB"] else (inner, 3)))
    bias = d.maybe(np.asarray(d.rng.integers(-999, 999, d.pick([(), (3,), (1, 3)])), np.int32))
    result = d.maybe(_meaning(d, size=0.4)) or ()
    d.tolerance = d.tolerance if result else 1e-5
    operands = "x", *_meaning(d), weights, *_meaning(d, *d.pick([(), (3,)]))
    d.node(*operands, bias, *result, alpha=d.maybe(0.5), **flips)


@makes("QLinearAdd QLinearMul QLinearConcat QLinearWhere", CONTRIB)
def _qlinear_join(d):
    _on_codes(d)
    first, result = ("x", *_meaning(d)), _meaning(d, size=0.2)
    if d.op_type == "QLinearConcat":
        return d.node(*result, *first, "x", *_meaning(d), axis=d.axis())
    second = d.pick(["x", _codes(d, *d.broadcastable())]), *_meaning(d)
    if d.op_type == "QLinearWhere":
        return d.node(d.rng.random(d.shape) < 0.5, *first, *second, *result)
    return d.node(*first, *second, result[0], d.maybe(result[1]))


@makes("QLinearSigmoid QLinearLeakyRelu QLinearGlobalAveragePool QLinearAveragePool", CONTRIB)
def _qlinear_function(d):
    _on_codes(d)
    stated = {"alpha": d.maybe(0.3)} if d.op_type == "QLinearLeakyRelu" else {}
    if d.op_type.endswith("Pool"):
        d.shape, stated = d.sizes(4), {"channels_last": d.flag()}
    if d.op_type == "QLinearAveragePool":
        stated |= window(d, 2) | {"ceil_mode": d.flag(), "count_include_pad": d.flag()}
        if min(stated["strides"] or [1]) < 3:  # An empty result would end onnxruntime's process.
            d.shape[1:] = np.maximum(d.shape[1:], 3).tolist()
        note_same_pads(d, stated, d.shape[1:3] if stated["channels_last"] else d.shape[2:])
    size = 0.01 if d.op_type == "QLinearSigmoid" else 0.05
    d.node("x", *_meaning(d), *_meaning(d, size=size), **stated)


@makes("QLinearSoftmax", CONTRIB)
def _qlinear_softmax(d):
    _on_codes(d)
    result = 1 / 256, d.dtype(np.iinfo(d.dtype).min)
    d.node("x", *_meaning(d), *result, axis=d.maybe(d.axis()), opset=d.pick([1, 11, 12, 13, 17]))


def _scale(d):
    return np.asarray(d.rng.choice([0.125, 0.5, 0.3, 1.7], d.broadcastable()), np.float32)


def _rounding(d):
    return d.pick(["ROUND", "round", *ROUNDING_MODES])


@makes("Quant IntQuant", QONNX)
def _quant(d):
    flags = {"signed": d.pick([0, 1]), "narrow": d.pick([0, 1])}
    zero, bits = d.pick([0.0, 0.0, 1.0, -2.0, 0.5]), d.pick([1.0, 2.0, 3.0, 8.0])
    scale = np.exp2(np.rint(np.log2(_scale(d))))
    d.node("x", scale, zero, bits, rounding_mode=d.maybe(_rounding(d)), **flags)


@makes("BipolarQuant", QONNX)
def _bipolar_quant(d):
    d.node("x", _scale(d))


@makes("Trunc", QONNX)
def _trunc(d):
    first = d.pick([0.125, 0.25, 0.5]), d.pick([0.0, 2.0, -3.0]), d.pick([6.0, 8.0])
    bits, mode = d.pick([1.0, 2.0, 4.0, 8.0]), _rounding(d)
    if d.flag():
        return d.node("x", *first, bits, rounding_mode=mode)
    scale = d.pick([0.25, 0.9, 1.0, 2.0])
    return d.node("x", *first, scale, bits, rounding_mode=mode, signed=d.flag(), narrow=d.flag())


@makes("FloatQuant", QONNX)
def _float_quant(d):
    form = d.pick([1.0, 2.0, 4.0]), d.pick([0.0, 1.0, 3.0]), d.pick([-1.0, 0.0, 1.0, 3.0])
    flags = {name: d.pick([0, 1]) for name in ("has_inf", "has_nan", "has_subnormal")}
    scale, most = d.pick([0.25, 1.0, 2.0]), d.pick([3.0, 4.0, 448.0])
    d.node("x", scale, *form, most, rounding_mode=d.maybe(_rounding(d)), saturation=1, **flags)


@makes("MultiThreshold", QONNX)
def _multi_threshold(d):
    rank = d.pick([2, 3, 4, 5])
    d.shape = [1] + [3] * (rank - 1)
    layouts = {2: "NC", 3: "NCW NWC", 4: "NCHW NHWC NHCW NC NWC", 5: "NCDHW NDHWC"}[rank]
    stated = {"out_scale": d.maybe(d.pick([2.0, -0.5])), "out_bias": d.maybe(d.pick([-1.0, 0.25]))}
    thresholds = d.eighths(d.pick([1, 3, 3]), d.pick([1, 3, 70])) * 4
    layout = d.maybe(d.pick([*layouts.split(), ""]))
    d.node("x", thresholds, out_dtype="INT16", data_layout=layout, **stated)


@makes("QuantAvgPool2d", QONNX)
def _quant_avg_pool(d):
    kernel, d.unit = d.pick([1, 2, 3, 4]), d.pick([1.0, 0.5, 0.25, 0.9999999])
    d.shape = [1, *d.ints(kernel, 6, 3)]
    bits = {"ibits": d.pick([1, 4, 6]), "obits": d.pick([2, 4, 12]), "signed": 1}
    layout = d.pick([None, "NCHW", "NHWC"])
    d.node("x", kernel=kernel, stride=d.pick([1, 2, 3]), data_layout=layout, **bits)


@makes("Im2Col", QONNX)
def _im2col(d):
    d.shape, d.unit = [1, *d.ints(5, 8, 2), d.pick([1, 3])], 1.0
    stated = {"pad_amount": d.maybe(d.ints(0, 3, 4)), "pad_value": d.maybe(d.pick([-3, 0, 40]))}
    stated |= {"dilations": d.maybe(d.ints(1, 2, 2)), "depthwise": d.flag()}
    windows = {"kernel_size": d.ints(1, 3, 2), "stride": d.ints(1, 4, 2)}
    d.node("x", input_shape=str(tuple(d.shape)), **windows, **stated)


@makes("MaxPoolNHWC", QONNX)
def _max_pool_nhwc(d):
    stated = window(d, 2) | {"ceil_mode": d.flag(), "storage_order": d.maybe(0)}
    if stated["auto_pad"] is None:
        stated["dilations"] = d.maybe(d.ints(1, 2, 2))
    note_same_pads(d, stated, d.shape[1:3])
    d.node("x", **stated)


@makes("XnorPopcountMatMul", QONNX)
def _xnor(d):
    d.levels, d.unit = (0, 1), 1.0
    d.node("x", np.float32(d.rng.integers(0, 2, (d.shape[-1], 3))))
