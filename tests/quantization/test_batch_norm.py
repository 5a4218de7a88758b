import numpy as np
import pytest
import torch

from finnlike.core.onnx_exec import execute_onnx
from finnlike.errors import InputError
from finnlike.quantization import quantize, reestimate_batch_norm
from finnlike.transformation.batch_norm import ExpandBatchNorm, FoldBatchNorm
from tests.core.graphs import model_of, noise, onnxruntime_session, op_types
from tests.quantization.models import batch_norm_parameters, float_answers

NORM = "BatchNormalization(a, gain, offset, mean, variance)"
TRAINING = "[bn] y, m, v = BatchNormalization<training_mode=1>(x, gain, offset, mean, variance)"
INFERENCE = "[bn] y = BatchNormalization(x, gain, offset, mean, variance)"
NAMES = ("gain", "offset", "mean", "variance")
PRIMITIVES = {"Reshape", "ReduceSum", "Sub", "Mul", "Add", "Sqrt", "Div"}


def close(got, expected):
    np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol=1e-4, atol=1e-4)


def single(body, x, parameters, kind="float"):
    declared = f"{kind}[{','.join(map(str, x.shape))}] x"
    outputs = "y m v" if "training" in body else "y"
    return model_of(declared, body, outputs, opset=15, **dict(zip(NAMES, parameters, strict=True)))


def assert_like_onnxruntime(x, fused, expanded):
    expected = onnxruntime_session(fused).run(None, {"x": x})
    for model in (fused, expanded):
        got = execute_onnx(model, {"x": x})
        for name, right in zip("ymv", expected, strict=True):
            close(got[name], right)


@pytest.mark.parametrize(
    ("form", "running"),
    [("fused", (0.25, 1.025)), ("onnx", (0.25, 1.025)), ("mindspore", (2.25, 1.6))],
)
def test_the_worked_example(form, running):
    x = np.float32([1, 2, 3, 4]).reshape(1, 1, 2, 2)
    model = single(TRAINING, x, np.float32([[1], [0], [0], [1]]))
    model = model if form == "fused" else model.transform(ExpandBatchNorm(form))
    got = execute_onnx(model, {"x": x}, return_full_exec_context=True)
    close(got["y"].ravel(), [-1.3416354, -0.4472118, 0.4472118, 1.3416354])
    close([got["m"].item(), got["v"].item()], running)
    if form != "fused":
        close([got["bn_batch_mean"], got["bn_inverse_deviation"]], [[2.5], [0.8944236]])


def test_training_agrees_fused_and_expanded_even_with_a_negative_old_variance():
    x, parameters = noise(1, 2, 4, 4), noise(4, 2, seed=1)
    parameters[3, 0] = -1.5
    fused = single(TRAINING, x, parameters)
    expanded = fused.transform(ExpandBatchNorm())
    assert set(op_types(expanded)) == PRIMITIVES
    assert_like_onnxruntime(x, fused, expanded)
    close(fused.get_initializer("mean"), parameters[2])


def test_the_five_outputs_of_older_opsets_are_those_of_onnxruntime():
    x, body = noise(3, 2, 4, 4), f"y, m, v, saved_mean, saved_var = {NORM.replace('(a', '(x')}"
    outputs = "y m v saved_mean saved_var"
    fused = model_of("float[3,2,4,4] x", body, outputs, opset=9, **batch_norm_parameters(2))
    expanded = fused.transform(ExpandBatchNorm())
    assert "BatchNormalization" not in op_types(expanded)
    expected = onnxruntime_session(fused).run(None, {"x": x})
    for got, right in zip(onnxruntime_session(expanded).run(None, {"x": x}), expected, strict=True):
        close(got, right)


def test_the_mindspore_convention_is_also_that_of_torch():
    x, parameters = noise(1, 2, 4, 4), noise(4, 2, seed=1)
    gain, offset, mean, variance = map(torch.tensor, parameters)
    y, *batch = torch.native_batch_norm(
        torch.tensor(x), gain, offset, mean, variance, True, 0.9, 1e-5
    )
    model = single(TRAINING, x, parameters).transform(ExpandBatchNorm("mindspore"))
    got = execute_onnx(model, {"x": x}, return_full_exec_context=True)
    names = ("y", "m", "v", "bn_batch_mean", "bn_inverse_deviation")
    for name, expected in zip(names, (y, mean, variance, *batch), strict=True):
        close(got[name], expected)


@pytest.mark.parametrize("shape", [(1, 2, 4, 4), (3, 2), (1, 2, 5)])
def test_inference_agrees_fused_and_expanded(shape):
    x = noise(*shape) + 5
    fused = single(INFERENCE, x, noise(4, 2, seed=1) + 5)
    expanded = fused.transform(ExpandBatchNorm())
    assert set(op_types(expanded)) <= PRIMITIVES
    close(execute_onnx(expanded, {"x": x})["y"], float_answers(fused, [x])[0])


