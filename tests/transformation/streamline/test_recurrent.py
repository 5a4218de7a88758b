"""ONNX's LSTM, GRU and RNN, with each attribute, against onnxruntime."""

import numpy as np
import pytest
from onnx import helper

from finnlike.errors import InputError
from finnlike.transformation.streamline.drafting.splines import SMOOTH
from tests.core.graphs import model_of, noise
from tests.transformation.streamline.compiling import Compiled, levels, onnxruntime_outputs

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUTS, UNITS = 3, 4
OF_SIZE = 2.0**-16  # as docs/exactness.md promises


def weights(*shape, gain=1 / 16):
    return levels(-7, 7, np.prod(shape), seed=sum(shape)).reshape(shape) * np.float32(gain)


def recurrent(kind, inputs="b", steps=6, rows=1, outputs="y h", batch=1, gain=1 / 16, **stated):
    """A frame has `rows` sequences. `inputs` are the optional ones; `H` and `C` are computed."""
    ways, gates = 1 + (stated.get("direction") == "bidirectional"), GATES[kind] * UNITS
    count = rows * (batch if isinstance(batch, int) else 1)
    constants = {
        "w": weights(ways, gates, INPUTS),
        "r": weights(ways, gates, UNITS, gain=gain),
        "b": noise(ways, 2 * gates) / 2,
        "h0": np.tile(noise(ways, rows, UNITS, seed=1), (1, count // rows, 1)),
        "c0": np.tile(noise(ways, rows, UNITS, seed=2) * 3, (1, count // rows, 1)),
        "p": noise(ways, 3 * UNITS, seed=3) / 2,
        "lengths": np.full(count, stated.pop("length", steps), np.int32),
        "shape": np.int64([-1, steps, INPUTS]),
        "flat": np.int64([-1, rows * steps * ways * UNITS]),
        "last": np.int64([-1, rows * ways * UNITS]),
        "first": np.zeros(ways, np.int64),
        "m": weights(INPUTS, UNITS),
    }
    given = dict(
        zip(
            ["b", "l", "h", "c", "p", "H", "C"],
            ["b", "lengths", "h0", "c0", "p", "start", "start"],
            strict=True,
        )
    )
    slots = [next((given[x] for x in inputs if x.lower() == slot), "") for slot in "blhcp"]
    model = model_of(
        f"float[{batch},{rows * steps * INPUTS}] x",
        "scaled = Mul(x, unit)\n sequences = Reshape(scaled, shape)\n"
        "steps = Transpose<perm = [1,0,2]>(sequences)\n"
        "early = Gather(steps, first)\n start = MatMul(early, m)\n"
        "all = Identity(steps)\n y4 = Transpose<perm = [2,0,1,3]>(all)\n y = Reshape(y4, flat)\n"
        + "".join(
            f"{n}3 = Transpose<perm = [1,0,2]>(last_{n})\n {n} = Reshape({n}3, last)\n"
            for n in ("hc" if kind == "LSTM" else "h")
        ),
        outputs,
        opset=14,
        unit=0.03,
        **constants,
    )
    names = ["steps", "w", "r", *slots[: 5 if kind == "LSTM" else 3]]
    results = ["all", "last_h", "last_c"][: 2 + (kind == "LSTM")]
    node = helper.make_node(kind, names, results, "layer", hidden_size=UNITS, **stated)
    model.graph.node[5].CopyFrom(node)
    return model


def assert_as_onnxruntime(model):
    frames = levels(-128, 127, 10, model.get_tensor_shape("x")[1])
    frames[0] = 0
    compiled = Compiled(model, "INT8")
    ours, theirs = compiled(frames), onnxruntime_outputs(model, frames)
    for y, wanted in zip(ours, theirs, strict=True) if type(ours) is list else [(ours, theirs)]:
        np.testing.assert_allclose(y, wanted, rtol=0, atol=OF_SIZE * np.abs(wanted).max())
    assert compiled.host_ops <= {"Add", "Cast", "Mul", "Reshape", "Transpose"}


def case(kind, inputs="b", **options):
    return pytest.param(kind, inputs, options, id=f"{kind} {inputs} {options}")


def activations(kind, names, alpha=(), beta=(), **options):
    options |= {"activation_alpha": alpha} if alpha else {}
    options |= {"activation_beta": beta} if beta else {}
    return case(kind, activations=names.split(), **options)


CASES = [
    *(case(kind, "") for kind in GATES),
    *(case(kind, "bh", direction="reverse", rows=2) for kind in GATES),
    *(case(kind, "blH", direction="bidirectional", clip=0.7) for kind in GATES),
    *(case(kind, "bl", direction="bidirectional", length=4) for kind in ("GRU", "LSTM")),
    case("GRU", "bh", linear_before_reset=1, outputs="h"),
    case("RNN", steps=1, outputs="y"),
    case("LSTM", "bhcp", outputs="y h c", direction="bidirectional"),
    case("LSTM", "bhC", outputs="c", input_forget=1),
    case("LSTM", "bHCp", outputs="y c", input_forget=1, rows=3),
    case("LSTM", steps=120, outputs="h"),
    activations("RNN", "Relu"),
    activations("RNN", "LeakyRelu", [0.3]),
    activations("RNN", "Softplus Elu", [0.0, 0.0], direction="bidirectional", clip=3.0),
    activations("GRU", "HardSigmoid Relu", [0.3], [0.4]),
    activations("GRU", "Sigmoid Elu Sigmoid Softsign", [0.7], direction="bidirectional"),
    activations("LSTM", "HardSigmoid ScaledTanh Affine", [0.2, 0.5, 0.7], [0.5, 1.5, 0.1]),
    activations("LSTM", "Sigmoid Relu Relu"),
]


@pytest.mark.parametrize(("kind", "inputs", "options"), CASES)
def test_a_layer_gives_what_onnxruntime_gives(kind, inputs, options):
    assert_as_onnxruntime(recurrent(kind, inputs, **options))


@pytest.mark.parametrize("batch", ["N", 3])
def test_a_batch_becomes_frames(batch):
    options = {"outputs": "y h c", "direction": "bidirectional"}
    inputs = "bHC" if batch == "N" else "blhC"
    judge = recurrent("LSTM", inputs, **options)
    model = recurrent("LSTM", inputs, batch=batch, **options)
    frames = levels(-128, 127, 4, judge.get_tensor_shape("x")[1])
    pairs = zip(Compiled(model, "INT8")(frames), onnxruntime_outputs(judge, frames), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=OF_SIZE)


def test_the_layers_do_not_depend_on_the_steps():
    few, many = (Compiled(recurrent("GRU", steps=n, outputs="y"), "INT8") for n in (5, 200))
    assert few.ops == many.ops == ["Recurrence"]
    bodies = (each.design.layers[0].op.body for each in (few, many))
    short, long = ([port.bits for port in body.streams.values()] for body in bodies)
    assert len(short) == len(long)
    assert sum(long) <= 1.02 * sum(short)


def test_a_state_without_bounds_is_refused_with_its_own_remedy():
    model = recurrent("RNN", steps=60, gain=1 / 2, activations=["Relu"])
    with pytest.raises(InputError, match=r"'layer' \(RNN\).*use bounded activations"):
        Compiled(model, "INT8")


def test_an_activation_with_a_jump_is_refused():
    model = recurrent("RNN", activations=["ThresholdedRelu"], activation_alpha=[0.5])
    with pytest.raises(InputError, match=r"'layer' \(RNN\) cannot become hardware"):
        Compiled(model, "INT8")


def test_sequences_of_several_lengths_are_refused():
    model = recurrent("GRU", "bl", rows=2)
    model.set_initializer("lengths", np.int32([6, 3]))
    with pytest.raises(InputError, match=r"'layer' \(GRU\) needs one constant length from 1 to 6"):
        Compiled(model, "INT8")


def test_float_weights_are_refused():
    model = recurrent("LSTM")
    model.set_initializer("w", noise(1, 4 * UNITS, INPUTS) * 1e3 ** noise(1, 4 * UNITS, INPUTS))
    with pytest.raises(InputError, match=r"'layer' \(LSTM\).*plain floats.*finnlike quantize"):
        Compiled(model, "INT8")


@pytest.mark.parametrize("name", SMOOTH)
def test_the_stated_bounds_of_a_smooth_function_hold(name):
    """A finite difference is the derivative somewhere between its points."""
    function, step = SMOOTH[name], 1 / 64
    for side in (-1, 1):
        values = function.at(side * np.arange(0, 20, step))
        for order, bound in enumerate(function.derivatives, 1):
            assert np.abs(np.diff(values, order)).max() / step**order <= bound * (1 + 1e-4)
    for edge, limit in zip(
        function.flat_beyond(1e-5), (-1e12 if name == "Softsign" else -500, 1e12), strict=True
    ):
        if np.isfinite(edge):
            assert abs(np.diff(function.at(np.array([edge, limit]))).item()) <= 1e-5 * (1 + 1e-6)
