"""The graphs that skl2onnx writes around an MLP. onnxruntime on the file as it was is the judge."""

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper, parser

from finnlike import build
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.onnx_exec import execute_onnx
from finnlike.quantization import quantize
from finnlike.transformation.import_model import ImportModel
from tests.core.graphs import noise

CLASSIFIER = """(float[N,3] x) => (int64[N] label, seq(map(int64, float)) chances) {
    s = ai.onnx.ml.Scaler<offset=[1.0, -2.0, 0.5], scale=[0.5, 2.0, 1.0]>(x)
    h = MatMul(s, w)  r = Relu(h)  z = MatMul(r, v)  p = Softmax(z)
    best = ArgMax<axis=1>(p)
    chances = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 7, 20, 21]>(p)
    picked = ai.onnx.ml.ArrayFeatureExtractor(classes, best)
    label = Reshape(picked, flat)
}"""
COLUMNS = """(int64[N,3] x) => (float[N,2] y) {
    s = ai.onnx.ml.Scaler<offset=[1.0], scale=[0.25]>(x)
    y = ai.onnx.ml.ArrayFeatureExtractor(s, columns)
}"""


def exported(graph):
    model = parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]> g {graph}'
    )
    constants = {"w": noise(3, 8), "v": noise(8, 4, seed=1) / 2, "columns": [[2], [0]]}
    constants |= {"classes": [3, 7, 20, 21], "flat": [-1]}
    read = {name for node in model.graph.node for name in node.input}
    for name in sorted(read & constants.keys()):
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(constants[name]), name))
    return model


def judged(model, frames):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": frames})


def test_a_classifier_gives_its_labels_and_a_row_of_chances(tmp_path):
    model, frames = exported(CLASSIFIER), noise(200, 3, seed=2) + np.float32([1, -2, 0.5])
    labels, dictionaries = judged(model, frames)
    chances = np.array([list(each.values()) for each in dictionaries])
    assert len(set(labels)) > 1
    ours = execute_onnx(ModelWrapper(model).transform(ImportModel()), {"x": frames})
    np.testing.assert_array_equal(ours["label"].ravel(), labels)
    np.testing.assert_allclose(ours["chances"], chances, atol=1e-6)

    quantized = quantize(ModelWrapper(model), frames)
    built = build(quantized, tmp_path, target_cycles=32, verify="python", quiet=True).run(frames)
    assert built["chances"] == pytest.approx(chances, abs=0.05)
    is_clear = np.diff(np.sort(chances)[:, -2:]).ravel() > 0.1
    np.testing.assert_array_equal(built["label"].ravel()[is_clear], labels[is_clear])


def test_whole_numbers_are_scaled_and_columns_picked():
    model, frames = exported(COLUMNS), np.arange(12).reshape(4, 3)
    ours = execute_onnx(ModelWrapper(model).transform(ImportModel()), {"x": frames})["y"]
    np.testing.assert_array_equal(ours, *judged(model, frames))
