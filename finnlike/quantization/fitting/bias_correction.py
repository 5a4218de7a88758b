"""Fast bias correction: gives each channel back the mean that it has in the float model."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from finnlike.core.execution.prepared_node import evaluate_node
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type, standard_opset
from finnlike.errors import InputError
from finnlike.quantization.measuring.calibration import ChannelAxis, channel_means
from finnlike.quantization.measuring.distribution import Reals
from finnlike.quantization.structure.layers import Bias, WeightedNode


@dataclass(frozen=True, kw_only=True)
class BiasCorrection:
    """Asks for NNCF's fast method, which is not checked against the model's outputs.

    Means are taken over the first `subset_size` calibration frames. A layer's bias changes only if
    every channel moves by less than `threshold` times its bias.
    """

    subset_size: int = 100
    threshold: float = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.subset_size, int) or self.subset_size < 1:
            raise InputError(f"subset_size must be a positive integer, not {self.subset_size!r}")
        if not self.threshold > 0:
            raise InputError(f"threshold must be positive, not {self.threshold!r}")


def means_needed(layer: WeightedNode, bias: Bias) -> tuple[ChannelAxis, ChannelAxis]:
    return (layer.input, layer.input_axis), (bias.result, layer.output_axis)


def corrected_bias(
    model: ModelWrapper,
    layer: WeightedNode,
    bias: Bias,
    weights: Array,
    means: Mapping[ChannelAxis, Reals],
    threshold: float,
) -> Array:
    """The layer's bias for these rounded weights, judged on an input of each channel's mean."""
    mean_in, mean_out = (means[key] for key in means_needed(layer, bias))
    flat = np.empty(declared_type(model, layer.input).shape, np.float32)
    flat[...] = mean_in.reshape(-1, *[1] * (-1 - layer.input_axis))
    operands = [flat, weights, bias.values] if bias.own else [flat, weights]
    (result,) = evaluate_node(layer.node, operands, standard_opset(model))
    result = result if bias.own else result + bias.values
    shifted = layer.shifted_bias(mean_out - channel_means(result, layer.output_axis))
    near = bias.values.all() and np.abs(shifted / bias.values - 1).max() < threshold
    return shifted if near else bias.values
