"""Small float models, and readers of what quantization made of them."""

from types import SimpleNamespace

import numpy as np
from qonnx.core.modelwrapper import ModelWrapper as QonnxModel
from qonnx.core.onnx_exec import execute_onnx as qonnx_execute

from finnlike.core.onnx_exec import execute_onnx
from finnlike.transformation.infer_shapes import InferShapes
from finnlike.transformation.streamline import Streamline
from tests.core.graphs import model_of, noise, onnxruntime_session


def dense(weights=None, **stated):
    """One Gemm named fc, from 4 inputs."""
    weights = noise(4, 3) if weights is None else np.asarray(weights, np.float32)
    return model_of("float[1,4] x", "[fc] y = Gemm(x, w)", w=weights, **stated)


def mlp():
    return model_of(
        "float[1,8] x",
        "[fc1] a = Gemm(x, w1, b1) [relu] h = Relu(a) [fc2] y = Gemm(h, w2, b2)",
        w1=noise(8, 16, seed=1),
        b1=noise(16, seed=2),
        w2=noise(16, 4, seed=3),
        b2=noise(4, seed=4),
    )


def batch_norm_parameters(channels, prefix=""):
    values = noise(4, channels, seed=channels)
    names = (f"{prefix}{name}" for name in ("gain", "offset", "mean", "variance"))
    return dict(zip(names, [*values[:3], np.abs(values[3]) + 0.5], strict=True))


def float_answers(model, frames):
    """The first output for each frame, by onnxruntime."""
    session = onnxruntime_session(model)
    (port,) = session.get_inputs()
    return np.stack([session.run(None, {port.name: x.reshape(port.shape)})[0] for x in frames])


def qonnx_answer(model, frame):
    oracle = QonnxModel(model.transform(InferShapes()).model)
    return qonnx_execute(oracle, {model.get_first_global_in(): frame})[model.get_first_global_out()]


def quantizer_at(model, node, position=0):
    """The Quant behind an input of the named node, looking through nodes that only move values."""
    producer = model.find_producer(model.get_node_from_name(node).input[position])
    while producer.op_type != "Quant":
        producer = model.find_producer(producer.input[0])
    values, scale, zero_point, bits = map(model.get_initializer, producer.input)
    signed = next(attribute.i for attribute in producer.attribute if attribute.name == "signed")
    codes = None if values is None else np.rint(values / scale).astype(int)
    return SimpleNamespace(
        scale=scale, zero_point=zero_point, bits=bits, signed=signed, codes=codes, values=values
    )


def quantized_tensors(model):
    sources = (node.input[0] for node in model.get_nodes_by_op_type("Quant"))
    return {name for name in sources if model.get_initializer(name) is None}


def relative_error(got, expected):
    return np.linalg.norm(got.ravel() - expected.ravel()) / np.linalg.norm(expected)


def built_answers(model, frames):
    """The output `y` of the compiled model."""
    feed = frames if isinstance(frames, dict) else {"x": frames}
    return execute_onnx(model.transform(Streamline()), feed)["y"]
