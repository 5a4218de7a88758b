"""Comparisons that stand in for the host's nodes, against those nodes."""

import numpy as np
import pytest

from finnlike.core.execution.executor import Executor
from finnlike.core.kernels.rounding import ROUNDING_MODES
from finnlike.runtime._input_steps import input_steps
from tests.core.graphs import model_of, noise
from tests.transformation.streamline.compiling import Compiled, quant

CONSTANTS = {
    "w": np.float32([[1, -2], [3, 1], [0, 2], [-1, 1]]),
    "row": np.float32([0.5, -1.25, 3, 0.1]),
    "deep": np.full((1, 1, 1, 1), 0.7, np.float32),
    "rows": [1, 3, 4],
    **{"third": 1 / 3, "minus": -1.7, "huge": 1e30, "one": 1.0},
}
NARROW = quant("v", "q", 0.3, 2)
STAIRCASES = [
    *(f"v = Sub(x, third) {quant('v', 'q', 0.3, 3, mode=mode)}" for mode in ROUNDING_MODES),
    f"u = Mul(x, minus) v = Add(u, third) {NARROW}",
    f"u = Mul(x, huge) v = Div(u, third) {NARROW}",
    f"v = Div(x, minus) {quant('v', 'q', 0.3, 2, zero=1, signed=0)}",
    "v = Sub(x, third) q = q.BipolarQuant(v, one)",
    f"u = Reshape(x, turned) t = Transpose<perm=[0,2,1]>(u) v = Mul(t, third) {NARROW}",
    f"u = Mul(x, deep) t = Transpose<perm=[0,1,3,2]>(u) v = Reshape(t, rows) {NARROW}",
]
OTHERS = [
    f"v = Mul(x, row) {NARROW}",
    f"v = Abs(x) {NARROW}",
    f"v = Mul(x, x) {NARROW}",
    f"v = Div(one, x) {NARROW}",
    quant("x", "q", 0.3, 4),
]


def host_of(front):
    body = f"{front} y = MatMul(q, w)"
    return Compiled(model_of("float[1,3,4] x", body, turned=[1, 4, 3], **CONSTANTS)).host


def steps_of(host):
    return input_steps(host.partition, Executor(host.partition.frame), host.design.inputs[0])


def assert_like_the_nodes(host, *special):
    any_bits = np.random.default_rng(0).integers(1 << 32, size=600, dtype="u4").view("f4")
    ends = np.finfo(np.float32).max * np.float32([-1, -0.0, 0, 1])
    values = np.concatenate([ends, *special, any_bits[np.isfinite(any_bits)], noise(600)])
    feed = {"x": np.resize(values, (120, 1, 3, 4))}
    by_nodes = Executor(host.partition.frame).run_nodes(host.partition.before, feed)
    (stream,) = host.to_streams(feed)
    assert np.array_equal(stream, by_nodes[host.design.inputs[0]][:, 0])
    assert len(np.unique(stream)) > 1


@pytest.mark.parametrize("front", STAIRCASES)
def test_steps_give_what_the_nodes_give_on_either_side_of_each(front):
    host = host_of(front)
    thresholds = steps_of(host).thresholds
    beside = (np.nextafter(thresholds, np.float32(end)) for end in (-np.inf, np.inf))
    assert_like_the_nodes(host, thresholds, *beside)


@pytest.mark.parametrize("front", OTHERS)
def test_other_work_is_left_to_the_nodes(front):
    host = host_of(front)
    assert steps_of(host) is None
    assert_like_the_nodes(host)
