"""Hardware nodes that FINN or a script made: what their attributes say, as plain ONNX."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper

from finnlike.compat.nodes.carried import FACTS, without_cargo
from finnlike.compat.nodes.facts import Facts, StreamTensor
from finnlike.compat.nodes.kinds import CONVERTER, DOMAIN, FIFO, is_hardware, kind_of
from finnlike.core.datatype import DataType
from finnlike.core.execution.executor import Executor
from finnlike.core.graph import edits, op_groups
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.layouts import layout_with_channels_at
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import standard_opset
from finnlike.errors import InputError

# What FINN takes a node to mean that does not state these.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("ActVal", "binaryXnorMode", "noActivation", "depthwise", "is1D"), 0),
    **dict.fromkeys(("dynamic_mode", "CeilMode", "AccumBits", "DimMode"), 0),
    **dict.fromkeys(("BatchSize", "Size", "is1D_unitx"), 1),
    **dict.fromkeys(("numInputVectors", "InputShape"), [1]),  # noqa: RUF024
    "accDataType": "INT32",
    "Func": "cmp_le",
}
_INPUT_TYPES = ("inputDataType", "InputDataType", "InputType", "inputDataType0", "dataType")
_OUTPUT_TYPES = ("outputDataType", "OutputDataType", "EmbeddingType")
_TO_FIRST, _TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_OLDEST_OPSET = 11
# The opset from which a reduction takes its axes as an input.
_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceMax": 18}

Shape = list[int]


def is_foreign(node: NodeProto) -> bool:
    return is_hardware(node) and all(each.name != FACTS for each in node.attribute)


def container_of(model: ModelWrapper, name: str) -> int:
    info = model.get_tensor_valueinfo(name)
    return int((info and info.type.tensor_type.elem_type) or TensorProto.FLOAT)


def origin_of(model: ModelWrapper, name: str) -> str:
    """The first tensor whose values this one has, in whichever order."""
    while (writer := model.find_producer(name)) and writer.op_type in op_groups.SELECTING:
        name = writer.input[0]
    return name


class _Node:
    """One foreign node. Its attributes read as fields, and `add` collects what stands for it."""

    def __init__(self, node: NodeProto, opset: int = _OLDEST_OPSET) -> None:
        self.node, self.kind, self._opset = node, kind_of(node.op_type), opset
        self._stated = DEFAULTS | attributes(node)
        self.reads_windows = False
        self.windows_ahead: _Node | None = None
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}

    def __getattr__(self, name: str) -> Any:
        if name not in self._stated:
            raise InputError(f"{describe(self.node)} lacks its attribute {name!r}")
        return self._stated[name]

    def first_of(self, names: Sequence[str]) -> str:
        return next(filter(None, map(self._stated.get, names)), "")

    def add(self, op_type: str, *inputs: str | NDArray[Any], **stated: Any) -> str:
        result = f"{self.node.output[0]}/{len(self.nodes)}"
        names = [x if isinstance(x, str) else f"{result}/{at}" for at, x in enumerate(inputs)]
        self.constants |= {
            n: x for n, x in zip(names, inputs, strict=True) if not isinstance(x, str)
        }
        is_qonnx = op_type in ("MultiThreshold", "XnorPopcountMatMul", "Im2Col", "MaxPoolNHWC")
        outputs = [f"{result}/values", result] if op_type == "TopK" else [result]
        domain = QONNX_DOMAIN if is_qonnx else ""
        self.nodes.append(helper.make_node(op_type, names, outputs, domain=domain, **stated))
        return result

    def reshape(self, x: str, *shape: int) -> str:
        return self.add("Reshape", x, np.array(shape, np.int64))

    def reduced(self, op_type: str, x: str, *axes: int) -> str:
        if self._opset < _AXES_AS_INPUT[op_type]:
            return self.add(op_type, x, axes=axes)
        return self.add(op_type, x, np.array(axes, np.int64))

    def padded(self, x: str, top: int, left: int, bottom: int, right: int) -> str:
        return self.add("Pad", x, np.array([0, top, left, 0, 0, bottom, right, 0], np.int64))

    def windows(self, x: str, size: Shape, stride: Shape, dilation: Shape) -> str:
        return self.add("Im2Col", x, kernel_size=size, stride=stride, dilations=dilation)

    def taps(self, x: str, image: Shape, size: Shape, channels: int) -> str:
        """Windows as an NCHW image, in which each is one row."""
        rows = self.reshape(x, 1, math.prod(image), math.prod(size), channels)
        return self.add("Transpose", rows, perm=_TO_FIRST)

    def thresholded(self, x: str, thresholds: str, rank: int) -> str:
        is_bipolar = self.outputDataType == "BIPOLAR"
        return self.add(
            "MultiThreshold",
            x,
            thresholds,
            out_dtype=self.outputDataType,
            out_scale=2.0 if is_bipolar else 1.0,
            out_bias=-1.0 if is_bipolar else float(self.ActVal),
            data_layout=layout_with_channels_at(rank - 1, rank),
        )

    def activated(self, sums: str, terms: int, rank: int) -> str:
        """FINN's result for these sums of `terms` products, after its thresholds if it has any.

        Of bipolar operands, FINN's hardware counts those that agree.
        """
        if self.inputDataType == self.weightDataType == "BIPOLAR" and not self.binaryXnorMode:
            sums = self.add("Mul", self.add("Add", sums, _number(terms)), _number(0.5))
        return sums if self.noActivation else self.thresholded(sums, self.node.input[2], rank)


def _number(value: float) -> NDArray[Any]:
    return np.array(value, np.float32)


def _matrix(n: _Node, x: str, weights: str, *_: str) -> str:
    sums = n.add("XnorPopcountMatMul" if n.binaryXnorMode else "MatMul", x, weights)
    return n.activated(sums, n.MW, len(n.numInputVectors) + 1)


def _depthwise(n: _Node, x: str, weights: str, *_: str) -> str:
    if n.binaryXnorMode:
        raise InputError(f"{describe(n.node)} has binaryXnorMode; give it bipolar operands")
    if windows := n.windows_ahead:  # Read as one convolution, they get a window generator.
        given, size = n.add("Transpose", windows.node.input[0], perm=_TO_FIRST), n.Kernel
        stated = {"strides": windows.Stride, "dilations": windows.Dilation}
    else:
        if not n.reads_windows:  # On its own, it takes all taps of PE channels, and then the next.
            groups = n.reshape(x, -1, n.Channels // n.PE, math.prod(n.Kernel), n.PE)
            x = n.add("Transpose", groups, perm=[0, 2, 1, 3])
        given, size = n.taps(x, n.Dim, n.Kernel, n.Channels), [1, math.prod(n.Kernel)]
        stated = {}
    sums = n.add("Conv", given, n.reshape(weights, -1, 1, *size), group=n.Channels, **stated)
    image = n.reshape(n.add("Transpose", sums, perm=_TO_LAST), 1, *n.Dim, n.Channels)
    return n.activated(image, math.prod(n.Kernel), 4)


def _pool(n: _Node, x: str) -> str:
    taps = math.prod(n.KernelSize)
    windows = n.reshape(x, -1, taps, n.Channels)
    if n.Function == "MaxPool":
        return n.reduced("ReduceMax", windows, 1)
    given, result = DataType[n.InputDataType], DataType[n.OutputDataType]
    shift = max((((1 << given.bitwidth()) - 1) * taps).bit_length() - result.bitwidth(), 0)
    sums = n.reduced("ReduceSum", windows, 1)
    return n.add("Floor", n.add("Mul", sums, _number(2.0**-shift)))


def _channelwise(n: _Node, x: str, values: str) -> str:
    operand = n.reshape(values, -1)
    if n.Func in ("add", "mul"):
        return n.add(n.Func.title(), x, operand)
    passed = n.add("Not", n.add("Less" if n.Func == "cmp_ge" else "Greater", x, operand))
    return n.add("Cast", passed, to=TensorProto.FLOAT)


def _eltwise(n: _Node, x: str, y: str) -> str:
    result = n.add("Add" if n.eltwiseOp == "Add" else "Sub", x, y)
    return n.add("Abs", result) if n.eltwiseOp == "AbsDiff" else result


def _vectors(n: _Node, channels: int) -> Shape:
    return [*n.numInputVectors, channels]


def _image(size: Shape, channels: int) -> Shape:
    return [1, *size, channels]


def _same(n: _Node) -> tuple[Shape, Shape]:
    return (_vectors(n, n.NumChannels),) * 2


def _padding_shapes(n: _Node) -> tuple[Shape, Shape]:
    size = [n.ImgDim[axis] + sum(n.Padding[axis::2]) for axis in (0, 1)]
    return _image(n.ImgDim, n.NumChannels), _image(size, n.NumChannels)


def _max_pool_shapes(n: _Node) -> tuple[Shape, Shape]:
    rounded = math.ceil if n.CeilMode else math.floor
    size = [rounded(whole / window) for whole, window in zip(n.ImgDim, n.PoolDim, strict=True)]
    return _image(n.ImgDim, n.NumChannels), _image(size, n.NumChannels)


def _sampling_shapes(n: _Node) -> tuple[Shape, Shape]:
    def image(side: int) -> Shape:
        line = [side, 1] if n.is1D_unitx else [1, side]
        return _image(line if n.is1D else [side, side], n.NumChannels)

    return image(n.ImgDim), image((n.ImgDim - 1) // n.Stride + 1)


def _unchanged(n: _Node, x: str) -> str:
    return x


# For each kind: the shapes of its input and its output, and its work.
_KINDS: dict[str, tuple[Callable[[_Node], tuple[Shape, Shape]], Callable[..., str]]] = {
    "MVAU": (lambda n: (_vectors(n, n.MW), _vectors(n, n.MH)), _matrix),
    "VVAU": (
        lambda n: (_image(n.Dim, math.prod(n.Kernel) * n.Channels), _image(n.Dim, n.Channels)),
        _depthwise,
    ),
    "Thresholding": (_same, lambda n, x, t: n.thresholded(x, t, len(n.numInputVectors) + 1)),
    "ChannelwiseOp": (_same, _channelwise),
    "AddStreams": (_same, lambda n, x, y: n.add("Add", x, y)),
    "StreamingEltwise": (_same, _eltwise),
    "DuplicateStreams": (_same, _unchanged),
    "FMPadding": (_padding_shapes, lambda n, x: n.padded(x, *n.Padding)),
    "ConvolutionInputGenerator": (
        lambda n: (
            _image(n.IFMDim, n.IFMChannels),
            _image(n.OFMDim, math.prod(n.ConvKernelDim) * n.IFMChannels),
        ),
        lambda n, x: n.windows(x, n.ConvKernelDim, n.Stride, n.Dilation),
    ),
    "DownSampler": (_sampling_shapes, lambda n, x: n.windows(x, [1, 1], [n.Stride] * 2, [1, 1])),
    "Pool": (
        lambda n: (
            _image(n.OutImgDims, math.prod(n.KernelSize) * n.Channels),
            _image(n.OutImgDims, n.Channels),
        ),
        _pool,
    ),
    "StreamingMaxPool": (
        _max_pool_shapes,
        lambda n, x: n.add(
            "MaxPoolNHWC", x, kernel_shape=n.PoolDim, strides=n.PoolDim, ceil_mode=n.CeilMode
        ),
    ),
    "GlobalAccPool": (
        lambda n: (_vectors(n, n.NumChannels), [n.numInputVectors[0], 1, 1, n.NumChannels]),
        lambda n, x: n.reduced("ReduceSum", x, 1, 2),
    ),
    "LabelSelect": (
        lambda n: (_vectors(n, n.Labels), _vectors(n, n.K)),
        lambda n, x: n.add("TopK", x, np.array([n.K], np.int64)),
    ),
    "Lookup": (
        lambda n: (n.InputShape, [*n.InputShape, n.EmbeddingDim]),
        lambda n, x, table: n.add("Gather", table, n.add("Cast", x, to=TensorProto.INT64)),
    ),
    FIFO: (lambda n: (n.normal_shape, n.normal_shape), _unchanged),
    CONVERTER: (lambda n: (n.shape, n.shape), _unchanged),
}


def facts_of(node: NodeProto) -> Facts:
    n = _Node(node)
    if n.kind not in _KINDS:
        raise InputError(
            f"{describe(node)} was made by FINN or by hand, and finnlike reads no such node; "
            "start from the model as it was before the Infer... conversions"
        )
    given, result = _KINDS[n.kind][0](n)
    if not (takes := n.first_of(_INPUT_TYPES)):
        raise InputError(f"{describe(node)} lacks its attribute 'inputDataType'")
    low, high, terms = DataType[takes].min(), DataType[takes].max(), math.prod(given[1:-1])
    ranges = {
        "AddStreams": (2 * low, 2 * high),
        "StreamingEltwise": (-2 * max(-low, high), 2 * max(-low, high)),
        "GlobalAccPool": (terms * low, terms * high),
        "LabelSelect": (0, given[-1] - 1),
    }
    implied = DataType.for_range(*ranges[n.kind]).name if n.kind in ranges else takes
    streams = 2 if n.kind in ("AddStreams", "StreamingEltwise") else 1
    products = {"MVAU": math.prod(given) * result[-1], "VVAU": math.prod(given)}
    return Facts(
        n.kind,
        [StreamTensor(name, takes, given) for name in node.input[:streams]],
        [StreamTensor(name, n.first_of(_OUTPUT_TYPES) or implied, result) for name in node.output],
        products=products.get(n.kind, 0),
    )


def _write(node: NodeProto, model: ModelWrapper, into: ModelWrapper) -> None:
    """Adds the nodes that compute the same from tensors as `model` declares them."""
    n, facts = _Node(node, standard_opset(into)), facts_of(node)
    ahead = model.find_producer(node.input[0])
    while ahead and kind_of(ahead.op_type) in (FIFO, CONVERTER):
        ahead = model.find_producer(ahead.input[0])
    if ahead and kind_of(ahead.op_type) in ("ConvolutionInputGenerator", "Im2Col"):
        n.reads_windows = True
        if is_foreign(ahead) and into.find_producer(ahead.output[0]):
            n.windows_ahead = _Node(ahead)
    streams = []
    for link in facts.inputs:
        x = link.stream
        if container_of(model, x) != TensorProto.FLOAT and n.kind != "Lookup":
            x = n.add("Cast", x, to=TensorProto.FLOAT)
        streams.append(
            x if model.get_tensor_shape(link.stream) == link.shape else n.reshape(x, *link.shape)
        )
    result = _KINDS[n.kind][1](n, *streams, *node.input[len(streams) :])
    for link in facts.outputs:
        shape = model.get_tensor_shape(link.stream) or link.shape
        n.add("Cast", n.reshape(result, *shape), to=container_of(model, link.stream))
        n.nodes[-1].output[0] = link.stream
    into.graph.node.extend(n.nodes)
    for name, values in n.constants.items():
        into.set_initializer(name, values)


def function_of(node: NodeProto, model: ModelWrapper) -> Callable[..., Sequence[NDArray[Any]]]:
    """A function from the frames of the node's inputs to those of its outputs."""
    own = ModelWrapper(ModelProto(opset_import=[helper.make_opsetid("", _OLDEST_OPSET)]))
    _write(node, model, own)
    for name in node.input:
        if (values := model.get_initializer(name)) is None:
            own.graph.input.add(name=name)
        else:
            own.set_initializer(name, values)
    own.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in node.output)
    executor = Executor(own)

    def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
        given = dict(zip(node.input, inputs, strict=True))
        return [*executor.run({name: given[name] for name in executor.input_names}).values()]

    return run


