"""Each operator that can stay on the host, as NumPy source text.

Arithmetic and quantizers round as the executor does, step for step. Other functions are computed
in float64 and rounded once, so they may differ from onnxruntime's in the last bit.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
from onnx import NodeProto

from finnlike.backend.driver.host_code._layers import LAYERS
from finnlike.backend.driver.host_code._quantizers import QUANTIZERS
from finnlike.backend.driver.host_code._selecting import GATHERS, gather, suppression
from finnlike.backend.driver.host_code.values import (
    Array,
    HostNode,
    Untranslatable,
    cast,
    reshaped,
    type_name,
)
from finnlike.core.execution.prepared_node import evaluate_node
from finnlike.core.graph.op_groups import RESHAPING
from finnlike.core.kernels.in_numpy import padded
from finnlike.core.kernels.interpolation import interpolates, interpolations
from finnlike.core.kernels.small_floats import small_float

_Translator = Callable[[HostNode], str | list[str]]
_DOUBLE = np.dtype(np.float64)

_EXACT = {
    "Abs": "np.abs({})",
    "Add": "{} + {}",
    "And": "{} & {}",
    "Ceil": "np.ceil({})",
    "Equal": "{} == {}",
    "Floor": "np.floor({})",
    "Greater": "{} > {}",
    "GreaterOrEqual": "{} >= {}",
    "Identity": "{}",
    "Less": "{} < {}",
    "LessOrEqual": "{} <= {}",
    "Mul": "{} * {}",
    "Neg": "-{}",
    "Not": "~{}",
    "Or": "{} | {}",
    "PRelu": "ops.leaky({}, {})",
    "Reciprocal": "np.reciprocal({})",
    "Relu": "np.maximum({}, 0)",
    "Round": "np.rint({})",
    "Sign": "np.sign({})",
    "Sqrt": "np.sqrt({})",
    "Sub": "{} - {}",
    "Where": "np.where({}, {}, {})",
    "Xor": "{} ^ {}",
}
_CHAINED = {"Max": "np.maximum({}, {})", "Min": "np.minimum({}, {})", "Sum": "{} + {}"}
# A function of one float, and the defaults of the attributes that follow it as arguments.
_FUNCTIONS: dict[str, tuple[str, dict[str, float]]] = {
    "Atan": ("np.arctan", {}),
    "Celu": ("ops.celu", {"alpha": 1.0}),
    "Cos": ("np.cos", {}),
    "Elu": ("ops.elu", {"alpha": 1.0}),
    "Erf": ("ops.erf", {}),
    "Exp": ("np.exp", {}),
    "Gelu": ("ops.gelu", {}),
    "HardSigmoid": ("ops.hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("ops.hard_swish", {}),
    "LeakyRelu": ("ops.leaky", {"alpha": 0.01}),
    "Log": ("np.log", {}),
    "Mish": ("ops.mish", {}),
    "Selu": ("ops.elu", {"alpha": 1.67326324, "gamma": 1.05070099}),
    "Sigmoid": ("ops.sigmoid", {}),
    "Sin": ("np.sin", {}),
    "Softplus": ("ops.softplus", {}),
    "Softsign": ("ops.softsign", {}),
    "Swish": ("ops.swish", {"alpha": 1.0}),
    "Tanh": ("np.tanh", {}),
    "ThresholdedRelu": ("ops.thresholded", {"alpha": 1.0}),
}
_MOVES = """
    DepthToSpace Expand Gather GatherElements GatherND Pad Resize Slice SpaceToDepth Split Tile
"""
_REDUCTIONS = {
    **{f"Reduce{kind}": kind.lower() for kind in ("Max", "Mean", "Min", "Sum")},
    "GlobalAveragePool": "mean",
    "GlobalMaxPool": "max",
}
# Each takes the code of a tensor in float64, and then its axes.
_NORMS = {
    "ReduceL1": "np.abs({}).sum({})",
    "ReduceL2": "np.sqrt(np.square({}).sum({}))",
    "ReduceSumSquare": "np.square({}).sum({})",
}


def expressions(op: HostNode) -> list[str]:
    """The code for each of the node's outputs."""
    if op.node.op_type not in _TRANSLATORS:
        raise Untranslatable("it lacks this operator")
    made = _TRANSLATORS[op.node.op_type](op)
    return [made] if isinstance(made, str) else made


def _operands(op: HostNode) -> list[str]:
    return [op.broadcast(value) for value in op.inputs if value]


def _chained(op: HostNode, pair: str) -> str:
    return reduce(pair.format, _operands(op))


def _wide(op: HostNode) -> str:
    return cast(str(op.x), op.x.dtype, _DOUBLE)


def _rounded(op: HostNode, code: str) -> str:
    return cast(code, _DOUBLE, op.dtype)


