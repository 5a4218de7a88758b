"""The attributes with which FINN describes each kind of node. Scripts read them to fold it."""

import math
from typing import Any, NamedTuple

from finnlike.compat.nodes.facts import Facts
from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.custom_ops.matrix.accumulating import Accumulating
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.design import Design, Layer

_WINDOWED = (
    *("ConvolutionInputGenerator", "DownSampler", "FMPadding"),
    *("Pool", "StreamingMaxPool", "VVAU"),
)
_USUAL: dict[str, dict[str, int]] = {
    **{kind: {"ActVal": 0, "binaryXnorMode": 0} for kind in ("MVAU", "VVAU")},
    **{kind: {"dynamic_mode": 0} for kind in ("ConvolutionInputGenerator", "FMPadding")},
    "Pool": {"BatchSize": 1},
    "StreamingMaxPool": {"CeilMode": 0},
    "Thresholding": {"noActivation": 0},
}


class _Windows(NamedTuple):
    image: list[int]
    channels: int
    size: list[int]
    stride: list[int]
    dilation: list[int]
    result: list[int]
    padding: list[int]  # top, left, bottom, right


def described(
    facts: Facts, layers: list[Layer], design: Design, source: ModelWrapper
) -> dict[str, Any]:
    """The attributes that FINN would give this node.

    The `layers` are the node's, or for one that passes its input on, those of the next.
    """
    op, given, result = layers[0].op, facts.inputs[0], facts.outputs[0]
    stated: dict[str, Any] = {"inputDataType": given.datatype, "outputDataType": result.datatype}
    stated |= dict.fromkeys(("NumChannels", "Channels"), result.shape[-1])
    stated |= {"numInputVectors": result.shape[:-1] or [1]}
    stated |= _USUAL.get(facts.kind, {})
    if facts.kind == "Thresholding" or len(layers) > 1:
        stated |= {"ActVal": 0, "numSteps": (1 << result.type.bitwidth()) - 1}
        stated |= {"weightDataType": given.datatype}
    for each in (layer.op for layer in layers if facts.layers):
        if isinstance(each, Threshold):
            stated |= {"ActVal": each.base, "numSteps": each.thresholds.shape[1]}
            stated |= {"weightDataType": str(each.threshold_type)}
    if facts.layers and isinstance(op, MatrixVector | Depthwise):
        stated |= {"noActivation": int(len(layers) == 1), "weightDataType": str(op.weight_type)}
        stated |= {"accDataType": str(op.output_type)}
    if facts.layers and isinstance(op, MatrixVector):
        vectors = given.shape[:-1] if math.prod(given.shape[:-1]) == op.vectors else [op.vectors]
        stated |= {"MW": op.weights.shape[1], "MH": op.weights.shape[2]}
        stated |= {"numInputVectors": vectors, "binaryXnorMode": op.xnor}
    elif isinstance(op, Lookup) and facts.kind == "Lookup":
        stated |= {"NumEmbeddings": op.table.shape[1], "EmbeddingDim": op.table.shape[2]}
        stated |= {"InputType": given.datatype, "InputShape": given.shape}
    elif isinstance(op, Reduce) and facts.kind == "LabelSelect":
        stated |= {"Labels": op.taps, "K": 1}
    elif facts.kind == "GlobalAccPool":
        stated |= {"numInputVectors": given.shape[:-1]}
    elif facts.kind == "DuplicateStreams":
        stated |= {"NumOutputStreams": len(facts.outputs)}
    elif facts.kind == "StreamingConcat":
        widths = [link.shape[-1] for link in facts.inputs]
        stated |= dict.fromkeys(("ElemsPerStream", "ChannelsPerStream"), widths)
    elif facts.kind == "UpsampleNearestNeighbour" and len(given.shape) > 2:
        side = given.shape[1]
        growth = math.prod(result.shape) / math.prod(given.shape)
        is_line = math.prod(given.shape[2:-1]) == 1
        stated |= {"IFMDim": side, "OFMDim": round(side * growth ** (1 if is_line else 0.5))}
    if facts.kind in _WINDOWED and (windows := _windows(layers[0], design, source)):
        worker = design.readers.get(layers[0].outputs[0]) if isinstance(op, Window) else layers[0]
        stated |= _of_windows(facts, windows, worker and worker.op)
    return stated


