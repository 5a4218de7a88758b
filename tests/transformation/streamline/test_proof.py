"""Fixed point gets the bits that a result needs, or the model is refused."""

import numpy as np
import pytest

from finnlike import build
from finnlike.builder.source_model import import_source
from finnlike.errors import InputError
from finnlike.transformation.streamline.translation import blockers
from finnlike.transformation.streamline.values.deviation import worst_deviation
from finnlike.transformation.streamline.values.expression import Constant, X, evaluate
from finnlike.transformation.streamline.values.pointwise import _MEANINGS
from tests.core.graphs import model_of, noise
from tests.transformation.streamline.compiling import Compiled, levels, onnxruntime_outputs

WIDTH = 64
FRAMES = np.rint(noise(24, WIDTH) * 40).clip(-128, 127)
QUANTIZED = "q = QuantizeLinear(last, step, zero)\n y = DequantizeLinear(q, step, zero)"


def deep(
    layers, ending="y = Identity(last)", activation="Relu", per_channel=False, gain=1.0, **more
):
    """Dense layers of 8-bit weights that keep the size of their values, and no quantizer."""
    body, constants = "a0 = Mul(x, first)\n", {"first": 0.025 * gain, **more}
    for n in range(layers + 1):
        scale = (2 / WIDTH) ** 0.5 / 73 * (1 + per_channel * noise(WIDTH, seed=n) / 8)
        constants[f"w{n}"] = levels(-127, 127, WIDTH + 2, WIDTH, seed=n)[:-2]
        constants[f"s{n}"] = scale.astype("f")
        constants[f"b{n}"] = noise(WIDTH, seed=n + 50) * np.float32(gain / 10)
        body += f"m{n} = MatMul(a{n}, w{n})\n p{n} = Mul(m{n}, s{n})\n"
        body += f"{f'z{n}' if n < layers else 'last'} = Add(p{n}, b{n})\n"
        body += f"a{n + 1} = {activation}(z{n})\n" * (n < layers)
    return model_of(
        f"float[1,{WIDTH}] x", body + ending, opset=17, step=0.05, zero=np.int8(0), **constants
    )


@pytest.mark.parametrize("gain", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu"])
def test_five_unquantized_activations_are_as_good_as_float32(activation, per_channel, gain):
    model = deep(5, activation=activation, per_channel=per_channel, gain=gain)
    wanted = onnxruntime_outputs(model, FRAMES)
    result = Compiled(model, "INT8")(FRAMES)
    np.testing.assert_allclose(result, wanted, rtol=0, atol=3e-6 * np.abs(wanted).max())


def test_only_a_deep_run_pays_for_more_bits():
    def widest_activation(layers):
        ops = (layer.op for layer in Compiled(deep(layers), "INT8").design.layers)
        return max(op.input_type.bitwidth() for op in ops if op.op_type == "MatrixVector")

    assert widest_activation(1) <= 28 < widest_activation(4) < widest_activation(5)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Identity(last)",
        QUANTIZED,
        "y = ArgMax<axis = 1>(last)",
        "y = Softmax(last)",
        "y = Sign(last)",
        "y = Floor(last)",
        "y = LayerNormalization(last, s0)",
        "y = q.BipolarQuant(last, step)",
    ],
)
def test_twelve_are_refused_at_the_first_whatever_the_result_is(ending):
    model = deep(12, ending)
    with pytest.raises(InputError, match=r"^node 'Relu_4' \(Relu\).*finnlike quantize") as caught:
        Compiled(model, "INT8")
    assert blockers(import_source(model, "INT8")) == [str(caught.value)]


def test_the_quantizers_inside_a_recurrent_cell_are_results_too():
    weights = ["of_x"] * 4 + ["of_h"] * 4 + ["none"] * 4
    inputs = ", ".join(["steps", "start", "start", *weights, *["step, nought, bits"] * 11])
    ending = f"steps = Unsqueeze(last, first_axis)\n y, h, c = q.QuantLSTMCell({inputs})"
    constants = {"of_x": levels(-7, 7, 2, WIDTH) / 64, "of_h": levels(-7, 7, 2, 2) / 8}
    constants |= {"none": np.zeros(2, "f"), "start": np.zeros((1, 2), "f"), "first_axis": [0]}
    constants |= {"nought": 0.0, "bits": 6.0}
    assert "Recurrence" in Compiled(deep(1, ending, **constants), "INT8").ops
    with pytest.raises(InputError, match=r"the result at .*QuantLSTMCell.*finnlike quantize"):
        Compiled(deep(12, ending, **constants), "INT8")


def test_the_widest_design_is_the_same_in_all_engines(tmp_path):
    model = deep(5, per_channel=True)
    design = build(model, tmp_path, input_datatype="INT8", target_cycles=4096, quiet=True)
    wanted = onnxruntime_outputs(model, FRAMES[:2])
    np.testing.assert_allclose(design.run(FRAMES[:2], engine="rtlsim"), wanted, rtol=0, atol=1e-5)


def test_small_data_in_a_wide_type_keeps_its_digits():
    model = model_of(
        "float[1,4] x",
        "m = MatMul(x, w)\n s = Add(m, b)\n a = Relu(s)\n y = MatMul(a, w)",
        w=levels(-7, 7, 4, 4) * np.float32(0.37),
        b=noise(4),
    )
    x = levels(-200, 200, 8, 4)
    wanted = onnxruntime_outputs(model, x)
    np.testing.assert_allclose(Compiled(model, "INT24")(x), wanted, atol=2**-16 * wanted.max())


