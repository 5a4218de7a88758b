"""Layers that no quantizer follows, with the scales that training starts from."""

import math

import numpy as np
from onnx import TensorProto

from tests.networks.deep.network import (
    OF_LIMIT,
    OF_SIZE,
    OF_STEP,
    Tensor,
    in_every_trial,
    single,
)
from tests.networks.layers import Windows
from tests.networks.tails import by_channel

# What a smooth function adds to a network's depth. Its table over a wide sum may be too large.
CURVE_DEPTH = 3


def quantize(net, x, bits=None, scale=None):
    bits, signed = bits or net.pick([4, 8, 8]), bool(x.ordinary.min(initial=0) < 0)
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    scale = single(scale or (x.size or 1) * net.rng.uniform(0.6, 1.1) / high)
    if net.form == "qonnx":
        name = net.node("Quant", x.name, scale, 0, bits, signed=int(signed), narrow=0)
    else:
        container = np.int8 if signed else np.uint8
        parameters = net.constant(scale), net.constant(0, container)
        name = net.node("QuantizeLinear", x.name, *parameters)
        if bits < 8:
            name = net.node("Clip", name, *(net.constant(end, container) for end in (low, high)))
        name = net.node("DequantizeLinear", name, *parameters)

    def level(values):
        return single(np.clip(np.rint(values / scale), low, high) * scale)

    return net.stepped(name, x, level, scale * max(OF_STEP, OF_LIMIT * high))


def _weights(net, shape):
    """Outputs lie along the first axis."""
    top, inputs = net.pick([7, 127, 127]), math.prod(shape[1:])
    trained = net.rng.normal(0, math.sqrt(2 / inputs), shape)
    axes = tuple(range(net.between(0, 1), len(shape)))
    scale = single(np.abs(trained).max(axes, keepdims=True) / top)
    levels = np.rint(trained / scale)
    if net.form == "qonnx":
        name = net.node("Quant", levels * scale, scale, 0, top.bit_length() + 1, signed=1, narrow=1)
    else:
        flat = scale.ravel() if scale.size > 1 else scale.item()
        name = net.node("DequantizeLinear", net.constant(levels, np.int8), flat, axis=0)
    return name, levels * scale


