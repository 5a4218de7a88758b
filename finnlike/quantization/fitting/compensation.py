"""Rounds weights one after the other, and lets those still to come make up for each error.

This is the method of GPTQ (Frantar et al., 2022). It keeps the error of a layer's outputs small on
typical inputs, which are strongly correlated, where plain rounding keeps that of each weight small.
"""

import numpy as np

from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.measuring.correlations import Correlations
from finnlike.quantization.structure.layers import WeightedNode

# The share of the mean energy that is added to each input's, so as not to trust the sample too far.
_DAMPING = 0.003
# A small sample gets more: this times the inputs of a block for each sampled vector.
_DAMPING_OF_FEW = 0.05
# Inputs whose errors are passed on in one matrix product.
_RUN = 64


def compensated(
    layer: WeightedNode, levels: Array, top: int, seen: Correlations, units: Array
) -> Array:
    """Rounds weights, given in steps of their scales, to whole numbers from -top to top.

    They will meet the inputs divided by `units`. Both arrays broadcast against the layer's weights.
    """
    stated = attributes(layer.node)
    by_rows = layer.node.op_type == "Conv" or stated.get("transB")

    def by_filter(values: Array) -> Array:
        values = np.broadcast_to(values, layer.weights.shape)
        values = values if by_rows else values.T
        groups = stated.get("group", 1)
        return values.reshape(groups, len(values) // groups, -1)

    filters, unit = by_filter(levels).astype(np.float64), by_filter(units)[:, :1].astype(np.float64)
    for span, sums in seen.blocks():
        energy = sums / unit[..., span] / unit[..., span].swapaxes(1, 2)
        energy = energy if np.isfinite(energy).all() else np.zeros_like(energy)
        damping = _DAMPING + _DAMPING_OF_FEW * energy.shape[-1] / seen.vectors
        filters[..., span] = _round(filters[..., span], energy, damping, top)
    rounded = filters.astype(np.float32)
    return rounded.reshape(layer.weights.shape) if by_rows else rounded[0].T


def _round(levels: Array, energy: Array, damping: float, top: int) -> Array:
    """Rounds one block of `levels`, which are (groups, filters, inputs).

    `energy` has the sums of the inputs' products, as (groups, inputs, inputs).
    """
    count, own = levels.shape[-1], np.diagonal(energy, axis1=1, axis2=2)
    mean = own.mean(axis=1)[:, None, None]
    # The strongest inputs go first, since the most others can then make up for them.
    order = np.argsort(own.sum(axis=0), kind="stable")
    energy = energy[:, order][..., order] + np.eye(count) * np.where(mean > 0, damping * mean, 1)
    # Going from the last input to the first, the factor says how each error can be made up for.
    factor = np.linalg.cholesky(energy)
    factor /= np.diagonal(factor, axis1=1, axis2=2)[:, None, :]
    shares = np.ascontiguousarray(factor.swapaxes(1, 2))
    wanted = np.ascontiguousarray(levels.swapaxes(1, 2)[:, order])
    errors = np.zeros_like(wanted)
    for stop in range(count, 0, -_RUN):
        start = max(stop - _RUN, 0)
        aims = wanted[:, start:stop] + shares[:, start:stop, stop:] @ errors[:, stop:]
        for n in reversed(range(start, stop)):
            owed = (shares[:, n : n + 1, n + 1 : stop] @ errors[:, n + 1 : stop])[:, 0]
            errors[:, n] = wanted[:, n] - np.rint(aims[:, n - start] + owed).clip(-top, top)
    rounded: Array = np.rint(wanted - errors)[:, np.argsort(order)].swapaxes(1, 2)
    return rounded
