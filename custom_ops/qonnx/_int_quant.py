"""IntQuant, also called Quant: y = (round(clamp(x / scale + zero_point)) - zero_point) * scale."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from finnlike.core.array_op import Array
from finnlike.core.datatype import DataType
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.kernels.rounding import round_as
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import register_custom_op
from finnlike.custom_ops.qonnx.quantizer_op import QuantizerOp, apply, as_float, level_bounds, signs


class IntQuant(QuantizerOp):
    input_counts = (4,)

    def get_nodeattr_types(self) -> dict[str, tuple[Any, ...]]:
        return {
            "signed": ("i", True, 1, {0, 1}),
            "narrow": ("i", True, 1, {0, 1}),
            "rounding_mode": ("s", False, "ROUND"),
        }

    def function(self) -> Callable[..., Array]:
        signed, narrow = bool(self.get_nodeattr("signed")), bool(self.get_nodeattr("narrow"))
        mode = self.rounding()

        def grid_of(bits: Array) -> tuple[Array, Array, Array]:
            """For each width: whether it means bipolar, and its lowest and highest level."""
            whole = self.whole_bits(bits, least=0)
            return signed & (whole == 1), *level_bounds(whole, signed, narrow)

        # Working that out takes as long as quantizing thousands of values.
        @lru_cache(maxsize=1)
        def grid_of_scalar(bits: float) -> tuple[Array, Array, Array]:
            return grid_of(np.array(bits))

        def levels_of(scaled: Array, bits: Array) -> Array:
            bipolar, low, high = grid_of_scalar(bits.item()) if bits.size == 1 else grid_of(bits)
            if bipolar.all():
                return signs(scaled)
            levels = round_as(scaled, mode)  # The bounds are whole, so this may come first.
            levels.clip(low.astype(scaled.dtype), high.astype(scaled.dtype), out=levels)
            return np.where(bipolar, signs(scaled), levels) if bipolar.any() else levels

        def quantize(x: Array, scale: Array, zero_point: Array, bits: Array) -> Array:
            y = as_float(x, scale, zero_point, also_shaped_by=bits)
            y = apply(np.divide, y, scale, neutral=1)
            y = apply(np.add, y, zero_point, neutral=0)
            y = levels_of(y, bits)
            y = apply(np.subtract, y, zero_point, neutral=0)
            y = y if bits.all() else np.where(bits == 0, 0, y)  # HGQ prunes in this way.
            return apply(np.multiply, y, scale, neutral=1).astype(np.float32, copy=False)

        return quantize

    def infer_node_datatype(self, model: ModelWrapper) -> None:
        scale, zero_point, width = (self.scalar(model, position) for position in (1, 2, 3))
        name = "FLOAT32"
        scale_is_constant = model.get_initializer(self.onnx_node.input[1]) is not None
        if scale_is_constant and zero_point == 0 and width:
            bits = int(self.whole_bits(np.array(width)))
            if scale != 1:
                name = f"SCALEDINT<{bits}>"
            elif self.get_nodeattr("signed"):
                name = "BIPOLAR" if bits == 1 else f"INT{bits}"
            else:
                name = f"UINT{bits}"
        model.set_tensor_datatype(self.onnx_node.output[0], DataType[name])


register_custom_op(QONNX_DOMAIN, "IntQuant", IntQuant)
register_custom_op(QONNX_DOMAIN, "Quant", IntQuant)
