"""Masks: how their constants enter, and what consumes them."""

import numpy as np
from onnx import TensorProto

from tests.networks.deep import layers
from tests.networks.deep.network import FRAMES, LEAST_MASK, Tensor, single

_MAGNITUDES = (1e3, 1e4, 1e6, 1e9, 1e9, float(np.finfo(np.float32).max), np.inf)


def _pattern(net, shape):
    """True where an element is kept. Now and then a whole row is masked."""
    kept = net.rng.random(shape) < 0.65
    kept[..., net.between(0, shape[-1] - 1)] = True
    if kept[..., 0].size > 1 and net.chance(0.3):
        kept.reshape(-1, shape[-1])[net.between(0, kept[..., 0].size - 1)] = False
    return kept


def _shape(net, x):
    rows = net.pick([1, 1, 2]) if x.rank > 2 else 1
    return (*[1] * (x.rank - 1 - rows), *x.shape[-rows:])


def _from_input(net, x):
    """A second input, as a boolean's name or None, a float's name or None, and its values."""
    frames, kind = (
        _pattern(net, (FRAMES, *_shape(net, x))),
        net.pick(["bool", "typed", "quantized"]),
    )
    port = net.port(frames, bool if kind == "bool" else np.float32)
    if kind == "bool":
        return port.name, None, port.values > 0
    if kind == "typed":
        net.datatypes[port.name] = "BINARY"
        return None, port.name, port.values > 0
    return None, layers.quantize(net, port, 1, 1.0).name, port.values > 0


def _replaced(name, x, kept, fill):
    return Tensor(name, np.where(kept, x.values, fill), x.masked | ~kept)


def _added(net, name, x, kept, fill):
    """As in float32, a large constant absorbs an ordinary value, but not another mask."""
    survives = x.masked | (abs(fill) < LEAST_MASK)
    values = np.where(kept, x.values, np.where(survives, x.values, 0) + fill)
    return net.rounded(name, values, masked=x.masked | ~kept)


def _by_where(net, x, fill):
    if net.chance(0.5):
        kept = _pattern(net, _shape(net, x))
        if net.chance(0.5):
            return _replaced(
                net.node("Where", net.constant(~kept, bool), fill, x.name), x, kept, fill
            )
        condition = net.constant(kept, bool)
    else:
        condition, number, kept = _from_input(net, x)
        if condition is None and net.chance(0.5):
            name = net.node("Where", net.node("Equal", number, 0), fill, x.name)
            return _replaced(name, x, kept, fill)
        condition = condition or net.node("Cast", number, to=TensorProto.BOOL)
    return _replaced(net.node("Where", condition, x.name, fill), x, kept, fill)


def _by_add(net, x, fill):
    net.depth += 2 * (abs(fill) == 1e6)  # It stays a number, as wide as two layers make one.
    if net.chance(0.5):
        kept = _pattern(net, _shape(net, x))
        term = net.constant(np.where(kept, 0, fill))
    else:
        condition, number, kept = _from_input(net, x)
        if condition and (np.isinf(fill) or net.chance(0.5)):
            term = net.node("Where", condition, 0, fill)
        elif np.isinf(fill):
            term = net.node("Log", number)
            term = term if fill < 0 else net.node("Neg", term)
        else:
            number = number or net.node("Cast", condition, to=TensorProto.FLOAT)
            term = net.node("Mul", net.node("Sub", 1, number), fill)
    return _added(net, net.node("Add", *net.pick([(x.name, term), (term, x.name)])), x, kept, fill)


def _widened(name, x, widths, fill):
    values = np.pad(x.values, widths, constant_values=fill)
    return Tensor(name, values, np.pad(x.masked, widths, constant_values=True))


def _by_pad(net, x, fill):
    widths = np.zeros((x.rank, 2), int)
    widths[-1] = net.between(0, 1), net.between(1, 2)
    if x.rank == 4 and net.chance(0.5):
        widths[-2] = widths[-1]
    return _widened(net.node("Pad", x.name, net.integers(widths.T.ravel()), fill), x, widths, fill)


def _by_concat(net, x, fill):
    widths, side = np.zeros((x.rank, 2), int), net.between(0, 1)
    widths[-1, side] = net.between(1, 2)
    parts = [np.full((*x.shape[:-1], widths[-1, side]), fill), x.name]
    return _widened(net.node("Concat", *parts[:: 1 - 2 * side], axis=-1), x, widths, fill)


def masked(net, x):
    """One or two masks on the tensor, and a consumer. Also tells whether a layer may follow."""
    sign, inputs = net.pick([-1, -1, -1, 1]), len(net.frames)
    fills = [sign * float(single(net.pick(_MAGNITUDES))) for _ in range(net.pick([1, 1, 2]))]
    for fill in fills:
        x = net.pick([_by_where, _by_where, _by_add, _by_add, _by_pad, _by_concat])(net, x, fill)
    if net.chance(0.2):
        x = layers.scaled(net, x, net.rng.uniform(0.2, 0.9))
    # Mostly the one that passes over the masks.
    most = (sign < 0) == net.chance(0.9)
    kinds = ["extreme", "extreme", "arg", "quantizer", "activation", "output"]
    kind = net.pick(kinds + ["softmax"] * (3 if sign < 0 else 1) + ["pool"] * 3 * (x.rank == 4))
    if kind == "softmax":
        infinite = np.isinf(single(sum(fills)))
        net.may_be_nan |= bool(infinite and len(net.frames) > inputs)
        y = layers.softmax(net, x, last=(last := net.chance(0.5)))
        net.may_be_nan |= bool(np.isnan(y.plain).any())
        return y, not (last or net.may_be_nan)
    if kind == "quantizer":
        return layers.quantize(net, x), True
    if kind == "activation":
        op = net.pick(["Sigmoid", "Tanh", *(["Relu", "Exp"] if sign < 0 else [])])
        net.ends_in_curve = op != "Relu"
        return layers.activation(net, x, op), True
    if kind == "extreme":
        return layers.extreme(net, x, "ReduceMax" if most else "ReduceMin"), False
    if kind == "arg":
        return layers.arg_extreme(net, x, "ArgMax" if most else "ArgMin"), False
    return (layers.pool(net, x, "MaxPool") if kind == "pool" else x), False
