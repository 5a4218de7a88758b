"""MatMul of two computed tensors, as in attention."""

import math
from dataclasses import replace

import numpy as np
from onnx import NodeProto

from finnlike.custom_ops.matrix.matrix_product import MatrixProduct
from finnlike.transformation.streamline.drafting.arithmetic import (
    centred,
    multiply,
)
from finnlike.transformation.streamline.drafting.draft import Draft
from finnlike.transformation.streamline.drafting.joins import summed
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Unmappable,
    View,
    broadcast,
    varies,
)

# The widest factors of a `MatrixProduct`: a 16-bit quantizer's integers, less their zero point.
_MOST_FACTOR_BITS = 18


def translate_stream_product(source: Source, node: NodeProto) -> None:
    draft = source.draft
    a, b = (centred(draft, source.affine(name)) for name in node.input[:2])
    if node.op_type != "MatMul":
        raise Unmappable("of two computed tensors, only MatMul has hardware; use that instead")
    y = (_of_matrices if _are_plain_matrices(a, b) else _term_by_term)(draft, a, b)
    source.values[node.output[0]] = y.moved(lambda x: x.reshape(source.shape(node.output[0])))


def _are_plain_matrices(a: Affine, b: Affine) -> bool:
    """Whether they are narrow, exact integers, with one matrix of each for every product."""
    left, right = a.view.shape, b.view.shape
    if min(len(left), len(right)) < 2 or left[:-2] != right[:-2] or min(*left[-2:], right[-1]) < 2:
        return False
    narrow = all(
        each.view.range.datatype.bitwidth() <= _MOST_FACTOR_BITS and not each.view.errors.any()
        for each in (a, b)
    )
    return narrow and not (varies(a.scale, (-1,)) or varies(b.scale, (-2,)))


def _of_matrices(draft: Draft, a: Affine, b: Affine) -> Affine:
    """a @ b by a `MatrixProduct`, which holds `b` while the rows of `a` pass by."""
    shape = (*a.view.shape[:-1], b.view.shape[-1])
    down, across = len(shape) - 2, len(shape) - 1
    outer = [axis for axis in a.view.natural_order() if axis != across]
    blocks, groups = outer[: outer.index(down)], outer[outer.index(down) + 1 :]
    line, inner = (axis for axis in b.view.natural_order() if axis >= down)
    rows = draft.in_order(a.view.as_exact(), (*outer, across)).stream
    matrices = draft.in_order(b.view.as_exact(), (*blocks, line, *groups, inner)).stream
    op = MatrixProduct(
        blocks=math.prod(shape[axis] for axis in blocks),
        rows=shape[down],
        groups=math.prod(shape[axis] for axis in groups),
        terms=a.view.shape[across],
        columns=shape[across],
        by_columns=int(line == across),
        input_type=matrices.datatype,
        row_type=rows.datatype,
    )
    sums = View.of(draft.add(op, matrices, rows), shape, (*outer, across))
    return Affine.of(sums, a.scale * b.scale)


def _term_by_term(draft: Draft, a: Affine, b: Affine) -> Affine:
    """a @ b as an `Elementwise` product of all terms, and a sum over them."""
    # With the axes (..., row, term, column).
    a = a.moved(lambda array: np.atleast_2d(array)[..., None])
    b = b.moved(lambda array: np.expand_dims(array[:, None] if array.ndim == 1 else array, -3))
    shape = np.broadcast_shapes(a.view.shape, b.view.shape)
    a, b = broadcast(a, shape), broadcast(b, shape)
    # The rows pass by in their own order, and only the other matrix has to be held.
    term, column = len(shape) - 2, len(shape) - 1
    order = (
        *(axis for axis in a.view.natural_order() if axis < term),
        *(axis for axis in b.view.natural_order() if axis in (term, column)),
    )
    a, b = (replace(each, view=draft.in_order(each.view, order)) for each in (a, b))
    return summed(draft, multiply(draft, a, b), (term,))
