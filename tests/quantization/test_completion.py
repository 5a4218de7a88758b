"""Partly quantized models keep what they have, get what they lack, and then build."""

import numpy as np
import pytest
from onnx import helper

from finnlike.core.datatype import DataType
from finnlike.core.onnx_exec import execute_onnx
from finnlike.errors import InputError
from finnlike.quantization import BiasCorrection, quantize, search_widths
from tests.core.graphs import QONNX, model_of, noise, op_types
from tests.quantization.models import (
    batch_norm_parameters,
    built_answers,
    float_answers,
    mlp,
    quantized_tensors,
    quantizer_at,
    relative_error,
)

FRAMES = noise(96, 16, seed=50)
LEVELS = np.clip(np.rint(noise(12, 16, 16) * 2.5), -7, 7)
SCALE = np.float32(0.11)
CONSTANTS = {
    **{f"i{n}": levels.astype(np.int8) for n, levels in enumerate(LEVELS)},
    **{f"g{n}": levels * SCALE for n, levels in enumerate(LEVELS)},
    **{f"f{n}": noise(16, 16, seed=n) / 4 for n in range(3)},
    **batch_norm_parameters(16),
    "ws": SCALE,
    "xs": 0.03,
    "z8": np.int8(0),
    "low": np.int8(-8),
    "high": np.int8(7),
    "b": noise(16, seed=7) / 4,
    "gains": 1 + noise(16, seed=8) / 4,
    "thresholds": np.linspace(-2, 2, 15, dtype=np.float32)[None],
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "four": 4.0,
    "tiny": 1e-5,
    "tall": noise(32, 4) / 4,
}
QDQ_INPUT = "xi = QuantizeLinear(x, xs, z8) h0 = DequantizeLinear(xi, xs, z8)"
# From `a`, a layer's result, and `h`, its input, to `o`.
BLOCKS = {
    "Relu": "{o} = Relu({a})",
    "LeakyRelu": "{o} = LeakyRelu<alpha=0.1>({a})",
    "residual": "{o}r = Relu({a}) {o}m = Mul({o}r, half) {o} = Add({o}m, {h})",
    "gate": "{o}s = Sigmoid({a}) {o}m = Mul({o}s, {h}) {o} = Mul({o}m, two)",
    "Exp": "{o}m = Div({a}, four) {o}e = Exp({o}m) {o} = Sub({o}e, one)",
    "Log": "{o}p = Abs({a}) {o}s = Add({o}p, half) {o} = Log({o}s)",
    "Reciprocal": "{o}p = Mul({a}, {a}) {o}s = Add({o}p, one) {o} = Reciprocal({o}s)",
    "Sign": "{o}s = Sign({a}) {o} = Mul({o}s, half)",
    "Softmax": "{o}s = Softmax({a}) {o} = Mul({o}s, four)",
    "LayerNorm": "{o}n = LayerNormalization({a}, gains) {o} = LayerNormalization({o}n, gains, b)",
    "spelt-out LayerNorm": """{o}m = ReduceMean<axes=[-1]>({a}) {o}c = Sub({a}, {o}m)
        {o}p = Pow({o}c, two) {o}v = ReduceMean<axes=[-1]>({o}p) {o}e = Add({o}v, tiny)
        {o}d = Sqrt({o}e) {o} = Div({o}c, {o}d)""",
}


def network(body):
    model = model_of("float[1,16] x", body, opset=17, **CONSTANTS)
    model.model.opset_import.append(helper.make_opsetid(QONNX, 1))
    return model


def deep(block, depth):
    parts = [QDQ_INPUT]
    for n in range(depth + 1):
        parts.append(f"w{n} = DequantizeLinear(i{n}, ws) a{n} = Gemm(h{n}, w{n}, b)")
        parts.append(BLOCKS[block].format(a=f"a{n}", h=f"h{n}", o=f"h{n + 1}") * (n < depth))
    return network(f"{' '.join(parts)} y = Identity(a{depth})")


def answers(model, *names):
    values = execute_onnx(model, {"x": FRAMES}, True)
    return [values[name] for name in names]


@pytest.mark.parametrize("block", BLOCKS)
def test_unquantized_runs_are_completed_and_build(block):
    model = deep(block, 10 if "Relu" in block else 3)
    result = quantize(model, FRAMES)
    for layer in result.get_nodes_by_op_type("Gemm")[1:]:
        assert result.find_producer(layer.input[0]).op_type == "Quant"
    assert relative_error(built_answers(result, FRAMES), float_answers(model, FRAMES)) < 0.04