def test_a_model_that_float32_computes_exactly_is_met_exactly_beyond_28_bits():
    body = "".join(f"m{n} = MatMul(x{n}, w)\n x{n + 1} = Relu(m{n})\n" for n in range(4))
    model = model_of("float[1,8] x0", body + "y = MatMul(x4, w)", w=levels(-7, 7, 8, 8) / 8)
    x = levels(-3, 3, 8, 8)
    np.testing.assert_array_equal(Compiled(model, "INT16")(x), onnxruntime_outputs(model, x))


@pytest.mark.parametrize("function", ["Exp", "Reciprocal", "Log"])
def test_a_function_without_useful_bounds_is_refused_inside_and_right_at_the_end(function):
    body = f"m = MatMul(x, w)\n s = Mul(m, scale)\n r = Abs(s)\n a = {function}(r)\n"
    constants = {"w": levels(-7, 7, 32, 32), "scale": 0.05}
    with pytest.raises(InputError, match="finnlike quantize"):
        Compiled(model_of("float[1,32] x", body + "y = MatMul(a, w)", **constants), "INT4")
    model, x = model_of("float[1,32] x", body, "a", **constants), levels(-1, 1, 8, 32)
    x[0] = 0
    wanted = onnxruntime_outputs(model, x)
    np.testing.assert_allclose(Compiled(model, "INT4")(x), wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "steep", ["a = Pow(s, eight)", "b = Abs(s)\n c = Add(b, tiny)\n a = Reciprocal(c)"]
)
def test_faint_values_are_not_lost_beside_the_peak_of_a_steep_function(steep):
    constants = {"scale": 0.21, "eight": 8.0, "tiny": 1e-12, "w": levels(-7, 7, 16, 4)}
    model = model_of("float[1,16] x", f"s = Mul(x, scale)\n{steep}\n y = MatMul(a, w)", **constants)
    with pytest.raises(InputError, match="finnlike quantize"):
        Compiled(model, "INT8")


def test_the_host_takes_all_of_a_last_activation_or_none():
    body = "m = MatMul(x, w)\n s = Sigmoid(m)\n y = Reciprocal(s)"
    model, x = model_of("float[1,4] x", body, w=-4 * np.eye(4, dtype="f")), levels(0, 3, 12, 4)
    np.testing.assert_allclose(Compiled(model, "UINT4")(x), 1 + np.exp(4.0 * x), rtol=2e-2)
    assert {"Sigmoid", "Reciprocal"} <= Compiled(model, "UINT4").host_ops


def test_a_small_value_in_an_output_keeps_its_digits_beside_a_large_one():
    body = "m = Mul(x, gain)\n s = Add(m, b)\n a = Relu(s)\n y = Concat<axis = 1>(a, x)"
    model = model_of("float[1,4] x", body, gain=36123.7, b=np.abs(noise(4)) + np.float32(1))
    x = levels(-2, 1, 12, 4)
    np.testing.assert_allclose(Compiled(model, "INT2")(x), onnxruntime_outputs(model, x), rtol=5e-7)


@pytest.mark.parametrize(
    "step",
    [
        "a = Floor(d)",
        "a = Ceil(d)",
        "m = Mul(d, five)\n a = Round(m)",
        "m = Div(d, scale)\n t = Transpose<perm = [0,2,1]>(m)\n a = Floor(t)",
        "m = Sub(d, border)\n a = Sign(m)",
        "i = Cast<to = 6>(d)\n a = Cast<to = 1>(i)",
        "a = ThresholdedRelu<alpha = 3.0>(d)",
        "q = QuantizeLinear(d, coarser, zero)\n a = DequantizeLinear(q, coarser, zero)",
        *(
            f"c = {op}(d, border)\n a = Cast<to = 1>(c)"
            for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
        ),
    ],
)
@pytest.mark.parametrize("scale", [0.1, 0.3, 1 / 3])
def test_a_step_after_a_quantizer_follows_float32_on_every_code(step, scale):
    body = f"d = Mul(x, scale)\n {step}\n y = MatMul(a, eye)"
    constants = {"eye": np.eye(16, dtype="f"), "five": 5.0, "border": 3.0}
    constants |= {"coarser": 0.6, "zero": np.int8(3)}
    model = model_of("float[1,16,16] x", body, scale=scale, **constants)
    x = np.arange(-128, 128, dtype="f").reshape(1, 16, 16)
    wanted = onnxruntime_outputs(model, x)
    np.testing.assert_allclose(Compiled(model, "INT8")(x), wanted, rtol=2e-7)


SMOOTH = """Abs Atan Celu Cos Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Mish Reciprocal
Selu Sigmoid Sin Softplus Softsign Sqrt Swish Tanh"""


@pytest.mark.parametrize("name", [*SMOOTH.split(), "Pow", "Div", "Mul"])
def test_the_bound_on_a_deviation_holds_and_is_not_idle(name):
    x = X * 0.01
    more = {"Pow": [Constant(np.array(-1.5))], "Div": [x * x + 1], "Mul": [x]}.get(name, [])
    function = _MEANINGS[name]({}, x, *more)
    low = 20.0 if name in ("Log", "Reciprocal", "Pow") else 0.0 if name == "Sqrt" else -600.0
    points = np.linspace(low, 500, 200_001)
    seen = np.abs(evaluate(function, points + 0.5) - evaluate(function, points)).max()
    (bound,) = worst_deviation(function, (np.array([low]), np.array([500.5])), np.array([0.5]))
    assert seen <= bound * (1 + 1e-9) < 6 * seen
