"""Channels that cannot affect the outputs leave the hardware, and the outputs stay the model's."""

from dataclasses import replace

import numpy as np
import pytest

from finnlike import build
from finnlike.builder import stages
from finnlike.core.modelwrapper import load_model
from finnlike.dataflow.partition import read_partition
from finnlike.errors import VerificationError
from tests.builder.oracle import answers
from tests.small_models import Net

CHANNELS = 32
SCALE = 1 / 16


def weights(net, shape, *zeros):
    """Small, but never 0 outside these slices."""
    whole = net.rng.choice([-3, -2, -1, 1, 2, 3], shape)
    for part in zeros:
        whole[part] = 0
    return net.quant(net.constant(whole * SCALE), SCALE)


def mlp(silent=np.s_[:0], unread=np.s_[:0], bias=0.0):
    net = Net()
    x = net.quant(net.input([1, 8]))
    x = net.node("MatMul", x, weights(net, (8, CHANNELS), np.s_[:, silent]), name="first")
    # Each channel gets constants of its own.
    x = net.node("Mul", x, net.constant(net.rng.choice([-2, -1, 1, 2, 4], CHANNELS)))
    x = net.quant(net.node("Add", x, net.constant(bias)), bits=3)
    return net.model(net.node("MatMul", x, weights(net, (CHANNELS, 4), unread), name="second"))


def cnn():
    """Every other filter is pruned. Its channel passes tables, a pool and a depthwise layer."""
    net = Net()
    x = net.quant(net.input([1, 2, 4, 4]))
    x = net.quant(net.node("Conv", x, weights(net, (CHANNELS, 2, 1, 1), np.s_[::2])))
    x = net.node(
        "Conv", net.pool(x), weights(net, (CHANNELS, 1, 3, 3)), group=CHANNELS, pads=[1] * 4
    )
    return net.model(net.node("Conv", net.quant(x), weights(net, (3, CHANNELS, 2, 2))))


def built(model, folder, **options):
    """The shapes of the design's matrices, once its outputs have proved to be those of qonnx."""
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    frames = np.random.default_rng(0).uniform(-2, 2, (4, *shape)).astype(np.float32)
    checks = {"verify": "python", "verify_input": frames}
    accelerator = build(model, folder, target_cycles=2000, quiet=True, **checks, **options)
    np.testing.assert_array_equal(accelerator.run(frames), answers(model, frames))
    design = read_partition(load_model(folder / "intermediate_models/design.onnx")).design
    return [each.op.weights.shape[1:] for each in design.layers if "Matrix" in each.op.op_type]


@pytest.mark.parametrize(
    ("dead", "left"),
    [
        ({}, 32),
        ({"silent": np.s_[::2]}, 16),
        ({"unread": np.s_[5:30]}, 7),
        ({"silent": np.s_[:9], "unread": np.s_[20:]}, 12),  # 11 live ones, but 11 is prime
        ({"silent": np.s_[::2], "bias": 0.5}, 32),  # constant, but not 0
        ({"unread": np.s_[:1]}, 32),
    ],
)
def test_both_matrices_lose_the_dead_channels(tmp_path, dead, left):
    assert built(mlp(**dead), tmp_path / "out") == [(8, left), (left, 4)]


def test_pruned_filters_leave_every_layer_up_to_the_next_convolution(tmp_path):
    assert built(cnn(), tmp_path / "out") == [(2, 16), (4 * 16, 3)]


@pytest.mark.parametrize("node", ["first", "second"])
def test_writable_weights_keep_their_shape(tmp_path, node):
    model = mlp(silent=np.s_[::2], unread=np.s_[::2])
    assert built(model, tmp_path / "out", writable=node) == [(8, 32), (32, 4)]


def test_verification_notices_a_live_channel_that_is_dropped(tmp_path, monkeypatch):
    drop = stages.without_dead_channels

    def drop_too_much(design):
        *others, last = design.layers
        blind = replace(last.op, weights=last.op.weights * (np.arange(CHANNELS) < 16)[:, None])
        return drop(replace(design, layers=(*others, replace(last, op=blind))))

    monkeypatch.setattr(stages, "without_dead_channels", drop_too_much)
    with pytest.raises(VerificationError, match="python, without dead channels"):
        build(mlp(), tmp_path / "out", verify="python", target_cycles=2000, quiet=True)