def weighted(net, x, width=None):
    """It keeps the size of an image or a sequence. Of three axes, the last has the features."""
    features = x.shape[-1 if x.rank == 3 else 1]
    width, size = width or features, net.pick([1, 3])
    name, w = _weights(net, (width, features, *[size] * (2 * (x.rank == 4))))
    offsets = [single(net.rng.normal(0, x.typical / 4, width))] * net.chance(0.6)
    offset = sum(offsets, np.zeros(width))
    if x.rank == 4:
        pads, ones = [size // 2] * 2, [1, 1]
        windows = Windows([size] * 2, ones, ones, pads, pads, list(x.shape[2:]), {})
        name, offset = (
            net.node("Conv", x.name, name, *offsets, pads=pads * 2),
            offset[:, None, None],
        )
    elif x.rank == 2:
        name = net.node("Gemm", x.name, name, *offsets, transB=1)
    else:
        name = net.node("MatMul", x.name, net.node("Transpose", name))
        name = net.node("Add", name, *offsets) if offsets else name

    def product(values, matrix):
        if x.rank < 4:
            return values @ matrix.T
        taps, kernel = windows.gather(values, 0), matrix.reshape(width, features, -1)
        return np.moveaxis(np.tensordot(taps, kernel, ([0, 2], [2, 1])), -1, 1)

    net.depth += 1
    terms = product(np.abs(x.values), np.abs(w)) + np.abs(offset)
    return net.rounded(name, product(x.values, w) + offset, terms)


def sigmoid(values):
    return np.exp(-np.logaddexp(0, -values))


def activation(net, x, op=None):
    op, values = op or net.pick(["Relu", "Relu", "LeakyRelu"]), x.values
    if op == "LeakyRelu":
        slope = float(single(net.pick([0.01, 0.1, 0.2])))
        name, values = net.node(op, x.name, alpha=slope), np.maximum(values, slope * values)
    else:
        functions = {"Relu": lambda v: np.maximum(v, 0), "Sigmoid": sigmoid, "Tanh": np.tanh}
        name, values = net.node(op, x.name), {**functions, "Exp": np.exp}[op](values)
    return net.rounded(name, values, masked=x.masked & (np.abs(values) > 1))


def scaled(net, x, factor):
    factor = single(factor)
    return net.rounded(net.node("Mul", x.name, factor), x.values * factor, masked=x.masked)


def shifted(net, x, offset):
    offset = single(offset)
    terms = np.abs(x.values) + np.abs(offset)
    return net.rounded(net.node("Add", x.name, offset), x.values + offset, terms, x.masked)


def batch_norm(net, x):
    """With about the statistics of the frames."""
    others, channels = (0, *range(2, x.rank)), x.shape[1]
    mean = single(x.plain.mean(others))
    variance = single(x.plain.var(others) + (x.typical / 8) ** 2)
    gain, offset = (
        single(net.rng.uniform(0.5, 1.5, channels)),
        single(net.rng.normal(0, 0.3, channels)),
    )
    name = net.node("BatchNormalization", x.name, gain, offset, mean, variance)
    factor = by_channel(x, gain / np.sqrt(variance + single(1e-5)))
    mean, offset = by_channel(x, mean), by_channel(x, offset)
    terms = (np.abs(x.values) + np.abs(mean)) * factor + np.abs(offset)
    return net.rounded(name, (x.values - mean) * factor + offset, 2 * terms)


def plain_layer(net, x, width=None):
    y = weighted(net, x, width or net.pick([4, 8, 16] if x.rank == 4 else [8, 16, 32]))
    return activation(net, batch_norm(net, y) if net.chance(0.3) else y)


def residual(net, x):
    y = plain_layer(net, x) if net.chance(0.5) else x
    y = weighted(net, y, x.shape[-1 if x.rank == 3 else 1])
    terms = np.abs(x.values) + np.abs(y.values)
    y = net.rounded(net.node("Add", x.name, y.name), x.values + y.values, terms)
    return activation(net, y) if net.chance(0.7) else y


def gate(net, x):
    """Squeeze and excite, a gated linear unit, or a tensor's gate on itself."""
    y = x
    if x.rank == 4 and net.chance(0.6):
        y = weighted(net, plain_layer(net, global_pool(net, x), 4), x.shape[1])
    elif net.chance(0.7):
        y = weighted(net, x)
    y = activation(net, y, net.pick(["Sigmoid", "Sigmoid", "Tanh"]))
    net.depth += CURVE_DEPTH
    return net.rounded(net.node("Mul", x.name, y.name), x.values * y.values)


def exponential(net, x):
    x = weighted(net, x) if net.chance(0.7) else x
    net.depth += CURVE_DEPTH
    return activation(net, scaled(net, x, net.rng.uniform(1, 6) / (x.size or 1)), "Exp")


def logarithm(net, x):
    """Of an energy, as in a spectrogram."""
    y = activation(net, x, "Relu")
    if net.chance(0.5):
        y = net.rounded(net.node("Mul", x.name, x.name), x.values**2)
    y = shifted(net, y, y.typical * net.pick([1, 1e-2, 1e-5]))
    net.depth += CURVE_DEPTH
    values = np.log(y.values)
    return net.rounded(net.node("Log", y.name), values, np.abs(values) + 1)


def global_pool(net, x):
    values, terms = (each.mean((2, 3), keepdims=True) for each in (x.values, np.abs(x.values)))
    return net.rounded(net.node("GlobalAveragePool", x.name), values, terms)


def pool(net, x, op=None):
    if x.rank != 4 or min(x.shape[2:]) < 2:
        return x
    op, count = op or net.pick(["MaxPool", "AveragePool"]), [n // 2 for n in x.shape[2:]]
    windows = Windows([2, 2], [2, 2], [1, 1], [0, 0], [0, 0], count, {})
    name = net.node(op, x.name, kernel_shape=[2, 2], strides=[2, 2])
    taps = windows.gather(x.values, 0)
    if op == "AveragePool":
        return net.rounded(name, taps.mean(axis=0), np.abs(taps).mean(axis=0))
    return _selected(name, taps, windows.gather(x.masked, False), taps.argmax(axis=0), 0)


def _selected(name, values, masked, choice, axis):
    choice = np.expand_dims(choice, axis)
    return Tensor(
        name, *(np.take_along_axis(a, choice, axis).squeeze(axis) for a in (values, masked))
    )


def extreme(net, x, op):
    """ReduceMax or ReduceMin along the last axis."""
    if net.opset >= 18:
        name = net.node(op, x.name, net.integers([-1]), keepdims=0)
    else:
        name = net.node(op, x.name, axes=[-1], keepdims=0)
    choice = x.values.argmax(-1) if op == "ReduceMax" else x.values.argmin(-1)
    return _selected(name, x.values, x.masked, choice, -1)


def arg_extreme(net, x, op):
    """Between the first and the last that may win. Of equal masks, the first wins."""
    signed, doubt = x.plain * (1 if op == "ArgMax" else -1), x.doubt(OF_SIZE * x.size)
    may_win = signed + doubt >= (signed - doubt).max(-1, keepdims=True)
    best, flags = signed.argmax(-1), ~(np.abs(signed) < 1e8)
    sure = (flags | ~may_win).all(-1) & ((signed == signed.max(-1, keepdims=True)) == may_win).all(
        -1
    )
    first, last = may_win.argmax(-1), x.shape[-1] - 1 - may_win[..., ::-1].argmax(-1)
    values = in_every_trial(best).astype(np.float64)
    name = net.node(op, x.name, axis=-1, keepdims=0)
    ends = np.where(sure, best, first), np.where(sure, best, last)
    return Tensor(name, values, np.zeros(values.shape, bool), ends)


def normalization(net, x):
    """Over all but the batch axis of an image, or else over the features."""
    axis = 1 if x.rank == 4 else x.rank - 1
    axes, shape = tuple(range(axis, x.rank)), x.shape[axis:]
    gain, offset = single(net.rng.uniform(0.5, 1.5, shape)), single(net.rng.normal(0, 0.3, shape))
    name = net.node("LayerNormalization", x.name, gain, offset, axis=axis)
    values = net.perturbed(x)
    deviation = np.sqrt(values.var(axes, keepdims=True) + single(1e-5))
    mean = values.mean(axes, keepdims=True)
    terms = (np.abs(values) + np.abs(mean)) / deviation * gain + np.abs(offset)
    net.depth += 1
    return net.rounded(name, (values - mean) / deviation * gain + offset, terms)


def softmax(net, x, last=False):
    values = net.perturbed(x) if last else x.values
    powers = np.exp(values - values.max(-1, keepdims=True))
    shares = powers / powers.sum(-1, keepdims=True)
    net.depth += not last
    return net.rounded(net.node("Softmax", x.name, axis=-1), shares, 2 * shares)


def flatten(net, x):
    flat = (each.reshape(len(each), -1) for each in (x.values, x.masked))
    return Tensor(net.node("Flatten", x.name), *flat)


_WHOLE = {"Floor": np.floor, "Ceil": np.ceil, "Round": np.rint}
_COMPARISONS = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}


def _compared(net, op, x, border):
    return net.node("Cast", net.node(op, x, border), to=TensorProto.FLOAT)


def step(net, x):
    """After a sum, where it may have ties."""
    x = weighted(net, x)
    if net.chance(0.6):
        x, op = scaled(net, x, net.rng.uniform(1, 5) / x.typical), net.pick(list(_WHOLE))
        return net.stepped(net.node(op, x.name), x, _WHOLE[op], max(OF_STEP, OF_LIMIT * x.size))
    op, border = net.pick(["Greater", "GreaterOrEqual"]), single(net.rng.normal(0, x.typical / 2))
    name = _compared(net, op, x.name, border)
    return net.stepped(name, x, lambda v: 1.0 * _COMPARISONS[op](v, border), OF_SIZE * x.size)


def float32_step(net, x):
    """Straight after a quantizer of a decimal scale, where float32's rounding decides."""
    scale = net.pick([0.1, 0.05, 0.01, 0.3])
    x = net.inside(quantize(net, scaled(net, x, 100 * scale / (x.size or 1)), 8, scale))
    name, values = x.name, x.values.astype(np.float32)
    for _ in range(net.between(0, 2)):
        op, operand = net.pick(["Mul", "Div", "Add"]), np.float32(net.pick([0.1, 0.2, 0.3, 3, 10]))
        function = {"Mul": np.multiply, "Div": np.divide, "Add": np.add}[op]
        name, values = net.node(op, name, operand), function(values, operand)
    if net.chance(0.6):
        op = net.pick(list(_WHOLE))
        name, values = net.node(op, name), _WHOLE[op](values)
    else:
        op, border = net.pick(list(_COMPARISONS)), np.float32(f"{net.pick(values.ravel()):.5g}")
        name, values = _compared(net, op, name, border), _COMPARISONS[op](values, border)
    return Tensor(name, values.astype(np.float64), x.masked)
