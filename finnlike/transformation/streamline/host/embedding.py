"""Gather from a constant table, by computed indices."""

import numpy as np
from onnx import NodeProto

from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.transformation.streamline.host.inputs import InputSide
from finnlike.transformation.streamline.nodes.linear import integer_weights
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import constants_of, evaluate
from finnlike.transformation.streamline.values.forms import Affine, Fixed, View
from finnlike.transformation.streamline.values.grids import find_grid
from finnlike.transformation.streamline.values.quantizers import Quantizer


def translate_lookup(source: Source, inputs: InputSide, node: NodeProto) -> None:
    fixed, name = source.fixed(node.input[0]), node.output[0]
    axis = setting(node, "axis", 0) % fixed.values.ndim
    table = np.moveaxis(source.reals(node.input[0]), axis, 0)
    rows, row_shape = len(table), table.shape[1:]
    indices = inputs.indices(node.input[1], rows)
    draft = source.draft
    source.proof.require_close(indices)
    view = draft.in_order(draft.scaled(indices.view.as_exact(), indices.scale, indices.bias))

    # A quantizer after the look-up is applied to the table instead, if it treats all rows alike.
    after = source.quantization_after(name) if axis == 0 else None
    if after and not _treats_rows_alike(after.quantizer, len(row_shape)):
        after = None
    if after:
        codes = evaluate(after.quantizer.code, table)
        whole = codes.reshape(rows, -1).astype(np.int64)
        scale, bias = after.quantizer.scale, after.quantizer.bias
    else:
        flat = table.reshape(rows, -1)
        # Tables are often quantized with a scale for each row.
        whole, unit = find_grid(flat.reshape(-1, 1)) or integer_weights(
            Fixed(flat, fixed.quantized or find_grid(flat.T) is not None), flat
        )
        whole = whole.reshape(rows, -1)
        scale, bias = unit.reshape(row_shape if unit.size > 1 else ()), np.zeros(())

    op = Lookup(elements=view.stream.elements, input_type=view.stream.datatype, table=whole[None])
    width = whole.shape[1]
    index = (view.index[..., None] * width + np.arange(width)).reshape(view.shape + row_shape)
    value = Affine.of(View(draft.add(op, view.stream), index), scale, bias)
    if after:
        source.record(after, value)
        return
    # The table's axes before the gathered one come before the indices' axes.
    leading = range(len(view.shape), len(view.shape) + axis)
    source.values[name] = value.moved(lambda array: np.moveaxis(array, leading, range(axis)))


def _treats_rows_alike(quantizer: Quantizer, row_rank: int) -> bool:
    """Whether its constants vary only along the last `row_rank` axes."""
    constants = (constant.values for constant in constants_of(quantizer.code))
    return all(
        each.size <= np.prod(each.shape[each.ndim - row_rank :])
        for each in (*constants, quantizer.scale, quantizer.bias)
    )
