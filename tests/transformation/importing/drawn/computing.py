"""Makers of the nodes that compute on floats."""

import numpy as np
from onnx import TensorProto

from finnlike.core.graph.op_groups import BROADCASTING
from finnlike.transformation.streamline.values.pointwise import POINTWISE
from tests.transformation.importing.drawn.draw import makes


@makes(" ".join(sorted(POINTWISE - BROADCASTING)))
def _function(d):
    if d.op_type in ("Log", "Reciprocal", "Sqrt"):
        d.levels = (1, 63)
    d.unit = 1 / 16 if d.op_type == "Exp" else d.unit
    factors = {k: d.maybe(d.pick([-0.5, 0.25, 1.5, 2.0])) for k in ("alpha", "beta", "gamma")}
    d.node("x", approximate=d.pick([None, "none", "tanh"]), **factors)


@makes("Add Sub Mul Div Max Min Sum Mean Greater GreaterOrEqual Less LessOrEqual Equal PRelu")
def _arithmetic(d):
    if d.op_type == "Equal" and d.opset < 11:  # It took no floats yet.
        d.dtype, d.unit = np.int32, 1
    other = d.eighths(*d.broadcastable(), low=1) * d.pick([1, -1])
    more = ["x"] * d.pick([0, 1]) if d.op_type in ("Max", "Min", "Sum", "Mean") else []
    d.node(*(["x", other] if d.op_type in ("Div", "PRelu") or d.flag() else [other, "x"]), *more)


@makes("And Or Xor Not")
def _logic(d):
    d.beside("Greater", "x", 0.0, output="positive")
    others = [] if d.op_type == "Not" else [np.asarray(d.rng.random(d.broadcastable()) < 0.5)]
    d.node("positive", *others)


@makes("GRU LSTM RNN")
def _recurrent(d):
    d.dtype, d.unit, d.shape = np.float32, 1 / 16, [1, *d.ints(1, 4, 2)]
    direction, units = d.pick([None, "forward", "reverse", "bidirectional"]), d.pick([1, 3])
    ways, gates = 1 + (direction == "bidirectional"), {"RNN": 1, "GRU": 3, "LSTM": 4}[d.op_type]
    weights = [d.eighths(ways, gates * units, size) / 2 for size in (d.shape[2], units)]
    optional = {"B": d.eighths(ways, 2 * gates * units), "P": d.eighths(ways, 3 * units)}
    optional |= {"clip": 1.5, "linear_before_reset": 1, "input_forget": 1}
    d.beside("Transpose", "x", output="steps", perm=[1, 0, 2])
    d.node(
        "steps",
        *weights,
        outputs=["all"],
        direction=direction,
        hidden_size=units,
        **{name: d.maybe(value) for name, value in optional.items()},
    )
    d.beside("Transpose", "all", output="y", perm=[2, 0, 1, 3])


@makes("Pow")
def _power(d):
    d.levels, d.dtype = (1, 31), np.float32 if d.dtype == np.int32 else d.dtype
    d.node("x", d.pick([2.0, 3.0, 0.5, -1.0, np.int64(2), np.float32([2])]))


@makes("Where")
def _where(d):
    chosen = np.asarray(d.rng.random(d.broadcastable()) < 0.5)
    d.node(chosen, *[("x", 1.5), (d.eighths(*d.broadcastable()), "x")][d.pick([0, 1])])


@makes("Clip")
def _clip(d):
    d.node("x", min=d.maybe(float(d.eighths())), max=d.maybe(float(d.eighths())))


@makes("Cast")
def _cast(d):
    kinds = "FLOAT DOUBLE FLOAT16 INT8 INT32 INT64 BOOL"
    d.node("x", to=getattr(TensorProto, d.pick(kinds.split())), saturate=d.maybe(1))


@makes("BatchNormalization")
def _batch_norm(d):
    gain, offset, mean = d.eighths(3, d.shape[1])
    settings = {"epsilon": d.maybe(0.25), "momentum": d.maybe(0.5), "training_mode": d.maybe(0)}
    d.node("x", gain, offset, mean, d.eighths(d.shape[1], low=1), **settings)


