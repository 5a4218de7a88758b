"""Seeded random instances of the operators whose memories the host fills."""

from dataclasses import fields, replace

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range, divisors
from finnlike.custom_ops.matrix.loaded_matrix_vector import LoadedMatrixVector
from finnlike.custom_ops.matrix.streamed_matrix_vector import StreamedMatrixVector
from finnlike.custom_ops.matrix.tiled_matrix_vector import TiledMatrixVector
from finnlike.custom_ops.pointwise.external_lookup import ExternalLookup
from finnlike.custom_ops.pointwise.writable_threshold import WritableThreshold, covering
from finnlike.dataflow.schedule import Buffered
from tests.custom_ops import random_ops
from tests.custom_ops.random_ops import any_type, least_depth, pick, size, values

STYLES = ["distributed", "block", "ultra"]


def converted(op, kind, **changes):
    kept = {field.name: getattr(op, field.name) for field in fields(op) if field.name != "mem_mode"}
    op = kind(**kept | changes)
    return op.typed(*(Range.of_type(port.datatype) for port in op.inputs))


def matrix(rng, kind, **changes):
    op = random_ops.matrix_vector(rng)
    each = pick(rng, [1, 4, 6])
    if kind is StreamedMatrixVector:
        changes["tile"] = pick(rng, divisors(each))
    if kind is TiledMatrixVector:
        op, each = replace(op, weights=op.weights[:1]), pick(rng, [4, 6, 7, 9])
        changes |= {"tile": pick(rng, [3, 4]), "sums_style": pick(rng, STYLES)}
    groups, inputs, columns = op.weights.shape
    op = converted(
        op,
        kind,
        vectors=groups * each,
        pe=pick(rng, divisors(columns)),
        simd=pick(rng, divisors(inputs)[:5]),
        multiplier="lut" if op.xnor or op.weight_type.bitwidth() < 3 else pick(rng, ["lut", "dsp"]),
        ram_style=pick(rng, STYLES),
        **changes,
    )
    if isinstance(source := op.schedule().inputs[0], Buffered):
        op = op.with_depth(least_depth(source) * pick(rng, [1, 2]) + pick(rng, [0, 1, 5]))
    return op


def streamed(rng):
    return matrix(rng, StreamedMatrixVector)


def tiled(rng):
    return matrix(rng, TiledMatrixVector)


def loaded(rng):
    return matrix(rng, LoadedMatrixVector, writable=int(rng.integers(2)))


def thresholds(rng):
    op = random_ops.threshold(rng)
    datatype = covering(op.input_type)
    within = op.thresholds.clip(int(datatype.min()), int(datatype.max()))
    op = converted(op, WritableThreshold, thresholds=within, threshold_type=datatype)
    return replace(op, pe=pick(rng, divisors(len(op.thresholds))[:3]))


def table(rng):
    rows, width, datatype = pick(rng, [1, 5, 300]), size(rng), any_type(rng)
    return ExternalLookup(
        elements=pick(rng, [1, 7, 30]),
        input_type=DataType[pick(rng, ["UINT4", "INT10", "UINT20"])],
        output_type=datatype,
        table=values(rng, datatype, (1, rows, width)).astype(np.int64),
        simd=pick(rng, divisors(width)),
    )


MAKERS = {maker.__name__: maker for maker in (streamed, tiled, loaded, thresholds, table)}
