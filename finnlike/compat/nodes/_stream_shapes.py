"""A channels-last shape for each stream, since streams are flat and FINN's tensors are not."""

import math

from finnlike.custom_ops.matrix.accumulating import Accumulating
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.channelwise import Channelwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.streams.fork import Fork
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.dataflow.partition import Partition

Shape = tuple[int, ...]


def stream_shapes(partition: Partition) -> dict[str, Shape]:
    design = partition.design
    shapes = {
        name: _wanted(design, name, flat=True) or (1, *port.shape)
        for name, port in zip(design.inputs, partition.inputs, strict=True)
    }
    for layer in design.layers:
        for name, port in zip(layer.outputs, layer.op.outputs, strict=True):
            given = shapes[layer.inputs[0]]
            shapes[name] = _wanted(design, name) or _result(layer.op, given, port.elements)
    return shapes


def _wanted(design: Design, stream: str, *, flat: bool = False) -> Shape | None:
    """The image that a window downstream reads, or with `flat` the vector of a dense layer."""
    elements = design.streams[stream].elements
    while layer := design.readers.get(stream):
        op = layer.op
        if isinstance(op, Window):
            return 1, *op.image, op.channels
        if flat and isinstance(op, MatrixVector) and op.vectors == 1:
            return 1, elements
        if not isinstance(op, Channelwise | Fork) or op.outputs[0].elements != elements:
            break
        stream = layer.outputs[0]
    return None


def _result(op: HardwareOp, given: Shape, elements: int) -> Shape:
    if isinstance(op, Window):
        return 1, *op.windows, elements // math.prod(op.windows)
    if isinstance(op, Lookup) and op.table.shape[2] > 1:
        return *given, op.table.shape[2]
    width = given[-1]
    if isinstance(op, MatrixVector):
        width = op.weights.shape[0] * op.weights.shape[2]
    elif isinstance(op, Accumulating):
        width = op.channels
    if math.prod(given[:-1]) * width == elements:
        return *given[:-1], width
    return (1, elements) if elements % width or elements == width else (1, elements // width, width)
