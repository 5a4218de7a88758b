"""Whether a node's float arithmetic was exact on the frames at hand."""

import math

import numpy as np
from onnx import NodeProto

from finnlike.runtime.frames import Array
from finnlike.transformation.streamline.values.pointwise import POINTWISE
from finnlike.verify import _kinds
from finnlike.verify._source_run import SourceRun


def is_short(values: Array) -> bool:
    """Whether all values leave low bits unused, which no rounded tensor does."""
    if values.dtype.kind in "biu":
        return bool(np.abs(values.astype(np.float64)).max(initial=0) <= 1 << 24)
    if values.dtype == np.float16:
        return not (values.view(np.uint16) & 0x7).any()
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, copy=False)
    return not (single.view(np.uint32) & 0xF).any() and bool((single == values).all())


def is_exact(run: SourceRun, node: NodeProto) -> bool:
    """Whether the node rounded nothing, given that its inputs carry no error."""
    y, kind = run.values[node.output[0]], node.op_type
    if not (is_short(y) and all(is_short(run.values[name]) for name in node.input if name)):
        return False
    if any(_is_rounded_product(run, name) for name in node.input):
        return False
    # A short result may also be a long one whose small terms were rounded away.
    if kind in _kinds.ARITHMETIC and kind in POINTWISE:
        return bool((y == run.real(node)).all())
    if _kinds.kind_of(node) == _kinds.INTERPOLATION:
        x, weights = run.values[node.input[0]], [s.weights for s in run.interpolations(node)]
        if y.dtype == np.float16 or not all(map(is_short, weights)):
            return False
        finest = math.prod(_finest_bit(each.astype(np.float32)) for each in (x, *weights))
        return float(run.resized(node, np.abs(x), sizes=True).max()) <= finest * 2.0**24
    if kind not in _kinds.WEIGHTED | _kinds.SUMS:
        return kind in {"XnorPopcountMatMul", *_kinds.ARITHMETIC} or _kinds.is_external(node)
    names = node.input[: 3 if kind in _kinds.WEIGHTED else 1]
    data = [run.values[name].astype(np.float32, copy=False) for name in names if name]
    finest = min([math.prod(map(_finest_bit, data[:2])), *map(_finest_bit, data[2:])])
    sizes = run.answer(node, dict(enumerate(map(np.abs, data))), np.float32)[0]
    return float(np.abs(sizes).max()) <= finest * 2.0 ** (11 if y.dtype == np.float16 else 24)


def _is_rounded_product(run: SourceRun, name: str) -> bool:
    """Whether it is a quantized constant whose levels times its scale were rounded.

    With few distinct values, such a constant may be short by chance.
    """
    while (node := run.constant_producers.get(name)) and node.op_type in _kinds.REARRANGING:
        name = node.input[0]
    if not node or node.op_type not in ("DequantizeLinear", "IntQuant", "Quant"):
        return False
    scale = run.values[node.input[1]]
    if scale.size > 1:
        return not is_short(scale)
    return not is_short(run.values[name].astype(np.float64) / scale.item())


def _finest_bit(values: Array) -> float:
    """The greatest power of two that all these are multiples of."""
    fractions, exponents = np.frexp(values[np.isfinite(values) & (values != 0)])
    whole = np.ldexp(fractions, 24).astype(np.int32)
    return float(np.ldexp(whole & -whole, exponents - 24).min(initial=2.0**127))
