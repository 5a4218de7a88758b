"""From the model's inputs to input ports."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range
from finnlike.core.kernels.small_floats import small_float
from finnlike.dataflow.hardware_node import element_type
from finnlike.dataflow.partition import HostPort
from finnlike.transformation.streamline.host._input_codes import described_codes
from finnlike.transformation.streamline.host.graph import HostGraph
from finnlike.transformation.streamline.nodes.movement import RESHAPES
from finnlike.transformation.streamline.source import Source, setting
from finnlike.transformation.streamline.values.expression import bounds, evaluate
from finnlike.transformation.streamline.values.forms import (
    Affine,
    BeforeFabric,
    Shape,
    Stream,
    Unmappable,
    View,
)
from finnlike.transformation.streamline.values.quantizers import QUANTIZERS

_WINDOWED = frozenset({"AveragePool", "Conv", "ConvTranspose", "MaxPool", "QuantAvgPool2d"})
_KEEPING = RESHAPES | {"Cast", "Gather", "Slice", "Split", "Transpose"}
WIDEST_INPUT = 48


@dataclass(eq=False)
class InputPort:
    stream: Stream
    description: HostPort


class InputSide:
    """Opens the design's input ports, and adds the host's nodes that feed them."""

    def __init__(self, source: Source, host: HostGraph) -> None:
        self._source, self._host = source, host
        self.ports: list[InputPort] = []
        self.declared: dict[str, DataType] = {}
        for name in source.executor.input_names:
            host.types[name] = source.type(name)
            datatype = _own_type(source, name)
            if datatype is None:
                source.values[name] = BeforeFabric(name)
            else:
                self._open_declared(name, datatype)

    def _open_declared(self, name: str, datatype: DataType) -> None:
        """Opens a port for an input of an integer or fixed-point type: the host only packs it."""
        host, bits = self._host, datatype.bitwidth()
        self.declared[name] = datatype
        scale, bias = (2.0, -1.0) if datatype == "BIPOLAR" else (1.0, 0.0)
        if not datatype.is_integer():
            scale = -float(datatype.min()) / 2 ** (bits - 1)
        ends = (round((end - bias) / scale) for end in (datatype.min(), datatype.max()))
        reach = Range.of(*ends)
        if datatype == "TERNARY" and not self._reads_alike(name, -2, -1):
            # The port's two bits can also say -2, and the model computes with that.
            reach = Range.of_type(reach.datatype)
        codes = name
        if scale != 1:
            codes = (
                name if host.types[name].dtype.kind == "f" else host.cast(name, TensorProto.DOUBLE)
            )
            codes = host.arithmetic("Div", host.arithmetic("Sub", codes, bias), scale)
        view = self._open(name, codes, reach, TensorProto.INT64)
        if datatype.is_integer():
            self._describe(view, name, name, datatype=str(datatype))
        else:
            self._describe(view, name, name, scale=[scale])
        self._source.values[name] = Affine.of(view, scale, bias)

    def _reads_alike(self, name: str, a: int, b: int) -> bool:
        """Whether only quantizers read the input, and none tells these two values apart."""
        source = self._source
        if name in source.outputs or any(n.op_type not in QUANTIZERS for n in source.readers[name]):
            return False
        try:
            codes = [source.quantization_at(node).quantizer.code for node in source.readers[name]]
        except Unmappable:  # The node at fault gets the blame when its turn comes.
            return False
        return all((evaluate(code, a) == evaluate(code, b)).all() for code in codes)

    def quantize(self, node: NodeProto) -> None:
        """Opens a port behind a float input's first quantizer, which the host runs as it is."""
        source, host = self._source, self._host
        origin = source.value(node.input[0])
        assert isinstance(origin, BeforeFabric)
        quantization = source.quantization_at(node)
        quantizer, name = quantization.quantizer, quantization.nodes[-1].output[0]
        if not np.abs(quantizer.limits).max() < 2**WIDEST_INPUT:
            raise Unmappable("it does not bound a float input; put a Quant before it")
        reach = Range.of(*quantizer.limits)
        self._copy_ancestors(name)
        codes = name
        if (quantizer.scale != 1).any() or quantizer.bias.any():
            if (dtype := host.types[name].dtype).kind != "f" or small_float(dtype):
                codes = host.cast(name, TensorProto.FLOAT)
            codes = host.arithmetic("Sub", codes, quantizer.bias)
            codes = host.arithmetic("Div", codes, quantizer.scale)
            if not quantizer.bipolar:  # Else the division is exact.
                parameters = (np.float32(each) for each in (1, 0, WIDEST_INPUT + 1))
                codes = host.node("Quant", codes, *parameters, signed=1, narrow=0)
        if reach.magnitude > 1 << 23:
            # Float32 cannot hold every level, and may have rounded the last one out of range.
            limits = (np.float64(end) for end in (reach.least, reach.most))
            codes = host.node("Clip", host.cast(codes, TensorProto.DOUBLE), *limits)
        view = self._open(name, codes, reach, element_type(reach.datatype))
        fields = described_codes(source, quantization, view)
        fields |= {"datatype": "BIPOLAR"} if quantizer.bipolar else {}
        self._describe(view, origin.input, node.input[0], **fields)
        source.record(quantization, Affine.of(view, quantizer.scale, quantizer.bias))

    def indices(self, name: str, rows: int) -> Affine:
        """Indices into a table. If they come from the host, it refuses those outside the table."""
        source = self._source
        origin = source.value(name)
        if isinstance(origin, BeforeFabric):
            if not self._only_moved(name):
                raise Unmappable(
                    f"its indices are computed from input {origin.input!r}, whose range is "
                    "unknown; state its type, as in --input-datatype UINT8"
                )
            self._copy_ancestors(name)
            reach = Range.of_type(DataType.for_range(-rows, rows - 1))
            view = self._open(name, name, reach, TensorProto.INT64)
            self._describe(view, origin.input, name)
            source.values[name] = Affine.of(view)
        value = source.affine(name)
        port = next((port for port in self.ports if port.stream is value.view.stream), None)
        plain = (value.scale == 1).all() and not value.bias.any() and value.view.is_whole
        if port is not None and plain and self._only_moved(name):
            low, high = port.description.index_range or (-rows, rows - 1)
            limits = [max(low, -rows), min(high, rows - 1)]
            port.description = replace(port.description, index_range=limits)
        else:
            ends = bounds(value.expression, *value.view.bounds)
            low, high = ends[0].min(), ends[1].max()
            if low < -rows or high >= rows:
                raise Unmappable(
                    f"its indices range from {low:.0f} to {high:.0f}, beyond its {rows} rows; "
                    "clip them"
                )
        return value

    def _only_moved(self, name: str) -> bool:
        """Whether the tensor has an input's own values, or some of them."""
        while (node := self._source.producers.get(name)) is not None:
            if node.op_type not in _KEEPING:
                return False
            name = node.input[0]
        return name in self._source.executor.input_names

    def _copy_ancestors(self, name: str) -> None:
        source = self._source
        if name and name not in self._host and not source.executor.is_constant(name):
            node = source.producers[name]
            for each in node.input:
                self._copy_ancestors(each)
            self._host.copy(node)

    def _open(self, tensor: str, codes: str, reach: Range, container: int) -> View:
        host, shape = self._host, self._source.shape(tensor)
        order = _wanted_order(self._source, tensor) or tuple(range(len(shape)))
        stream = Stream(host.fresh("stream_in"), reach.datatype, int(np.prod(shape)), reach)
        ordered = host.transpose(host.cast(codes, container), order)
        host.reshape(ordered, (1, stream.elements), stream.name)
        return View.of(stream, shape, order)

    def _describe(self, view: View, name: str, tensor: str, **fields: Any) -> None:
        """Records a port. Unless `fields` say otherwise, it has the tensor's own integers."""
        stream, source = view.stream, self._source
        plain = HostPort(
            direction="input",
            number=0,
            name=name,
            datatype=str(stream.datatype),
            shape=streamed_shape(view),
            scale=[1.0],
            bias=[0.0],
            tensor=tensor,
            host_nodes=nodes_towards(source, tensor),
            order={"shape": list(view.shape), "axes": list(view.natural_order())},
            low=[stream.range.least],
            high=[stream.range.most],
        )
        self.ports.append(InputPort(stream, replace(plain, **fields)))