def test_channels_last_needs_no_transposes():
    x = noise(1, 4, 3, 2)
    body = """a = Transpose<perm=[0,3,1,2]>(x)
        b, m, v = BatchNormalization<training_mode=1>(a, gain, offset, mean, variance)
        y = Transpose<perm=[0,2,3,1]>(b)"""
    fused = single(body, x, noise(4, 2))
    expanded = fused.transform(ExpandBatchNorm())
    assert set(op_types(expanded)) <= PRIMITIVES
    assert_like_onnxruntime(x, fused, expanded)


@pytest.mark.parametrize("expand", [False, True])
def test_float16_is_computed_in_float32(expand):
    x = (noise(1, 2, 4, 4) * 300).astype(np.float16)  # Whose squares overflow float16.
    model = single(TRAINING, x, np.float32([[1, 1], [0, 0], [0, 0], [1, 1]]), "float16")
    got = execute_onnx(model.transform(ExpandBatchNorm()) if expand else model, {"x": x})
    wide, axes = x.astype(np.float64), {"axis": (0, 2, 3), "keepdims": True}
    assert (got["y"].dtype, got["v"].dtype) == (np.float16, np.float32)
    assert np.allclose(got["y"], (wide - wide.mean(**axes)) / wide.std(**axes), atol=2e-3)


def test_one_value_has_no_unbiased_variance():
    with pytest.raises(InputError, match=r"'bn'.*one value a channel"):
        single(TRAINING, noise(1, 2), noise(4, 2)).transform(ExpandBatchNorm("mindspore"))


@pytest.mark.parametrize(
    ("shape", "layer", "weights", "bias"),
    [
        ((1, 4, 5, 5), "Conv<pads=[1,1,1,1]>(x, w)", (6, 4, 3, 3), (6,)),
        ((1, 4, 5), "Conv<group=2>(x, w, b)", (6, 2, 3), (6,)),
        ((1, 4, 3, 3), "ConvTranspose<strides=[2,2]>(x, w)", (4, 6, 2, 2), (6,)),
        ((1, 4, 3, 3), "ConvTranspose<group=2>(x, w, b)", (4, 3, 2, 2), (6,)),
        ((1, 6), "Gemm<alpha=0.5, beta=3.0>(x, w, b)", (6, 6), (1, 6)),
        ((1, 6), "Gemm<transB=1, beta=0.0>(x, w)", (6, 6), (6,)),
        ((6, 2), "Gemm<transA=1, transB=1>(x, w, b)", (6, 6), (2, 1)),
    ],
)
def test_folding_keeps_the_result(shape, layer, weights, bias):
    declared = f"float[{','.join(map(str, shape))}] x"
    constants = {"w": noise(*weights), "b": noise(*bias), **batch_norm_parameters(6)}
    model = model_of(declared, f"a = {layer} y = {NORM}", **constants)
    folded, frames = model.transform(FoldBatchNorm()), noise(2, *shape, seed=5)
    assert len(folded.graph.node) == 1
    close(float_answers(folded, frames), float_answers(model, frames))


def test_folding_spares_other_readers_of_the_result_and_of_the_weights():
    body = f"""a = Gemm(x, w)  p = {NORM}  d = Gemm(p, w)
        e = BatchNormalization(d, gain, offset, mean, variance)  y = Add(d, e)"""
    model = model_of("float[1,3] x", body, w=noise(3, 3), **batch_norm_parameters(3))
    folded, frames = model.transform(FoldBatchNorm()), noise(2, 3)
    assert op_types(folded) == ["Gemm", "Gemm", "BatchNormalization", "Add"]
    close(float_answers(folded, frames), float_answers(model, frames))


def test_training_mode_is_named_with_its_remedy():
    x = noise(1, 2, 4, 4)
    model = single(TRAINING, x, noise(4, 2))
    for use in (lambda: quantize(model, x), lambda: model.transform(FoldBatchNorm())):
        with pytest.raises(InputError, match=r"'bn'.*training mode; call eval\(\)"):
            use()


def two_norms():
    body = f"""a = Conv(x, w)  b = {NORM}  c = Relu(b)
        [second] y = BatchNormalization(c, late_gain, late_offset, late_mean, late_variance)"""
    parameters = batch_norm_parameters(3) | batch_norm_parameters(3, "late_")
    return model_of("float[1,2,4,4] x", body, w=noise(3, 2, 2, 2), **parameters)


def test_new_statistics_normalise_the_data_whatever_its_batches():
    frames = noise(50, 2, 4, 4) * np.linspace(1, 3, 50, dtype="f4")[:, None, None, None] + 100
    model = reestimate_batch_norm(two_norms(), [frames[:3], frames[3:4], frames[4:]])
    y, wanted = float_answers(model, frames)[:, 0], batch_norm_parameters(3)
    assert np.allclose(y.mean(axis=(0, 2, 3)), wanted["offset"], atol=1e-3)
    assert np.allclose(y.std(axis=(0, 2, 3)), np.abs(wanted["gain"]), rtol=1e-2)
    first = torch.conv2d(torch.tensor(frames), torch.tensor(noise(3, 2, 2, 2)))
    close(model.get_initializer("variance"), first.var((0, 2, 3), correction=0))


def test_reestimation_cannot_use_an_iterator():
    with pytest.raises(InputError, match="read several times"):
        reestimate_batch_norm(two_norms(), iter([noise(2, 2, 4, 4)]))
