"""Brevitas's QuantLSTM and torch's own layers, as they are exported, against the modules."""

import warnings

import numpy as np
import onnx
import pytest

from tests.transformation.streamline.compiling import Compiled

torch = pytest.importorskip("torch")
qnn = pytest.importorskip("brevitas.nn")
export = pytest.importorskip("brevitas.export")

FLOAT_CELL = dict.fromkeys(
    ("io_quant", "gate_acc_quant", "sigmoid_quant", "tanh_quant", "cell_state_quant", "bias_quant")
)


class Sequence(torch.nn.Module):
    """Takes (1, steps, inputs), and gives all steps and the last cell states."""

    def __init__(self, layer, batch_first):
        super().__init__()
        self.entry, self.layer, self.batch_first = qnn.QuantIdentity(), layer, batch_first

    def forward(self, x):
        x = self.entry(x)
        y, states = self.layer(x if self.batch_first else x.transpose(0, 1))[:2]
        last = states[1] if isinstance(states, tuple) else states
        return y.reshape(1, -1), last.reshape(1, -1)


def check(layer, exporter, tmp_path, batch_first=True):
    module, frames = Sequence(layer, batch_first), torch.randn(12, 1, 4, 3)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        module(frames[0])
        module.eval()
        wanted = [torch.cat(each).numpy() for each in zip(*map(module, frames), strict=True)]
        path = tmp_path / "model.onnx"
        exporter(module, args=frames[0], export_path=str(path), dynamo=False, opset_version=17)
    compiled = Compiled(onnx.load(path))
    for ours, theirs in zip(compiled(frames.numpy()), wanted, strict=True):
        sure = ~compiled.near_tie
        assert (~sure).sum() <= 1  # The compiler says which, so it must not excuse many.
        np.testing.assert_allclose(ours[sure], theirs[sure], rtol=0, atol=2e-5)
    return compiled.ops.count("Recurrence")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_first": True, "num_layers": 2},
        {"batch_first": False, "bidirectional": True, "coupled_input_forget_gates": True},
    ],
)
def test_a_quantized_cell(tmp_path, options):
    layer = qnn.QuantLSTM(3, 4, **options)
    assert check(layer, export.export_qonnx, tmp_path, options["batch_first"]) == 2


@pytest.mark.parametrize(
    ("exporter", "batch_first"), [(export.export_onnx_qcdq, True), (export.export_qonnx, False)]
)
def test_a_float_cell_with_quantized_weights(tmp_path, exporter, batch_first):
    layer = qnn.QuantLSTM(3, 4, batch_first=batch_first, bidirectional=True, **FLOAT_CELL)
    assert check(layer, exporter, tmp_path, batch_first) == 2


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_stacked_layers_of_torch(tmp_path, kind):
    both = kind == "GRU"
    layer = getattr(torch.nn, kind)(3, 4, num_layers=2, batch_first=True, bidirectional=both)
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(torch.round(parameter * 32) / 16)
    assert check(layer, export.export_qonnx, tmp_path) == 2 + 2 * both
