"""Every operator's header gives the reference's answers, in each kind of integer."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from finnlike import hls_templates
from finnlike.backend.hls.cppsim import CppSimulator
from finnlike.backend.hls.project import write_hls
from finnlike.core.datatype import DataType
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import ROUNDINGS, Requantize
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.interface import Interface
from tests.backend.hls.designs import INT4, amd_headers, assert_outputs, typed
from tests.custom_ops.hosted_ops import MAKERS as HOSTED_MAKERS
from tests.custom_ops.random_ops import MAKERS, random_frames, random_op, side_by_side

MODES = ("native", "checked", "ap_int")


def simulator_of(design, directory, mode):
    zeros = [np.zeros((1, design.streams[name].elements), int) for name in design.inputs]
    write_hls(design, directory, test_inputs=zeros)
    include_dir = amd_headers() if mode == "ap_int" else None
    return CppSimulator(directory, checked=mode == "checked", include_dir=include_dir)


def random_design(seed, instances, frames):
    rng = np.random.default_rng(seed)
    ops = [random_op(kind, rng) for kind in MAKERS for _ in range(instances)]
    return side_by_side(ops), [x for op in ops for x in random_frames(op, rng, frames)]


@pytest.mark.parametrize(("mode", "instances"), [("native", 1), ("checked", 2), ("ap_int", 2)])
def test_random_instances(tmp_path, mode, instances):
    design, inputs = random_design(MODES.index(mode), instances, frames=5)
    simulator = simulator_of(design, tmp_path, mode)
    assert_outputs(design, inputs, simulator.run(inputs))
    assert_outputs(design, inputs, simulator.run_bounded(inputs))


def test_no_two_headers_define_the_same_name():
    """Any operators can meet in one design."""
    folder = Path(hls_templates.__path__[0])
    backed = ("native_", "ap_", "lockstep")  # The others include these, as the mode asks.
    names = sorted(path.name for path in folder.glob("*/*.hpp") if not path.name.startswith(backed))
    text = "".join(f'#include "{name}"\n' for name in names)
    assert len(names) > 30
    places = [f"-I{each}" for each in folder.glob("*/")]
    command = ["g++", "-std=c++14", "-fsyntax-only", "-w", *places, "-xc++", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"threshold.hpp", "writable_threshold.hpp"} < set(names)


def test_the_testbench_passes_as_strict_cpp14_with_amds_integers_and_streams(tmp_path):
    design, inputs = random_design(3, instances=1, frames=2)
    write_hls(design, tmp_path, test_inputs=inputs)
    command = ["make", "csim", f"AP_INCLUDE={amd_headers()}", "CXXFLAGS=-O0 -pedantic-errors"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "PASS" in done.stdout
    assert "WARNING" not in done.stdout  # of a stream that is read empty, or left with beats


def test_clang_takes_every_operator_as_cpp14_in_the_form_that_is_synthesised(tmp_path):
    rng = np.random.default_rng(4)
    plain = side_by_side([random_op(kind, rng) for kind in MAKERS])
    hosted = side_by_side([make(rng) for make in HOSTED_MAKERS.values()])
    lines = tuple(plain.streams[name].beats for name in plain.outputs)
    flags = ["-std=c++14", "-pedantic-errors", "-fsyntax-only", "-DFINNLIKE_AP_INT"]
    for design, interface in ((plain, ("a", "tuser", lines)), (hosted, ("b", "tlast"))):
        folder = tmp_path / interface[0]
        zeros = [np.zeros((1, design.streams[name].elements), int) for name in design.inputs]
        write_hls(design, folder, interface=Interface(*interface), test_inputs=zeros)
        command = ["clang++", *flags, "-isystem", amd_headers(), f"{interface[0]}.cpp"]
        command += ["-DFINNLIKE_ENDLESS"] * (design is plain)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def corner_cases():
    """Operators, their inputs, and the answer where the reference refuses to give one."""
    int8, int31, int62 = (DataType[f"INT{bits}"] for bits in (8, 31, 62))
    table = np.arange(1, 6).reshape(1, 5, 1)
    indices = [-128, -6, -5, -1, 0, 4, 5, 127]
    yield (
        typed(Lookup(elements=8, input_type=int8, table=table)),
        [indices],
        [1, 1, 1, 5, 1, 5, 1, 1],
    )

    # Products near 2**60 cancel, and leave a result of four bits.
    large = (1 << 30) - 1
    cancelling = MatrixVector(
        weights=np.array([[[large], [large], [-large], [-large], [1]]]),
        vectors=1,
        input_type=int31,
        weight_type=int31,
        output_type=INT4,
    )
    yield cancelling, [[large] * 4 + [-7]], [-7]

    widest = Elementwise(
        elements=3,
        function="add",
        input_type=int62,
        other_type=DataType["UINT61"],
        output_type=int62,
        factors=np.ones((1, 2), int),
        factor_type=DataType["BINARY"],
        pe=3,
    )
    yield widest, [[int62.min(), -1, -5], [0, int62.max(), 3]], None

    for rounding in ROUNDINGS:
        quarters = Requantize(
            elements=16,
            input_type=INT4,
            factors=np.ones(1, int),
            offsets=np.zeros(1, int),
            factor_type=INT4,
            offset_type=INT4,
            low=-8,
            high=7,
            shift=2,
            rounding=rounding,
        )
        yield typed(quarters), [range(-8, 8)], None


@pytest.mark.parametrize("mode", MODES)
def test_corner_cases(tmp_path, mode):
    cases = list(corner_cases())
    simulator = simulator_of(side_by_side([op for op, _, _ in cases]), tmp_path, mode)
    outputs = simulator.run([np.array([x]) for _, inputs, _ in cases for x in inputs])
    for (op, inputs, answer), output in zip(cases, outputs, strict=True):
        expected = [answer] if answer else op.reference(*(np.array([x]) for x in inputs))[0]
        np.testing.assert_array_equal(output, expected, err_msg=op.op_type)


def test_the_largest_sums_fit_the_narrow_runs_of_a_simulation(tmp_path):
    """Each has about as many terms as fill 8 or 16 bits, or a few more."""
    shapes = [
        *(("INT2", "INT2", simd) for simd in (31, 32, 98)),
        *(("UINT2", "BIPOLAR", 22), ("BINARY", "BINARY", 128), ("INT3", "UINT3", 5)),
        *(("UINT8", "INT5", 9), ("INT7", "INT7", 8), ("UINT4", "UINT4", 146)),
    ]
    rng, ops, inputs, expected = np.random.default_rng(0), [], [], []

    def extremes(datatype, count):
        ends = np.array([datatype.min(), datatype.max()], int)
        return np.vstack([np.repeat(ends[:, None], count, 1), rng.choice(ends, (2, count))])

    for *names, simd in shapes:
        x_type, w_type = (DataType[name] for name in names)
        # Neighbouring frames share a lane, so each kind of frame comes on either side of each.
        x = extremes(x_type, 2 * simd)[[0, 0, 0, 1, 1, 0, 1, 1, 2, 3]]
        w, xnor = extremes(w_type, 2 * simd).T, int(names[1] == "BINARY")
        types = {"input_type": x_type, "weight_type": w_type, "xnor": xnor}
        ops.append(typed(MatrixVector(weights=w[None], vectors=1, pe=2, simd=simd, **types)))
        inputs.append(x)
        expected.append((x[:, :, None] == w).sum(axis=1) if xnor else x @ w)
    outputs = simulator_of(side_by_side(ops), tmp_path, "native").run(inputs)
    for shape, output, sums in zip(shapes, outputs, expected, strict=True):
        np.testing.assert_array_equal(output, sums, err_msg=str(shape))


def test_ports_of_each_short_width_carry_long_frames_unchanged(tmp_path):
    rng = np.random.default_rng(0)
    types = [DataType[f"{'U' * (bits % 3 == 1)}INT{bits}"] for bits in range(1, 10)]
    ops = [Fifo(datatype=datatype, elements=135, lanes=9, depth=2) for datatype in types]
    inputs = [rng.integers(each.min(), each.max() + 1, (131, 135)) for each in types]
    outputs = simulator_of(side_by_side(ops), tmp_path, "native").run(inputs)
    for datatype, output, values in zip(types, outputs, inputs, strict=True):
        np.testing.assert_array_equal(output, values, err_msg=datatype.name)
