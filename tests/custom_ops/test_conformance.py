"""Every hardware operator gives the same values in NumPy, C++ and RTL, and keeps its schedule."""

import subprocess

import numpy as np
import pytest

from finnlike.backend.hls.cppsim import CppSimulator
from finnlike.backend.hls.project import write_hls
from finnlike.backend.rtl.project import write_rtl
from finnlike.backend.rtl.rtlsim import RtlSimulator
from finnlike.backend.tools import find_tool
from finnlike.dataflow.design import Design
from tests.backend.rtl.elaboration import slang_errors
from tests.custom_ops.block_ops import repeated_blocks
from tests.custom_ops.composite_ops import running_mean
from tests.custom_ops.corner_ops import corner_ops
from tests.custom_ops.random_cuts import with_random_cuts
from tests.custom_ops.random_ops import MAKERS, random_frames, random_op, side_by_side
from tests.custom_ops.schedule_model import harness_stalls, simulate

INSTANCES = 6
FRAMES = 4
STALLS = (0.0, 0.3, 0.7)
SEED = 0
KINDS = [*MAKERS, "corners", "repeated_blocks"]


class Batch:
    """All instances side by side, so that each back end compiles once."""

    def __init__(self, folder, seed, instances):
        rng = np.random.default_rng(seed)
        # A recurrence has a dozen layers in it.
        counts = dict.fromkeys(MAKERS, instances) | {"recurrence": instances // 3}
        ops = {kind: [random_op(kind, rng) for _ in range(n)] for kind, n in counts.items()}
        ops["corners"] = corner_ops(rng)
        ops = {kind: [with_random_cuts(op, rng) for op in each] for kind, each in ops.items()}
        bones = [("convolution", "side"), ("depthwise", "skip"), ("ratio",)]
        ops["repeated_blocks"] = [repeated_blocks(rng, each) for each in bones]
        ops["recurrence"].append(running_mean())
        self.design = side_by_side([op for each in ops.values() for op in each])
        layers = iter(self.design.layers)
        self.layers = {kind: [next(layers) for _ in each] for kind, each in ops.items()}
        self.inputs = [
            frames
            for layer in self.design.layers
            for frames in random_frames(layer.op, rng, FRAMES)
        ]
        self.expected = self.design.reference(
            dict(zip(self.design.inputs, self.inputs, strict=True))
        )
        self.folder = folder
        write_rtl(self.design, folder / "rtl")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("conformance"), SEED, INSTANCES)


@pytest.fixture(scope="module")
def traces(batch):
    simulator = RtlSimulator(batch.folder / "rtl")
    return {stall: simulator.trace(batch.inputs, stall=stall, seed=SEED) for stall in STALLS}


@pytest.fixture(scope="module")
def cpp_outputs(batch):
    write_hls(batch.design, batch.folder / "hls")
    outputs = CppSimulator(batch.folder / "hls").run(batch.inputs)
    return dict(zip(batch.design.outputs, outputs, strict=True))


def describe(layer):
    kernel = layer.op.kernel()
    return f"{layer.name}: {dict(kernel.parameters)} {dict(kernel.types)}"


@pytest.mark.parametrize("kind", KINDS)
def test_cpp_gives_the_reference_values(batch, cpp_outputs, kind):
    for layer in batch.layers[kind]:
        for name in layer.outputs:
            np.testing.assert_array_equal(cpp_outputs[name], batch.expected[name], describe(layer))


@pytest.mark.parametrize("kind", KINDS)
def test_rtl_gives_the_reference_values(batch, traces, kind):
    for layer in batch.layers[kind]:
        for trace in traces.values():
            for name in layer.outputs:
                values = trace[name].values
                np.testing.assert_array_equal(values, batch.expected[name], describe(layer))


@pytest.mark.parametrize("kind", KINDS)
def test_rtl_handshakes_come_in_the_cycles_that_the_schedule_says(batch, traces, kind):
    for stall, trace in traces.items():
        stalls = harness_stalls(batch.design, stall, SEED)
        for layer in batch.layers[kind]:
            alone = Design((layer,), layer.inputs, layer.outputs)
            for name, cycles in simulate(alone, FRAMES, stalls).items():
                assert trace[name].cycles.tolist() == cycles, f"{name} of {describe(layer)}"


@pytest.mark.parametrize("kind", KINDS)
def test_fewer_stalls_never_make_a_handshake_later(batch, traces, kind):
    # With one seed, the stalls of a lower probability are among those of a higher one.
    for layer in batch.layers[kind]:
        for name in (*layer.inputs, *layer.outputs):
            cycles = [traces[stall][name].cycles for stall in STALLS]
            assert (np.diff(cycles, axis=0) >= 0).all(), f"{name} of {describe(layer)}"


@pytest.mark.parametrize("kind", KINDS)
def test_cycles_are_set_by_the_steps_or_by_the_input_beats(batch, kind):
    for layer in batch.layers[kind]:
        beats = [port.beats for port in layer.op.inputs]
        assert layer.op.cycles == max(layer.op.schedule().steps, *beats), describe(layer)


def test_rtl_is_clean_under_all_warnings(batch):
    lint = subprocess.run(
        [
            find_tool("verilator"),
            "--lint-only",
            "-Wall",
            "-f",
            "files.f",
            "--top-module",
            "finn_design",
        ],
        cwd=batch.folder / "rtl",
        capture_output=True,
        text=True,
    )
    assert lint.returncode == 0, lint.stderr


def test_slang_elaborates_the_rtl(batch):
    assert slang_errors(batch.folder / "rtl") == ""
