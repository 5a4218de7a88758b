"""Operators whose data decides which elements they pick, as NumPy source text."""

import math

import numpy as np

from finnlike.backend.driver.host_code.values import Array, HostNode, Untranslatable, cast, reshaped

GATHERS = ("Gather", "GatherElements", "GatherND")

_INDEX = np.dtype(np.int64)


def gather(op: HostNode) -> str:
    """The code of a gathering node whose indices are computed.

    Each result is read at a fixed position, plus its indices times their strides.
    """
    data, indices = (value for value in op.inputs if value)
    shape, kind = data.shape, op.node.op_type
    positions = np.arange(math.prod(shape)).reshape(shape)
    starts: Array
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    given = cast(str(indices), indices.dtype, _INDEX)

    def literal(values: Array | list[int]) -> str:
        return op.literal(np.asarray(values), _INDEX)

    if kind == "GatherND":
        batch = op.settings.get("batch_dims", 0)
        axes = slice(batch, batch + indices.shape[-1])
        inside = f"ops.index({given}, {literal(list(shape[axes]))})"
        offsets = f"({inside} * {literal(strides[axes])}).sum({len(indices.shape)})"
        offsets = reshaped(offsets, (*indices.shape[:-1], *[1] * len(shape[axes.stop :])))
        starts = positions.reshape(*shape[:batch], -1, *shape[axes.stop :]).take([0], batch)
        starts = np.expand_dims(starts.squeeze(batch), tuple(range(batch, len(indices.shape) - 1)))
    else:
        axis = op.settings.get("axis", 0) % len(shape)
        offsets = f"(ops.index({given}, {shape[axis]}) * {strides[axis]})"
        if kind == "Gather":
            spread = (*[1] * axis, *indices.shape, *[1] * len(shape[axis + 1 :]))
            offsets = reshaped(offsets, spread)
            starts = positions.take(np.zeros([1] * len(indices.shape), np.intp), axis)
        else:
            starts = positions.take([0], axis)[tuple(map(slice, indices.shape))]
    source = str(data) if data.constant is None else f"np.reshape({data}, (1, -1))"
    return f"ops.look_up({source}, {offsets} + {literal(starts)})"


def suppression(op: HostNode) -> str:
    boxes, scores, _, overlap, least = (*op.inputs, None, None)[:5]
    assert boxes and scores
    if boxes.constant is not None or scores.constant is not None:
        raise Untranslatable("its boxes or its scores are constant")
    most = op.shape[0] // math.prod(scores.shape[:2])
    limits = f"{overlap or 'np.float32(0)'}, {least or 'np.float32(np.nan)'}"
    centred = bool(op.settings.get("center_point_box"))
    return f"ops.suppressed({boxes}, {scores}, {most}, {limits}, centred={centred})"