INPUTS = {
    "QDQ": QDQ_INPUT,
    "QCDQ": "i = QuantizeLinear(x, half, z8) c = Clip(i, low, high) h0 = DequantizeLinear(c, half)",
    "Quant": "h0 = q.Quant<signed=1, narrow=0>(x, half, zero, four)",
    "BipolarQuant": "h0 = q.BipolarQuant(x, half)",
    "MultiThreshold": """t = q.MultiThreshold<out_dtype="UINT4">(x, thresholds) m = Mul(t, ws)
        h0 = Sub(m, one)""",
    "Relu of QDQ": "i = QuantizeLinear(x, xs, z8) d = DequantizeLinear(i, xs) h0 = Relu(d)",
}
WEIGHTS = {
    "DequantizeLinear": "w = DequantizeLinear(i0, ws)",
    "Quant": "w = q.Quant<signed=1, narrow=1>(f0, ws, zero, four)",
    "BipolarQuant": "w = q.BipolarQuant(f0, ws)",
    "transposed": "t = DequantizeLinear(i0, ws) w = Transpose(t)",
    "on a grid": "w = Identity(g0)",
}
REST = """[first] a = Gemm(h0, w, b) n = BatchNormalization(a, gain, offset, mean, variance)
    r = Relu(n) [second] y = Gemm(r, f1, b)"""


@pytest.mark.parametrize("correction", [True, BiasCorrection()])
@pytest.mark.parametrize(
    ("front", "weights"),
    [*((name, "Quant") for name in INPUTS), *(("QDQ", name) for name in WEIGHTS)],
)
def test_a_quantized_layer_computes_exactly_what_it_did(front, weights, correction):
    model = network(f" {INPUTS[front]} {WEIGHTS[weights]} {REST}")
    result = quantize(model, FRAMES, bias_correction=correction)
    assert np.array_equal(*answers(result, "a"), *answers(model, "a"))
    assert quantized_tensors(result) - {"x"} == {"r"}
    assert quantizer_at(result, "second", 1).bits == 8
    assert relative_error(built_answers(result, FRAMES), *answers(model, "y")) < 0.03


@pytest.mark.parametrize(
    ("body", "added"),
    [
        ("w = DequantizeLinear(i0, ws) a = MatMul(x, w) r = Relu(a) y = MatMul(r, g1)", "x r"),
        (f"{QDQ_INPUT} a = MatMul(h0, f0) r = Relu(a) y = MatMul(r, f1)", "r"),
        (f"{QDQ_INPUT} s = Sigmoid(h0) y = MatMul(s, g0)", "s"),
        (f"{QDQ_INPUT} a = MatMul(h0, g0) c = Concat<axis=1>(h0, a) y = MatMul(c, tall)", "a"),
        (
            """i = QuantizeLinear(x, xs, z8) p = MatMulInteger(i, i0) c = Cast<to=1>(p)
            m = Mul(c, xs) r = Relu(m) y = MatMul(r, f1)""",
            "r",
        ),
        (
            """i = QuantizeLinear(x, xs, z8) p = QLinearMatMul(i, xs, z8, i0, ws, z8, ws, z8)
            d = DequantizeLinear(p, ws, z8) a = MatMul(d, f0) r = Relu(a) y = MatMul(r, f1)""",
            "r",
        ),
    ],
)
def test_only_the_missing_quantizers_are_added(body, added):
    result = quantize(network(body), FRAMES)
    assert quantized_tensors(result) == set(added.split())
    assert (
        relative_error(built_answers(result, FRAMES), float_answers(network(body), FRAMES)) < 0.03
    )


@pytest.mark.parametrize("last", ["r = Sigmoid(a)", "r = Mul(a, a)", "e = Exp(a) r = Softmax(e)"])
def test_a_curve_before_an_arg_max_gets_few_enough_inputs_for_a_table(last):
    model = network(f"{QDQ_INPUT} a = MatMul(h0, f0) {last} y = ArgMax<axis=1>(r)")
    result = quantize(model, FRAMES, weight_bits=12, act_bits=10)
    assert quantized_tensors(result) == {"a"}
    assert (
        built_answers(result, FRAMES).ravel() == float_answers(model, FRAMES).ravel()
    ).mean() > 0.95


def test_a_quantizer_of_the_model_does_not_read_a_new_one():
    model = network(f"{QDQ_INPUT} a = MatMul(h0, g0) c = MatMul(x, g1) y = Add(a, c)")
    result = quantize(model, FRAMES, act_bits=5)
    assert "x" in quantized_tensors(result)
    assert np.array_equal(*answers(result, "h0"), *answers(model, "h0"))


