"""A quick estimate of the LUTs that depend on the widths."""

import math
from collections.abc import Mapping, Sequence

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import RECURRENT
from finnlike.core.tensor_types import declared_type
from finnlike.custom_ops.shared.cost_model import UNFITTED
from finnlike.errors import InputError
from finnlike.quantization.structure.layers import WeightedNode


def lane_luts(a_bits: int, b_bits: int) -> float:
    """The LUTs of one multiplier, and of its share of the adders."""
    return UNFITTED.multiplier(a_bits, b_bits, "lut").lut + (a_bits + b_bits) / 2


class HardwareCost:
    """Estimates each layer's multipliers, adders and weight memory, as if all were LUTs.

    Without `cycles` a frame, the largest activation streams at one element a cycle.
    """

    def __init__(
        self, model: ModelWrapper, layers: Sequence[WeightedNode], cycles: int | None
    ) -> None:
        if cycles is not None and not cycles >= 1:
            raise InputError(f"the target cycles must be a positive number, not {cycles}")
        sizes = {
            layer: [declared_type(model, name).size for name in (layer.input, layer.node.output[0])]
            for layer in layers
        }
        cycles = cycles or max(max(pair) for pair in sizes.values())
        self._lanes = {}
        for layer, (inputs, outputs) in sizes.items():
            if layer.node.op_type == "ConvTranspose":
                positions = inputs // len(layer.weights)
            elif layer.node.op_type in RECURRENT:
                positions = math.prod(declared_type(model, layer.input).shape[:2])
            else:
                positions = outputs // (int(layer.channels.max()) + 1)
            self._lanes[layer] = math.ceil(layer.weights.size * positions / cycles)

    def luts(self, widths: Mapping[WeightedNode, tuple[int, int]]) -> float:
        """The LUTs of all layers, given the bits of each one's weights and of its input."""
        total = 0.0
        for layer, (weight_bits, input_bits) in widths.items():
            lanes = self._lanes[layer]
            total += lanes * lane_luts(input_bits, weight_bits)
            total += UNFITTED.rom(math.ceil(layer.weights.size / lanes), lanes * weight_bits).lut
        return total