def window(d, rank):
    d.shape = d.sizes(2 + rank, most=9)
    kernel, strides = d.ints(1, 3, rank), d.maybe(d.ints(1, 5, rank))
    dilations = d.maybe(d.ints(1, 3, rank)) if not d.domain and d.has("dilations") else None
    mode = d.pick([None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    pads = [int(d.rng.integers(taps)) for taps in kernel * 2]
    stated = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "auto_pad": mode}
    return stated | {"pads": d.maybe(pads) if mode in (None, "NOTSET") else None}


def note_same_pads(d, stated, image):
    if (stated["auto_pad"] or "").startswith("SAME"):
        strides, dilations = (np.array(stated[key] or 1) for key in ("strides", "dilations"))
        span = (np.array(stated["kernel_shape"]) - 1) * dilations + 1
        total = (np.ceil(np.divide(image, strides)).astype(int) - 1) * strides + span - image
        if total.min() < 0 or dilations.max() > 1:
            halves = [(np.maximum(total, 0) + up) // 2 for up in (0, 1)]
            lower = stated["auto_pad"] == "SAME_LOWER"
            d.by_specification = np.concatenate(halves[::-1] if lower else halves).tolist()


@makes("MaxPool AveragePool")
def _pool(d):
    stated = window(d, d.pick([1, 2, 3]))
    counted = d.flag()
    if counted:  # Then a window larger than the input is refused.
        spans = np.subtract(stated["kernel_shape"], 1) * (stated["dilations"] or 1) + 1
        d.shape[2:] = np.maximum(d.shape[2:], spans).tolist()
    note_same_pads(d, stated, d.shape[2:])
    d.node("x", ceil_mode=d.flag(), count_include_pad=counted, storage_order=d.flag(), **stated)


def drawn_filters(d):
    stated, groups = window(d, d.pick([1, 2, 3])), d.pick([1, 1, 2, 3])
    inputs, outputs = d.ints(1, 2, 2)
    d.shape[1] = groups * inputs
    stated["group"] = groups if groups > 1 else d.maybe(1)
    if d.op_type == "ConvTranspose":
        return stated, (groups * inputs, outputs, *stated["kernel_shape"]), groups * outputs
    note_same_pads(d, stated, d.shape[2:])
    return stated, (groups * outputs, inputs, *stated["kernel_shape"]), groups * outputs


@makes("Conv ConvTranspose")
def _conv(d):
    stated, shape, filters = drawn_filters(d)
    if d.op_type == "ConvTranspose":
        strides = stated["strides"] or [1] * len(shape[2:])
        stated["output_padding"] = d.maybe([int(d.rng.integers(each)) for each in strides])
        if d.rng.random() < 0.3:
            near = np.multiply(d.shape[2:], strides) + d.ints(-2, 1, len(strides))
            stated["output_shape"] = np.maximum(near, 1).tolist()
    stated["kernel_shape"] = d.maybe(stated["kernel_shape"])
    d.node("x", d.eighths(*shape), d.maybe(d.eighths(filters)), **stated)


@makes("Gemm")
def _gemm(d):
    inner, columns = d.ints(1, 5, 2)
    flips = {"transA": d.flag(), "transB": d.flag()}
    d.shape, inner = [1, inner], 1 if flips["transA"] else inner
    weights = d.eighths(*((columns, inner) if flips["transB"] else (inner, columns)))
    bias = d.eighths(*d.pick([(), (1,), (columns,), (1, columns)]))
    half = -1.0 if d.dtype == np.int32 else -0.5
    factors = {name: d.maybe(d.pick([0.0, half, 2.0])) for name in ("alpha", "beta")}
    d.node("x", weights, bias if d.opset < 11 else d.maybe(bias), **flips, **factors)


@makes("MatMul")
def _matmul(d):
    stack = [d.pick([1, size]) for size in d.shape[d.rng.integers(len(d.shape) - 1) : -2]]
    if d.flag():
        d.node(d.eighths(*d.pick([[d.shape[-2]], [*stack, 3, d.shape[-2]]])), "x")
    else:
        d.node("x", d.eighths(*d.pick([[d.shape[-1]], [*stack, d.shape[-1], 3]])))


@makes("GlobalAveragePool GlobalMaxPool")
def _global_pool(d):
    d.shape = d.sizes(d.pick([3, 4, 5]))
    d.node("x")


@makes("ReduceMax ReduceMean ReduceMin ReduceSum")
def _reduce(d):
    axes = d.maybe(d.axes() if d.has("axes") or d.rng.random() < 0.8 else np.int64([]))
    d.node("x", axes=axes, keepdims=d.flag(), noop_with_empty_axes=d.flag())


@makes("ArgMax ArgMin Flatten")
def _along_an_axis(d):
    d.levels = (-2, 2)
    d.node("x", axis=d.maybe(d.axis()), keepdims=d.flag(), select_last_index=d.flag())


@makes("Softmax LogSoftmax")
def _softmax(d):
    d.tolerance = 1e-3
    d.node("x", axis=d.maybe(d.axis()))


@makes("LayerNormalization RMSNormalization")
def _normalization(d):
    axis, d.tolerance = d.maybe(d.axis()), 2e-3
    gain, offset = d.eighths(2, *d.shape[-1 if axis is None else axis :])
    d.node("x", gain, B=d.maybe(offset), axis=axis, epsilon=d.maybe(0.5), stash_type=d.maybe(1))


@makes("TopK")
def _top_k(d):
    axis, d.levels = d.maybe(d.axis()), (-2, 2)
    k = d.pick([1, d.ints(1, d.shape[-1 if axis is None else axis], 1)[0]])
    outputs = d.pick([("y", "other"), ("other", "y")])
    d.node("x", outputs=outputs, k=k, K=[k], axis=axis, largest=d.flag(), sorted=d.maybe(1))