def _function(op: HostNode) -> str:
    name, defaults = _FUNCTIONS[op.node.op_type]
    name += "_by_tanh" if op.settings.get("approximate") == "tanh" else ""
    settings = (np.float32(op.settings.get(key, value)) for key, value in defaults.items())
    arguments = [_wide(op), *(op.literal(each, _DOUBLE) for each in settings)]
    return _rounded(op, f"{name}({', '.join(arguments)})")


def _divide(op: HostNode) -> str:
    a, b = _operands(op)
    return f"{a} / {b}" if op.dtype.kind == "f" else f"ops.quotient({a}, {b})"


def _modulo(op: HostNode) -> str:
    function = "np.fmod" if op.settings.get("fmod") else "ops.modulo"
    return f"{function}({', '.join(_operands(op))})"


def _power(op: HostNode) -> str:
    (base, exponent), given = _operands(op), op.inputs[1]
    if given and given.constant is not None and given.constant.tolist() in (2, 3):
        return " * ".join([base] * int(given.constant))  # As onnxruntime rounds them.
    return _rounded(op, f"np.power({base}, {exponent}, dtype=np.float64)")


def _clip(op: HostNode) -> str:
    _, low, high = padded(op.inputs, 3)
    return f"np.clip({op.x}, {low}, {high})" if low or high else str(op.x)


def _cast(op: HostNode) -> str:
    if small_float(op.declared.dtype):
        raise Untranslatable(f"NumPy has no {op.declared.dtype.name}")
    if op.declared.dtype.name in ("int2", "int4", "uint2", "uint4"):
        raise Untranslatable("NumPy has no integers of fewer than 8 bits")
    return cast(str(op.x), op.x.dtype, op.dtype)


def _transpose(op: HostNode) -> str:
    order = op.settings.get("perm", reversed(range(len(op.shape))))
    return f"{op.x}.transpose({', '.join(str(axis + 1) for axis in (-1, *order))})"


def _concat(op: HostNode) -> str:
    parts = [part for part in op.inputs if part]
    framed = next(part for part in parts if part.constant is None)
    codes = (
        str(part) if part.constant is None else f"ops.every_frame({part}, {part.shape}, {framed})"
        for part in parts
    )
    return f"np.concatenate([{', '.join(codes)}], {op.settings['axis'] % len(op.shape) + 1})"


def _move(op: HostNode) -> list[str]:
    """The code of a node that only moves elements: it picks them by their positions.

    Those are found here, by running the node on each element's own position.
    """
    node, settings = NodeProto.FromString(op.node.SerializeToString()), op.settings
    if settings.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Untranslatable("it crops")
    if interpolates(node):
        return [_interpolate(op)]
    if node.op_type in GATHERS and (indices := op.inputs[1]) and indices.constant is None:
        return [gather(op)]
    inputs: list[Array | None] = [
        np.arange(math.prod(op.x.shape), dtype=_DOUBLE).reshape(op.x.shape)
    ]
    inputs += (op.parameter(n) if name else None for n, name in enumerate(node.input) if n)
    filler = ""
    if node.op_type == "Pad":
        given = op.parameter(2, 0)
        filler = f", {op.literal(given if given.size else 0, op.dtype)}"
        node.input[2:3], inputs[2:3] = ["pad value"], [np.array(-1.0)]
    elif node.op_type == "Resize":
        inputs[0] = np.asarray(inputs[0], np.int32)
    return [_picked(op, positions, filler) for positions in evaluate_node(node, inputs, op.opset)]


def _interpolate(op: HostNode) -> str:
    if op.dtype.kind != "f":
        raise Untranslatable("it interpolates integers")
    given = [op.parameter(n) if name else None for n, name in enumerate(op.node.input) if n]
    code, shape = _wide(op), op.x.shape
    for each in interpolations(op.settings, shape, *padded(given, 3)):
        taps = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        taps = np.moveaxis(taps.take(each.positions, each.axis), each.axis + 1, -1)
        weights = np.expand_dims(each.weights, tuple(range(1, len(shape) - each.axis)))
        terms = f"ops.pick({code}, {op.literal(taps)}) * {op.literal(weights)}"
        shape = taps.shape[:-1]
        code = f"{reshaped(f'({terms})', taps.shape)}.sum({taps.ndim})"
    return _rounded(op, code)


def _picked(op: HostNode, positions: Array, filler: str) -> str:
    code = f"ops.pick({op.x}, {op.literal(positions.astype(np.int32))}{filler})"
    return reshaped(code, positions.shape) if positions.size == 1 else code


