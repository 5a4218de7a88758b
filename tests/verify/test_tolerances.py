"""What verification allows comes from the model alone, and stays close to float's own rounding.

A design is spoilt in its constants, or by making it of a model that differs a little.
"""

import numpy as np
import pytest
from onnx import TensorProto

from finnlike.builder.source_model import import_source
from finnlike.core.execution.executor import Executor
from finnlike.errors import VerificationError
from finnlike.verify._source_run import SourceRun
from finnlike.verify._tolerances import Tolerances
from tests.small_models import Net
from tests.verify.damage import Inexact, Trial, noise

LEAST = np.finfo(np.float32).min


def tolerance(model, **frames):
    """Of the model's output, and that output."""
    source = import_source(model)
    feed = {name: x[:, None] for name, x in frames.items()}
    run = SourceRun(Executor(source), list(source.graph.node), feed)
    tolerances = Tolerances(run, (), {})
    for node in run.walk():
        tolerances.follow(node, checked=node.op_type == "QuantizeLinear")
    name = source.graph.output[0].name
    return tolerances.around(name) + tolerances.jumps.get(name, 0), run.values[name]


def plain(net, x):
    return net.node("Relu", net.dense(x, 64, 64))


def residual(net, x):
    return net.node("Add", x, net.dense(net.node("LeakyRelu", net.dense(x, 64, 64)), 64, 64))


def gated(net, x):
    x = net.node("Mul", net.dense(x, 64, 64), net.constant(1.1))
    return net.node("Mul", x, net.node("Sigmoid", x))


def normalized(net, x):
    unit = net.node("LayerNormalization", x, net.constant(np.ones(64)))
    return net.node("Add", x, plain(net, unit))


@pytest.mark.parametrize(
    ("block", "share"), [(plain, 1e-4), (residual, 1e-4), (gated, 3e-4), (normalized, 1e-3)]
)
def test_tolerance_does_not_grow_with_depth_as_proven_ranges_do(block, share):
    net = Inexact()
    x = net.quant(net.input([1, 64]), 0.023)
    for _ in range(24):
        x = block(net, x)
    allowed, y = tolerance(net.model(x), x=noise(8, 64))
    assert allowed.max() < share * np.abs(y).max()


def by_where(net, x, mask):
    return net.node("Where", mask, x, net.constant(-1e9))


def by_product(net, x, mask):
    hidden = net.node("Sub", net.constant(1), net.node("Cast", mask, to=TensorProto.FLOAT))
    return net.node("Add", x, net.node("Mul", hidden, net.constant(LEAST)))


def by_cancelling(net, x, mask):
    shown = net.node("Mul", net.node("Cast", mask, to=TensorProto.FLOAT), net.constant(1e9))
    return net.node("Add", x, net.node("Sub", shown, net.constant(1e9)))


def by_logarithm(net, x, mask):
    return net.node("Add", x, net.node("Log", net.node("Cast", mask, to=TensorProto.FLOAT)))


@pytest.mark.parametrize("masked", [by_where, by_product, by_cancelling, by_logarithm])
@pytest.mark.parametrize("reader", ["Identity", "ReduceMax", "Softmax"])
def test_mask_widens_no_other_tolerance(masked, reader):
    net = Inexact()
    scores = net.dense(net.quant(net.input([1, 8]), 0.023), 8, 8)
    y = net.node(reader, masked(net, scores, net.input([1, 8], "mask", TensorProto.BOOL)))
    mask = np.arange(8) < np.arange(1, 7)[:, None]
    allowed, y = tolerance(net.model(y), x=noise(6, 8), mask=mask)
    ordinary = np.abs(y) < 100
    assert allowed[ordinary].max() < 1e-4 * np.abs(y[ordinary]).max()


def two_layers(between=lambda net, x: x, last=lambda net, x: x, net_type=Inexact):
    net = net_type()
    half = net.float_type == np.float16
    x = net.input([1, 16], element_type=TensorProto.FLOAT16 if half else TensorProto.FLOAT)
    x = between(net, net.dense(net.quant(x, 0.023), 16, 16, name="first"))
    return net.model(last(net, net.dense(x, 16, 8, name="second")))


def relu(net, x):
    return net.node("Relu", x, name="activation")


def levels(net, x):
    scale, zero = net.constant(0.031, net.float_type), net.constant(0, np.int8)
    x = net.node("QuantizeLinear", x, scale, zero, name="levels")
    return net.node("DequantizeLinear", x, scale, zero, name="reals")


def gain(factor):
    return lambda net, x: net.node("Mul", relu(net, x), net.constant(factor), name="gain")


@pytest.mark.parametrize("last", [lambda net, x: x, levels])
def test_gain_just_beyond_the_promise_fails_and_the_first_node_is_named(last):
    frames, model = noise(400, 16), two_layers(gain(1.1), last)
    assert Trial(two_layers(gain(1.1 * (1 + 1e-6)), last), frames).ties(model=model) < 5
    with pytest.raises(VerificationError, match=r"first differs .* at node 'gain'.*That shows at"):
        Trial(two_layers(gain(1.1 * (1 + 2e-4)), last), frames).ties(model=model)