def _windows(layer: Layer, design: Design, source: ModelWrapper) -> _Windows | None:
    """The windows that a layer works on: from its window generator, or else the model's node."""
    near = (layer, design.writers.get(layer.inputs[0]))
    if op := next((each.op for each in near if each and isinstance(each.op, Window)), None):
        sides = zip(op.windows, op.stride, op.size, op.dilation, op.image, op.padding, strict=True)
        after = [max((n - 1) * s + (k - 1) * d + 1 - x - p, 0) for n, s, k, d, x, p in sides]
        size, stride, dilation, count = map(list, (op.size, op.stride, op.dilation, op.windows))
        return _Windows(
            [*op.image], op.channels, size, stride, dilation, count, [*op.padding, *after]
        )
    node = source.get_node_from_name(layer.origin)
    if node and node.op_type.endswith("MatMul"):  # A lowered convolution.
        node = source.find_producer(node.input[0])
    given, result = (
        (source.get_tensor_shape(x[0]) for x in (node.input, node.output)) if node else ([], [])
    )
    if node is None or not given or not result or len(given) not in (3, 4) or len(result) < 3:
        return None
    stated = attributes(node)
    if node.op_type in ("Im2Col", "MaxPoolNHWC") or stated.get("data_layout") == "NHWC":
        given, result = ([x[0], x[-1], *x[1:-1]] for x in (given, result))

    def pair(*keys: str, default: list[int]) -> list[int]:
        values = next((stated[key] for key in keys if key in stated), default)
        return [values] * 2 if isinstance(values, int) else [*values, 1][:2]

    filters = source.get_tensor_shape(node.input[1]) if node.op_type == "Conv" else None
    size = pair("kernel_shape", "kernel_size", "kernel", default=(filters or given)[2:])
    stride, dilation = pair("strides", "stride", default=[1]), pair("dilations", default=[1])
    image, count = pair(default=given[2:]), pair(default=result[2:])
    return _Windows(image, given[1], size, stride, dilation, count, [0] * 4)


def _of_windows(facts: Facts, windows: _Windows, worker: object) -> dict[str, Any]:
    stated: dict[str, Any] = dict.fromkeys(("NumChannels", "Channels"), windows.channels)
    padded = [windows.image[axis] + sum(windows.padding[axis::2]) for axis in (0, 1)]
    given, result = facts.inputs[0].datatype, facts.outputs[0].datatype
    match facts.kind:
        case "FMPadding":
            stated |= {"ImgDim": windows.image, "Padding": windows.padding, "numInputVectors": 1}
        case "VVAU":
            stated |= {"Dim": windows.result, "Kernel": windows.size}
        case "StreamingMaxPool":
            stated |= {"ImgDim": windows.image, "PoolDim": windows.size, "dataType": given}
        case "Pool":
            is_largest = isinstance(worker, Reduce) and worker.function == "max"
            stated |= {"KernelSize": windows.size, "OutImgDims": windows.result}
            stated |= {"Function": "MaxPool" if is_largest else "QuantAvgPool"}
            stated |= {"InputDataType": given, "OutputDataType": result}
        case "DownSampler":
            stated |= {"ImgDim": max(padded), "Stride": max(windows.stride), "numInputVectors": 1}
            stated |= {"is1D": int(1 in padded)}
        case _:
            stated |= {"ConvKernelDim": windows.size, "Stride": windows.stride}
            stated |= {"Dilation": windows.dilation, "IFMChannels": windows.channels}
            stated |= {"IFMDim": padded, "OFMDim": windows.result, "is1D": int(1 in padded)}
            stated |= {"depthwise": int(isinstance(worker, Accumulating))}
    return stated