def _pool(op: HostNode) -> str:
    settings, shape = op.settings, op.x.shape
    if settings.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        raise Untranslatable("its padding is automatic")
    kernel, rank = settings["kernel_shape"], len(shape) - 2
    strides, dilations = (settings.get(key, [1] * rank) for key in ("strides", "dilations"))
    pads = settings.get("pads", [0] * rank)
    batch, channel, *grids = np.indices((*op.shape, *kernel), sparse=True)
    positions, inside = batch * shape[1] + channel, np.True_
    for axis, size in enumerate(shape[2:]):
        along = grids[axis] * strides[axis] + grids[rank + axis] * dilations[axis] - pads[axis]
        positions, inside = positions * size + along, inside & (along >= 0) & (along < size)
    windows = np.where(inside, positions, -1).reshape(*op.shape, -1)
    if op.node.op_type == "MaxPool":
        # Any element of the window will do in place of padding.
        windows = np.where(windows < 0, windows.max(-1, keepdims=True), windows)
        return f"{_picked(op, windows, '')}.max(-1)"
    # What a window of ones averages to tells how much of its padding counts.
    (of_ones,) = evaluate_node(op.node, [np.ones(shape, np.float32)], op.opset)
    counts = np.rint((windows >= 0).sum(-1) / np.where(of_ones > 0, of_ones, 1))
    divisors = op.literal(np.maximum(counts, 1), _DOUBLE)
    sums = f"{_picked(op, windows, ', 0')}.sum(-1, np.float64)"
    return _rounded(op, f"({sums} / {divisors})")


def _axes(op: HostNode, axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(axis) % len(op.x.shape) + 1 for axis in axes)


def _reduce(op: HostNode) -> str:
    kind, rank = _REDUCTIONS.get(op.node.op_type), len(op.x.shape)
    axes = op.settings.get("axes") or op.parameter(1, []).ravel().tolist()
    if op.node.op_type.startswith("Global"):
        axes = range(2, rank)
    elif not axes and not op.settings.get("noop_with_empty_axes"):
        axes = range(rank)
    if kind is None:
        norm = _NORMS[op.node.op_type].format(_wide(op), _axes(op, axes))
        return reshaped(_rounded(op, norm), op.shape)
    sums = kind in ("mean", "sum") and op.dtype.kind == "f"
    code = f"{op.x}.{kind}({_axes(op, axes)}{', np.float64' if sums else ''})"
    return reshaped(cast(code, None, op.dtype), op.shape)


def _unit_length(op: HostNode) -> str:
    norm = _NORMS[f"ReduceL{op.settings.get('p', 2)}"]
    length = norm.format(_wide(op), f"{op.axis(-1)}, keepdims=True")
    return _rounded(op, f"ops.share({_wide(op)}, {length})")


def _softmax(op: HostNode) -> str:
    logarithm = f"ops.log_softmax({_wide(op)}, {op.axis(-1)})"
    return _rounded(op, f"np.exp({logarithm})" if op.node.op_type == "Softmax" else logarithm)


def _normalize(op: HostNode) -> str:
    axes = tuple(range(op.axis(-1), len(op.x.shape) + 1))
    epsilon = op.literal(np.float32(op.settings.get("epsilon", 1e-5)), _DOUBLE)
    centred = op.node.op_type == "LayerNormalization"
    gain, *offset = (op.broadcast(value) for value in op.inputs[1:] if value)
    code = f"ops.normalized({_wide(op)}, {axes}, {epsilon}, centred={centred}) * {gain}"
    return _rounded(op, f"({' + '.join([code, *offset])})")


def _arg_extreme(op: HostNode) -> str:
    largest, last = op.node.op_type == "ArgMax", bool(op.settings.get("select_last_index"))
    code = f"ops.ranking({op.x}, 1, {op.axis(0)}, largest={largest}, last={last})"
    return reshaped(code, op.shape)


def _top_k(op: HostNode) -> list[str]:
    axis, largest = op.axis(-1), bool(op.settings.get("largest", 1))
    positions = f"ops.ranking({op.x}, {op.shape[axis - 1]}, {axis}, largest={largest})"
    return [f"np.take_along_axis({op.x}, {positions}, {axis})", positions]


_TRANSLATORS: dict[str, _Translator] = {
    **dict.fromkeys(_EXACT, lambda op: _EXACT[op.node.op_type].format(*_operands(op))),
    **dict.fromkeys(_CHAINED, lambda op: _chained(op, _CHAINED[op.node.op_type])),
    **dict.fromkeys(_FUNCTIONS, _function),
    **dict.fromkeys(RESHAPING, lambda op: reshaped(str(op.x), op.shape)),
    **dict.fromkeys(_MOVES.split(), _move),
    **dict.fromkeys((*_REDUCTIONS, *_NORMS), _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), _arg_extreme),
    **dict.fromkeys(("AveragePool", "MaxPool"), _pool),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _normalize),
    **dict.fromkeys(("LogSoftmax", "Softmax"), _softmax),
    **QUANTIZERS,
    **LAYERS,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Div": _divide,
    "Mean": lambda op: f"({_chained(op, '{} + {}')}) * {type_name(op.dtype)}(1 / {len(op.inputs)})",
    "Mod": _modulo,
    "NonMaxSuppression": suppression,
    "LpNormalization": _unit_length,
    "Pow": _power,
    "TopK": _top_k,
    "Transpose": _transpose,
}