def test_coarse_fixed_point_fails_however_wide_its_stream():
    trial = Trial(two_layers(lambda net, x: net.node("Tanh", levels(net, x))), noise(20, 16))
    assert trial.ties() == 0

    def ten_bits(table):
        dropped = int(np.abs(table).max()).bit_length() - 10
        return table >> dropped << dropped

    with pytest.raises(VerificationError, match=r"at node 'Tanh.*That shows at the output"):
        trial.ties(trial.spoilt("table", ten_bits))


def test_faint_frames_do_not_narrow_the_promise():
    def offset(value):
        return two_layers(last=lambda net, x: net.node("Add", x, net.constant(value)))

    silence = np.zeros((1, 16), np.float32)
    assert Trial(offset(2e-6), silence).ties(model=offset(1e-6)) == 0
    with pytest.raises(VerificationError, match="the output"):
        Trial(offset(1e-3), silence).ties(model=offset(1e-6))


def test_difference_that_reaches_no_quantizer_and_no_output_is_no_fault():
    def saturated(net, x):
        return levels(net, net.node("Add", x, net.constant(100), name="lifted"))

    model = two_layers(gain(1.1), saturated)
    assert Trial(two_layers(gain(1.2), saturated), noise(8, 16)).ties(model=model) == 0


def test_wrong_weight_fails_at_its_accumulator_even_if_no_level_shows_it():
    def saturated(net, x):
        return levels(net, net.node("Add", x, net.constant(100)))

    def one_bit(weights):
        weights.flat[5] ^= 1
        return weights

    trial = Trial(two_layers(saturated), noise(4, 16))
    with pytest.raises(VerificationError, match="at node 'first'"):
        trial.ties(trial.spoilt("weights", one_bit, 0))


def test_shifted_thresholds_are_no_ties():
    def few_levels(net, x):
        return net.quant(net.node("Tanh", x), 0.13)

    trial = Trial(two_layers(few_levels), noise(400, 16))
    assert trial.ties() < 3
    with pytest.raises(VerificationError, match="has the level"):
        trial.ties(trial.spoilt("thresholds", lambda thresholds: thresholds + 2))


def test_levels_after_a_normalization_are_not_excused_for_being_rare():
    def normalization(factor):
        def between(net, x):
            gains = net.constant(np.full(16, factor))
            return levels(net, net.node("LayerNormalization", x, gains))

        return two_layers(between)

    frames = noise(400, 16)
    assert Trial(normalization(1), frames).ties() < 5
    with pytest.raises(VerificationError, match="'levels'"):
        Trial(normalization(1.0005), frames).ties(model=normalization(1))


class Half(Inexact):
    float_type = np.float16


def test_float16_has_its_own_rounding_and_no_more():
    trial = Trial(two_layers(levels, net_type=Half), noise(100, 16))
    assert trial.ties() > 0
    with pytest.raises(VerificationError, match="at node 'first'"):
        trial.ties(trial.spoilt("weights", lambda weights: weights // 4 * 4, 0))


@pytest.mark.parametrize(("function", "special"), [("Log", "-inf"), ("Sqrt", "nan")])
def test_infinity_or_nan_in_the_model_is_never_skipped(function, special):
    def model(least):
        def last(net, x):
            return net.node(function, net.node("Max", levels(net, x), net.constant(least)))

        return two_layers(levels_apart, last)

    def levels_apart(net, x):
        return net.quant(x, 0.027)

    with pytest.raises(VerificationError, match=f"should have {special}"):
        Trial(model(1e-9), noise(8, 16)).ties(model=model(0 if function == "Log" else -1e-9))


def stepped(step, offset, summed):
    """Tenths, of which each tenth one is on a step."""
    net = Inexact()
    x = net.quant(net.input([1, 16]), 0.1)
    if summed:
        x = net.node("MatMul", x, net.constant(net.rng.integers(-1, 2, (16, 16))))
    x = net.node("Add", x, net.constant(offset))
    if step == "Greater":
        x = net.node("Cast", net.node(step, x, net.constant(1)), to=TensorProto.FLOAT)
    else:
        x = net.node(step, x)
    return net.model(net.dense(x, 16, 4))


@pytest.mark.parametrize(("step", "side"), [("Floor", -1), ("Ceil", 1), ("Greater", 1)])
def test_step_has_ties_after_a_sum_and_none_right_after_a_quantizer(step, side):
    frames = 2 * noise(100, 16)
    nudged = Trial(stepped(step, side * 1e-5, summed=True), frames)
    assert nudged.ties(model=stepped(step, 0, summed=True)) > 0
    with pytest.raises(VerificationError):
        nudged.ties(model=stepped(step, -side * 0.1, summed=True))
    with pytest.raises(VerificationError):
        Trial(stepped(step, side * 1e-5, False), frames).ties(model=stepped(step, 0, False))


def test_a_weight_that_rounds_to_a_short_number_by_chance_is_not_taken_for_exact():
    scale, net = np.float32(0.15273602), Net()
    assert np.float32(6 * scale).view(np.uint32) % 16 == 0
    assert float(np.float32(6 * scale)) != 6 * float(scale)
    weight = net.quant(net.constant([[6 * scale]]), scale)
    x = net.quant(net.input([1, 1]), 1, bits=2)
    trial = Trial(net.model(net.node("MatMul", x, weight)), np.float32([[1], [-1], [-2]]))
    assert trial.ties() == 0
