"""Repeats the model's float32 roundings where they decide a floor, a ceiling or a comparison.

Ten times the float32 nearest to 0.1 is more than 1, but the model rounds the product to 1, and
takes the ceiling of that.
"""

from functools import cache

import numpy as np
from onnx import NodeProto

from finnlike.transformation.streamline.nodes.movement import is_move, moves_of, pads_a_constant
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.expression import (
    ADD,
    DIVIDE,
    MULTIPLY,
    Call,
    Constant,
    Expression,
    Function,
    X,
    in_order,
)
from finnlike.transformation.streamline.values.forms import Affine, Curve, Live, broadcast
from finnlike.transformation.streamline.values.pointwise import POINTWISE, pointwise


@cache
def _rounding_to(dtype: np.dtype[np.floating]) -> Function:
    return Function(lambda x: np.asarray(x).astype(dtype).astype(np.float64), is_noise=True)


def stored_in(source: Source, name: str, value: Expression) -> Expression:
    """The value in the element type of this tensor."""
    dtype = source.type(name).dtype
    return _rounding_to(dtype)(value) if dtype in (np.float16, np.float32) else value


def in_float32(function: Expression, x: Expression) -> Expression:
    """The function of `x`, with each sum, product and quotient on the way rounded."""
    new: dict[Expression, Expression] = {X: x}
    for part in in_order(function):
        if isinstance(part, Call) and any(argument in new for argument in part.arguments):
            call = Call(part.function, tuple(new.get(each, each) for each in part.arguments))
            rounds = part.function in (ADD, DIVIDE, MULTIPLY)
            new[part] = _rounding_to(np.dtype(np.float32))(call) if rounds else call
    return new[function]


def is_elementwise_of_codes(source: Source, name: str) -> bool:
    """Whether only elementwise nodes and moves lie between it and one quantizer or input."""
    while name in source.producers and name not in source.checkpoints:
        node = source.producers[name]
        computed = {each for each in node.input if each and not source.executor.is_constant(each)}
        if len(computed) != 1 or not (node.op_type in POINTWISE or is_move(node)):
            return False
        (name,) = computed
    return True


def stored_constant(source: Source, name: str) -> Constant:
    return Constant(np.asarray(source.executor.constants[name], np.float64))


def as_stored(source: Source, name: str) -> Curve:
    """The tensor with the roundings of the model's float type.

    That is exactly the model's value after elementwise arithmetic, and the nearest one after a sum.
    """
    value = source.live(name)
    known = source.as_stored.get(name)
    if known is None or not known.view.same_as(value.view):
        followed = _followed(source, name)
        if followed is None or not followed.view.same_as(value.view):
            followed = value
        known = Curve(value.view, stored_in(source, name, followed.expression))
        source.as_stored[name] = known
    return known


def _followed(source: Source, name: str) -> Live | None:
    node = source.producers.get(name)
    if node is None or name in source.checkpoints or source.type(name).dtype.kind != "f":
        return None
    if is_move(node) and _is_live(source, node.input[0]) and not pads_a_constant(node):
        move = moves_of(source, node)[list(node.output).index(name)]
        return as_stored(source, node.input[0]).moved(move)
    return of_stored_inputs(source, node) if node.op_type in POINTWISE else None


def _is_live(source: Source, name: str) -> bool:
    return isinstance(source.values.get(name), Affine | Curve)


def of_stored_inputs(source: Source, node: NodeProto) -> Curve | None:
    """An elementwise node's result, if all of its computed inputs are functions of one integer."""
    shape = source.shape(node.output[0])
    computed = [name for name in node.input if name and not source.executor.is_constant(name)]
    if not all(_is_live(source, name) for name in computed):
        return None
    live = {name: broadcast(as_stored(source, name), shape) for name in computed}
    view = next(iter(live.values())).view
    if not all(value.view.same_as(view) for value in live.values()):
        return None
    arguments = [
        live[name].expression if name in live else stored_constant(source, name) if name else None
        for name in node.input
    ]
    return Curve(view, pointwise(node, arguments, source.shape(node.input[0])))
