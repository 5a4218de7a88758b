"""Measures the statistics of BatchNorm nodes anew."""

from collections.abc import Iterable, Iterator

import numpy as np
from onnx import NodeProto, ValueInfoProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.edits import remove_dead_nodes
from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import InputError
from finnlike.quantization.data import Data, Piece, Progress, Reader
from finnlike.quantization.float_model import Model, Shapes, imported
from finnlike.quantization.measuring.distribution import Reals


def reestimate_batch_norm(
    model: Model, calibration: Data, *, input_shape: Shapes = None, progress: Progress | None = None
) -> ModelWrapper:
    """An imported copy in which each BatchNorm has the mean and variance of its input on this data.

    The model may be quantized. The data is read once for each BatchNorm, so that each is measured
    behind the new statistics of those before it, and the size of the batches does not matter.
    """
    result = imported(model, input_shape)
    reader = Reader(result, "calibration", progress)
    reader.require_repeatable(calibration)
    for norm in result.get_nodes_by_op_type("BatchNormalization"):
        pieces = reader.pieces(calibration, f"Measuring {norm.name}")
        statistics = _moments(_values_before(result, norm, pieces))
        if not np.isfinite(statistics).all():
            raise InputError(
                f"{describe(norm)} reads NaN or infinity on the calibration data; "
                "check that the data is scaled as in training"
            )
        for name, values in zip(norm.input[3:], statistics, strict=True):
            if (old := result.get_initializer(name)) is None:
                raise InputError(f"{describe(norm)} needs its statistic {name!r} to be a constant")
            result.set_initializer(name, values.astype(old.dtype))
    return result


def _values_before(
    model: ModelWrapper, norm: NodeProto, pieces: Iterable[Piece]
) -> Iterator[Array]:
    head = ModelWrapper(model.model, make_deepcopy=True)
    del head.graph.output[:]
    head.graph.output.append(ValueInfoProto(name=norm.input[0]))
    remove_dead_nodes(head.graph)
    executor = Executor(head)
    for piece in pieces:
        values = executor.run(piece.inputs)[norm.input[0]].astype(np.float64)
        # Behind the frames and the batch axis come the channels, if there are any.
        by_channel = np.moveaxis(np.atleast_3d(values), 2, 0)
        yield by_channel.reshape(len(by_channel), -1)


def _moments(parts: Iterable[Array]) -> tuple[Reals, Reals]:
    """The mean and the variance of each row, over all parts.

    Parts are centred first, so that a large mean does not drown the variance.
    """
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for part in parts:
        added, total = part.shape[1], count + part.shape[1]
        gap = part.mean(axis=1) - mean
        squares = squares + part.var(axis=1) * added + gap**2 * (count * added / total)
        count, mean = total, mean + gap * (added / total)
    return mean, squares / count
