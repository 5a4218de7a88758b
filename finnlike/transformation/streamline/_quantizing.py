"""Quantizers on values in the fabric."""

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline._curves import settled
from finnlike.transformation.streamline._expression import (
    Call,
    as_ramp,
    is_piecewise_polynomial,
    rebuilt,
)
from finnlike.transformation.streamline._quantizers import Quantizer
from finnlike.transformation.streamline._source import Source
from finnlike.transformation.streamline._tails import MOST_LISTED_LEVELS, to_integers
from finnlike.transformation.streamline._values import Affine, Curve, Live, broadcast


def quantized(source: Source, value: Live, quantizer: Quantizer) -> Affine:
    if isinstance(value, Curve) and _cheaper_in_parts(value, quantizer):
        value = settled(source.fabric, value)
    code = rebuilt(quantizer.code, x=value.expression)
    shapes = (np.shape(each) for each in (quantizer.scale, quantizer.bias))
    view = broadcast(value, np.broadcast_shapes(value.view.shape, *shapes)).view
    levels = to_integers(source.fabric, Curve(view, code), quantizer.writable)
    source.proof.require_decided(view, code, value.expression, slack=levels.slack)
    whole = levels.value
    scale, bias = quantizer.scale * whole.scale, quantizer.scale * whole.bias + quantizer.bias
    return Affine.of(whole.view, scale, bias)


def _cheaper_in_parts(curve: Curve, quantizer: Quantizer) -> bool:
    """Whether multipliers can follow a curve that would take thousands of thresholds."""
    code = rebuilt(quantizer.code, x=curve.expression)
    ramp = as_ramp(code.arguments[0]) if isinstance(code, Call) else None
    if (ramp and ramp.has_one_clamp) or not is_piecewise_polynomial(curve.expression):
        return False
    return bool(np.ptp(quantizer.limits) > MOST_LISTED_LEVELS)


def translate_quantizer(source: Source, node: NodeProto) -> None:
    quantization = source.quantization_at(node)
    value = source.live(node.input[0])
    source.record(quantization, quantized(source, value, quantization.quantizer))