def as_plain_onnx(model: ModelWrapper) -> ModelWrapper:
    plain = without_cargo(model)
    edits.keep_only(plain.graph.node, lambda node: not is_foreign(node))
    plain.set_opset_import("", max(standard_opset(model), _OLDEST_OPSET))
    for node in filter(is_foreign, model.graph.node):
        _write(node, model, plain)
        for link in facts_of(node).inputs:
            name = origin_of(model, link.stream)
            if not model.find_producer(name) and plain.get_tensor_datatype(name) == "FLOAT32":
                plain.set_tensor_datatype(name, link.type)
    edits.keep_only(plain.model.opset_import, lambda entry: not entry.domain.startswith(DOMAIN))
    return plain.cleanup()


def notes_for(model: ModelWrapper) -> dict[str, Any]:
    """The `Notes` under which our conversion gives nodes most like the model's foreign ones."""
    nodes = [*filter(is_foreign, model.graph.node)]
    kinds = [kind_of(node.op_type) for node in nodes]
    return {
        "standalone_thresholds": not any(
            len(node.input) > 2 for node in nodes if kind_of(node.op_type) in ("MVAU", "VVAU")
        ),
        "pools_through_windows": "StreamingMaxPool" not in kinds,
        "branches_abreast": True,
        "strides_through_windows": "DownSampler" not in kinds,
        "old_names": any(node.op_type.endswith(("_Batch", "VectorActivation")) for node in nodes),
    }
