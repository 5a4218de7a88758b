"""What onnxruntime's `quantize_static` makes of a float network."""

import numpy as np
import pytest
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from finnlike.core.modelwrapper import ModelWrapper
from tests.core.graphs import model_of, noise
from tests.transformation.streamline.compiling import Compiled, onnxruntime_outputs

NETWORK = """
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    r = Relu(a)
    b = Conv<pads = [1, 1, 1, 1], group = 4>(r, w2, b2)
    c = LeakyRelu<alpha = 0.1>(b)
    s = Add(c, r)
    mean = GlobalAveragePool(s)
    g = Conv(mean, w3)
    gate = Sigmoid(g)
    e = Mul(s, gate)
    p = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(e)
    m = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)
    j = Concat<axis = 1>(p, m)
    f = Flatten(j)
    d = Gemm<transB = 1>(f, w4, b4)
    h = Relu(d)
    k = MatMul(h, w5)
    scores = Add(k, b5)
    y = Softmax(scores)
"""
SHAPES = {"w1": (4, 3, 3, 3), "w2": (4, 1, 3, 3), "w3": (4, 4, 1, 1), "w4": (8, 72), "w5": (8, 5)}
SHAPES |= {"b1": (4,), "b2": (4,), "b4": (8,), "b5": (5,)}
FRAMES = noise(40, 3, 6, 6)


class Frames(CalibrationDataReader):
    def __init__(self):
        self.frames = iter(FRAMES[:16])

    def get_next(self):
        return None if (x := next(self.frames, None)) is None else {"x": x[None]}


def without_signed_bytes(path):
    """The same network, with levels and zero points both moved up by 128.

    On processors without VNNI, onnxruntime's products of unsigned and signed bytes can saturate.
    """
    model = ModelWrapper(str(path))
    for tensor in model.graph.initializer:
        if (values := model.get_initializer(tensor.name)).dtype == np.int8:
            model.set_initializer(tensor.name, (values.astype(np.int16) + 128).astype(np.uint8))
    return model


@pytest.mark.parametrize(
    ("form", "activations", "weights", "per_channel"),
    [
        ("QDQ", "QInt8", "QInt8", False),
        ("QDQ", "QUInt8", "QInt8", True),
        ("QDQ", "QUInt8", "QUInt8", True),
        ("QDQ", "QUInt8", "QInt4", True),
        ("QDQ", "QUInt4", "QInt4", False),
        ("QDQ", "QUInt16", "QInt8", True),
        ("QDQ", "QInt16", "QInt16", False),
        ("QOperator", "QUInt8", "QUInt8", False),
        ("QOperator", "QUInt8", "QUInt8", True),
        ("QOperator", "QUInt8", "QInt8", False),
        ("QOperator", "QUInt8", "QInt8", True),
    ],
)
def test_it_gives_the_answers_of_onnxruntime(form, activations, weights, per_channel, tmp_path):
    constants = {name: noise(*SHAPES[name], seed=n) / 4 for n, name in enumerate(SHAPES)}
    model = model_of("float[1,3,6,6] x", NETWORK, "y scores", opset=21, **constants).model
    del model.opset_import[1:]
    quantize_static(
        model,
        tmp_path / "q.onnx",
        Frames(),
        quant_format=QuantFormat[form],
        per_channel=per_channel,
        activation_type=QuantType[activations],
        weight_type=QuantType[weights],
    )
    quantized = ModelWrapper(str(tmp_path / "q.onnx"))
    compiled = Compiled(quantized)
    reference = without_signed_bytes(tmp_path / "q.onnx") if form == "QOperator" else quantized
    for ours, theirs in zip(compiled(FRAMES), onnxruntime_outputs(reference, FRAMES), strict=True):
        # With 16 bits every frame has ties, but each moves a value by next to nothing.
        close = np.isclose(ours, theirs, rtol=0, atol=5e-4 * np.ptp(theirs))
        differing = ~close.all(axis=1)
        assert not (differing & ~compiled.near_tie).any()
        assert differing.sum() <= min(compiled.ties, len(FRAMES) // 4)
        # The compiler says where the ties are. Wherever they are, they move a few levels at most.
        share = {"4": 1 / 3, "8": 1 / 20, "16": 1 / 1000}[activations.partition("Int")[2]]
        assert np.abs(ours - theirs).max() <= share * np.ptp(theirs)
