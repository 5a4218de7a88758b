"""Bad input exits with 2, names its cause, and leaves no output."""

import onnx
import pytest

from tests import small_models


def float_model():
    net = small_models.Net()
    weights = net.constant(net.rng.normal(size=(16, 4)))
    return net.model(net.node("MatMul", net.input([1, 16]), weights, name="fc"))


def float_input():
    net = small_models.Net()
    return net.model(net.dense(net.input([1, 4], "pixels"), 4, 4, name="fc"))


def unknown_to_hardware():
    net = small_models.Net()
    x = net.node("LpNormalization", net.quant(net.input([1, 4])), name="norm", p=1)
    return net.model(net.dense(net.quant(x), 4, 4))


def huge_frames():
    net = small_models.Net()
    return net.model(net.conv(net.quant(net.input([1, 3, 32768, 32768])), 1))


def endless_zero_point():
    net = small_models.Net()
    parameters = map(net.constant, (1, float("inf"), 4))
    x = net.node("Quant", net.input([1, 4]), *parameters, name="first", signed=1, narrow=0)
    return net.model(net.dense(x, 4, 4))


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (float_model, [], ["'fc'", "not quantized"]),
        (huge_frames, [], ["'x'", "2,147,483,647 elements"]),
        (endless_zero_point, [], ["'first'", "zero point"]),
        (float_input, [], ["'fc'", "'pixels'", "--input-datatype"]),
        (unknown_to_hardware, [], ["'norm'", "LpNormalization", "no hardware"]),
        (
            small_models.residual,
            ["--target-cycles", 35],
            ["at least 36", "2,777,777 frames/s", "layer"],
        ),
        (small_models.mlp, ["--target-fps", 1e9], ["cannot be reached", "100,000,000 frames/s"]),
        (small_models.mlp, ["--target-fps", -5], ["positive", "-5"]),
        (small_models.mlp, ["--clock-mhz", "nan"], ["clock", "nan"]),
        (small_models.mlp, ["--board", "ZCU105"], ["ZCU105", "did you mean ZCU10"]),
        (small_models.mlp, ["--input-datatype", "UNIT8"], ["UNIT8", "did you mean 'UINT8'"]),
        (small_models.mlp, ["--input-datatype", "FLOAT16"], ["FLOAT16", "integer or fixed-point"]),
        (small_models.mlp, ["--input-datatype", "X=INT8"], ["no input 'X'"]),
        (small_models.two_heads, ["--input-datatype", "INT8"], ["'state'", "say which"]),
        (small_models.mlp, ["--input-shape", "1,a"], ["not a shape"]),
        (small_models.mlp, ["--verify", "python,rtl"], ["did you mean 'rtlsim'"]),
        (small_models.mlp, ["--verify", "rtlsim", "--estimate-only"], ["no code to simulate"]),
        (small_models.mlp, ["--verify-expected", "y.npy"], ["give both"]),
        (small_models.mlp, ["--verify-input", "absent.npy"], ["cannot read absent.npy"]),
    ],
)
def test_build_refuses(cli, tmp_path, model, options, words):
    onnx.save(model(), tmp_path / "model.onnx")
    status, printed = cli("build", tmp_path / "model.onnx", "-o", tmp_path / "out", *options)
    assert status == 2
    assert [word for word in words if word not in printed] == [], printed
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("keep", [0, 100])
def test_unreadable_file_is_named(cli, mlp_file, tmp_path, keep):
    mlp_file.write_bytes(mlp_file.read_bytes()[:keep])
    status, printed = cli("build", mlp_file, "-o", tmp_path / "out")
    assert status == 2
    assert "mlp.onnx" in printed


def test_output_below_a_file_is_refused_before_any_work(cli, mlp_file):
    status, printed = cli("build", mlp_file, "-o", mlp_file / "out")
    assert status == 2
    assert "is a file" in printed
    assert "Importing" not in printed


@pytest.mark.parametrize("command", [["synth"], ["run", "x.npy", "-o", "y.npy"]])
def test_folder_that_no_build_made_is_refused(cli, tmp_path, command):
    status, printed = cli(command[0], tmp_path, *command[1:])
    assert status == 2
    assert "not the output folder of a build" in printed
