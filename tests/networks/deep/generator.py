"""Random networks whose weights and input are quantized, and little or nothing after that."""

import numpy as np

from tests.networks.deep import layers, masks
from tests.networks.deep.network import FRAMES, DeepNetwork

_PLAIN = (layers.plain_layer,)
_RESIDUAL = (layers.plain_layer, layers.residual, layers.residual, layers.pool)
_MIXED = (
    *(layers.plain_layer, layers.plain_layer, layers.residual, layers.gate, layers.gate),
    *(layers.exponential, layers.logarithm, layers.pool, layers.normalization, layers.softmax),
    *(layers.step, layers.float32_step),
)


@np.errstate(all="ignore")
def deep_network(seed):
    """Every third seed has masks."""
    net, has_masks = DeepNetwork(seed), seed % 3 == 2
    x = _input(net)
    blocks = net.pick([_PLAIN, _RESIDUAL, _MIXED, _MIXED])
    if has_masks:
        length = net.pick([0, 0, 0, 1, 1, net.between(2, 6)])
    else:
        length = net.pick([net.between(1, 2), net.between(1, 5), net.between(1, 11)])
    for _ in range(length):
        x = net.inside(net.pick(blocks)(net, x))
    x = _masked_ending(net, x) if has_masks else _ending(net, x)
    net.outputs.append(x)
    return net


def _input(net):
    features, side = net.pick([8, 16, 32]), net.between(3, 6)
    shape = net.pick([(features,), (features,), (side, features), (net.between(1, 4), side, side)])
    frames = net.rng.normal(0, 1, (FRAMES, *shape))
    frames = np.abs(frames) if net.chance(0.3) else frames
    frames[-1], frames[-2] = 0, frames[-2] / 8
    # In the middle of its levels, so that the first quantizer has no ties.
    bits = net.pick([4, 8, 8])
    scale = np.float32(net.rng.uniform(2.5, 4) / 2 ** (bits - 1))
    return net.inside(layers.quantize(net, net.port(np.rint(frames / scale) * scale), bits, scale))


def _ending(net, x):
    has_weights = any(node.op_type in ("Conv", "Gemm", "MatMul") for node in net.nodes)
    if net.chance(0.8) or not (net.depth and has_weights):
        if x.rank == 4 and net.chance(0.7):
            x = layers.flatten(net, layers.global_pool(net, x) if net.chance(0.5) else x)
        x = layers.weighted(net, x, net.between(2, 10))
    kind = net.pick(["plain", "plain", "plain", "quantizer", "quantizer", "softmax", "arg"])
    if kind == "quantizer":
        return layers.quantize(net, x)
    if kind == "softmax":
        return layers.softmax(net, x, last=True)
    return layers.arg_extreme(net, x, "ArgMax") if kind == "arg" else x


def _masked_ending(net, x):
    x, open_ended = masks.masked(net, layers.weighted(net, x, net.between(3, 8)))
    if open_ended and net.chance(0.5):
        net.depth += layers.CURVE_DEPTH * net.ends_in_curve
        x = layers.weighted(net, net.inside(x), net.between(2, 6))
    elif net.may_be_nan or x.ends:
        return x
    return layers.quantize(net, x) if net.chance(0.3) else x
