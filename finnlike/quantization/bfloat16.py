"""Casts a float model to bfloat16, in place of quantizing it."""

from collections.abc import Sequence

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.quantization.float_model import (
    Model,
    Shapes,
    imported,
    require_float32,
    require_unquantized,
)
from finnlike.transformation.mixed_precision import ConvertToBfloat16


def in_bfloat16(
    model: Model, shapes: Shapes, outputs: Sequence[str], excluded: Sequence[str]
) -> ModelWrapper:
    """A copy that ends at `outputs`, if any are given. The `excluded` nodes stay in float32."""
    result = imported(model, shapes, outputs=outputs)
    require_unquantized(result)
    require_float32(result)
    conversion = ConvertToBfloat16(cast_params_offline=True, excluded=excluded)
    return result.transform(conversion, make_deepcopy=False)