@pytest.mark.parametrize(
    "body",
    [
        f"{QDQ_INPUT} w = DequantizeLinear(i0, ws) a = Gemm(h0, w, b) y = Softmax(a)",
        """m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) h = q.BipolarQuant(c, half)
        y = MatMul(h, g0)""",
        f"""{QDQ_INPUT} a = MatMul(h0, g0) s = Add(a, h0) r = Relu(s)
        k = q.Quant<signed=0, narrow=0>(r, half, zero, four) y = MatMul(k, g1)""",
    ],
)
def test_a_model_that_lacks_nothing_is_unchanged_and_told_so(body):
    with pytest.warns(UserWarning, match="no quantizer is missing"):
        assert quantize(network(body), FRAMES).model == network(body).model


def test_quantizing_twice_changes_nothing():
    once = quantize(mlp(), noise(20, 8), weight_bits=5)
    with pytest.warns(UserWarning, match="unchanged"):
        assert quantize(once, noise(20, 8), weight_bits=3).model == once.model


def test_an_input_with_a_type_counts_as_quantized():
    model = network("m = Mul(x, xs) y = MatMul(m, g0)")
    model.set_tensor_datatype("x", DataType["INT12"])
    with pytest.warns(UserWarning, match="unchanged"):
        assert "Quant" not in op_types(quantize(model, np.rint(FRAMES * 300)))


def test_weights_on_a_grid_yield_only_to_a_narrower_width_that_is_stated():
    fine = np.rint(noise(16, 16) * 500) * np.float32(3e-4)
    model = model_of("float[1,16] x", "[fc] y = MatMul(x, w)", w=fine)
    for kept in (quantize(model, FRAMES), quantize(model, FRAMES, weight_bits=14)):
        assert np.array_equal(kept.get_initializer(kept.get_node_from_name("fc").input[1]), fine)
    assert np.abs(quantizer_at(quantize(model, FRAMES, weight_bits=4), "fc", 1).codes).max() == 7


def test_weights_that_were_trained_in_16_bit_floats_are_on_no_grid():
    weights = (1 + np.abs(noise(16, 16))).astype(np.float16).astype(np.float32)
    model = model_of("float[1,16] x", "[fc] y = MatMul(x, w)", w=weights)
    assert quantizer_at(quantize(model, FRAMES), "fc", 1).bits == 8


def test_new_quantizers_widen_where_8_bits_lose_too_much_unless_the_width_is_stated():
    # The large offset takes up the range, and the weights' columns cancel it.
    weights = np.concatenate([LEVELS[0][:8], -LEVELS[0][:8]]) * SCALE
    model = model_of("float[1,16] x", "a = Add(x, c) [fc] y = MatMul(a, w)", c=60.0, w=weights)
    expected = float_answers(model, FRAMES)
    wide = quantize(model, FRAMES)
    assert quantizer_at(wide, "fc").bits > 8
    stated = quantize(model, FRAMES, act_bits=8)
    errors = [relative_error(*answers(each, "y"), expected) for each in (wide, stated)]
    assert errors[0] < 0.03 < errors[1]


def test_a_float16_model_is_completed_in_float32():
    body = "w = DequantizeLinear(i, s) a = MatMul(x, w) r = Relu(a) y = MatMul(r, f)"
    constants = {"i": CONSTANTS["i0"], "s": np.float16(0.11), "f": np.float16(CONSTANTS["f0"])}
    model = model_of("float16[1,16] x", body, opset=19, **constants)
    result = quantize(model, FRAMES)
    assert result.get_initializer("s") == constants["s"]
    expected = float_answers(model, np.float16(FRAMES)).astype(np.float32)
    assert relative_error(built_answers(result, FRAMES), expected) < 0.03


def test_a_sum_that_lies_on_a_grid_loses_nothing():
    body = """h = q.Quant<signed=1, narrow=0>(x, half, zero, four) a = MatMul(h, whole)
        r = Relu(a) y = MatMul(r, g1)"""
    model = network(body)
    model.set_initializer("whole", np.sign(LEVELS[0]))
    assert np.array_equal(*answers(quantize(model, FRAMES), "y"), *answers(model, "y"))


def test_a_search_narrows_only_what_is_missing():
    model = network(f"{QDQ_INPUT} [fc1] a = MatMul(h0, f0) r = Relu(a) [fc2] y = MatMul(r, f1)")
    found = search_widths(model, FRAMES, lambda candidate: 1, max_trials=5)
    assert (set(found.weight_bits), set(found.act_sensitivity)) == ({"fc1", "fc2"}, {"fc2"})


def test_a_scale_for_each_frame_is_refused():
    body = """[dynamic] i, s, z = DynamicQuantizeLinear(x) d = DequantizeLinear(i, s, z)
        y = MatMul(d, f0)"""
    with pytest.raises(InputError, match=r"'dynamic'.*give the float model"):
        quantize(network(body), FRAMES)