def nodes_towards(source: Source, tensor: str, start: str | None = None) -> list[str]:
    """The nodes that compute a tensor from the inputs, or from `start`, in the model's order."""
    nodes, wanted = [], {tensor}
    for node in reversed(source.model.graph.node):
        computed = not source.executor.is_constant(node.output[0])
        if computed and wanted.intersection(node.output) and start not in node.output:
            nodes.append(node)
            wanted.update(node.input)
    if start is None:
        return [node.name for node in reversed(nodes)]
    names, reached = [], {start}
    for node in reversed(nodes):
        if reached.intersection(node.input):
            names.append(node.name)
            reached.update(node.output)
    return names


def streamed_shape(view: View) -> list[int]:
    """The view's shape in the stream's order, without the batch. A single channel is last."""
    if (axes := view.stream_order()) is None:
        return [view.index.size]
    order = [axis for axis in axes if view.shape[axis] > 1]
    single_channel = len(view.shape) > 2 and view.shape[1] == 1
    return [view.shape[axis] for axis in order] + [1] * (single_channel or not order)


def _own_type(source: Source, name: str) -> DataType | None:
    annotated, container = source.model.get_tensor_datatype(name), source.type(name).dtype
    if annotated.is_integer() or annotated.is_fixed_point():
        return annotated if annotated.bitwidth() <= WIDEST_INPUT else None
    if container.kind in "iu" and container.itemsize <= 2:
        return DataType.for_range(np.iinfo(container).min, np.iinfo(container).max)
    return DataType["BINARY"] if container.kind == "b" else None


def _reads_channels_last(node: NodeProto, axes: Shape) -> bool:
    """Whether it is a convolution or a pool as FINN lowers them. A 1x1 one is a bare MatMul."""
    if node.op_type == "QuantAvgPool2d":
        return bool(setting(node, "data_layout") == "NHWC")
    is_pointwise = node.op_type.endswith("MatMul") and axes == (0, 2, 3, 1)
    return is_pointwise or node.op_type in ("Im2Col", "MaxPoolNHWC")


def _wanted_order(source: Source, name: str) -> Shape | None:
    """The order of axes that the first convolution or pool downstream would like."""
    rank = len(source.shape(name))
    pending, seen = [(name, tuple(range(rank)))], {name}
    while pending and rank > 2:
        name, axes = pending.pop(0)
        for node in source.readers[name]:
            if _reads_channels_last(node, axes):
                return axes
            if node.op_type in _WINDOWED or node.op_type.startswith("Global"):
                return (axes[0], *axes[2:], axes[1])
            order = (
                setting(node, "perm", range(rank)[::-1])
                if node.op_type == "Transpose"
                else range(rank)
            )
            for result in set(node.output) - seen - {""}:
                if len(source.shape(result)) == rank and node.op_type not in ("MatMul", "Reshape"):
                    seen.add(result)
                    pending.append((result, tuple(axes[axis] for axis in order)))
    return None
