"""Elementwise nodes on values in the fabric."""

from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline.drafting.arithmetic import add, multiply
from finnlike.transformation.streamline.drafting.curves import described, settled
from finnlike.transformation.streamline.drafting.joins import greatest
from finnlike.transformation.streamline.nodes.float32 import of_stored_inputs
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.deviation import steps_in
from finnlike.transformation.streamline.values.expression import (
    ADD,
    MAXIMUM,
    MINIMUM,
    POSITIVE,
    Constant,
    bounds,
    rounder,
)
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Fixed,
    Live,
    Unmappable,
    broadcast,
)
from finnlike.transformation.streamline.values.pointwise import pointwise

BETWEEN_STREAMS = ("Add", "And", "Max", "Mean", "Min", "Mul", "Or", "Sub", "Sum", "Xor")


def translate_pointwise(source: Source, node: NodeProto) -> None:
    live = {
        name: source.live(name)
        for name in node.input
        if name and not isinstance(source.value(name), Fixed)
    }
    source.values[node.output[0]] = applied(source, node, live)


def applied(source: Source, node: NodeProto, live: Mapping[str, Live]) -> Live:
    """The node's result, for these values of its computed inputs."""
    shape, dtype = source.shape(node.output[0]), source.type(node.output[0]).dtype
    whole = {name: broadcast(value, shape) for name, value in live.items()}
    view = next(iter(whole.values())).view
    if not all(value.view.same_as(view) for value in whole.values()):
        return _in_type(_between_streams(source, node, live), dtype)
    operands = {name: value.expression for name, value in whole.items()}
    arguments = [
        operands[name] if name in live else Constant(source.reals(name)) if name else None
        for name in node.input
    ]
    value = _in_type(
        described(view, pointwise(node, arguments, source.shape(node.input[0]))), dtype
    )
    earlier = {step for operand in operands.values() for step in steps_in(operand)}
    if earlier.issuperset(steps_in(value.expression)):
        return value
    if stored := of_stored_inputs(source, node):
        value = _in_type(stored, dtype)
    source.proof.require_decided(value.view, value.expression, *operands.values())
    return value


def _in_type(value: Live, dtype: np.dtype[Any]) -> Live:
    """The value in this element type. An integer type rounds towards zero, and must not wrap."""
    if dtype.kind not in "iu":
        return value
    whole = isinstance(value, Affine) and not ((value.scale % 1).any() or (value.bias % 1).any())
    if not whole or value.view.stream.errors.any():
        value = Curve(value.view, rounder("DOWN")(value.expression))
    (low, high), limits = bounds(value.expression, *value.view.bounds), np.iinfo(dtype)
    if not (np.min(low) >= limits.min and np.max(high) <= limits.max):
        raise Unmappable(f"its result may overflow {dtype}; clip it first, or use a wider type")
    return value


def _between_streams(source: Source, node: NodeProto, live: Mapping[str, Live]) -> Live:
    draft, shape, kind = source.draft, source.shape(node.output[0]), node.op_type
    if kind not in BETWEEN_STREAMS:
        raise Unmappable(
            f"between two computed tensors, only Div, {', '.join(BETWEEN_STREAMS)} have hardware; "
            "rewrite it with those, or leave it to the host with --host-from"
        )
    # Settled before it is broadcast, a curve takes less hardware.
    ready = {
        name: source.affine(name) if value is source.values[name] else settled(draft, value)
        for name, value in live.items()
    }
    terms = [broadcast(ready[name], shape) for name in node.input if name in live]
    if kind in ("And", "Mul"):
        return multiply(draft, *terms)
    if kind in ("Or", "Xor"):
        trues = add(draft, *terms)
        count = trues.expression
        return Curve(trues.view, POSITIVE(count if kind == "Or" else MINIMUM(count, -count + 2)))
    if kind in ("Max", "Min"):
        joined = greatest(draft, terms) if kind == "Max" else -greatest(draft, [-t for t in terms])
    else:
        joined = reduce(partial(add, draft), [terms[0], -terms[1]] if kind == "Sub" else terms)
    constants = [Constant(source.reals(name)) for name in node.input if name not in live]
    function = reduce({"Max": MAXIMUM, "Min": MINIMUM}.get(kind, ADD), constants, joined.expression)
    return described(joined.view, function / len(node.input) if kind == "Mean" else function)
