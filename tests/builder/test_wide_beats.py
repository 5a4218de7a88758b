"""Beats above the 4,096 bits of a stream of Vitis HLS."""

import subprocess

import numpy as np
import pytest

import finnlike
from finnlike.backend.hls.cppsim import CppSimulator
from finnlike.backend.hls.project import write_hls
from finnlike.backend.rtl.project import write_rtl
from finnlike.backend.rtl.rtlsim import RtlSimulator
from finnlike.devices.catalogue import find_board
from finnlike.folding.sizing import fold_and_size
from tests.backend.hls.designs import amd_headers
from tests.backend.hls.lint import lint, read_project
from tests.core.graphs import model_of
from tests.transformation.streamline.compiling import Compiled, levels

BOARD = find_board("ZCU104")
VITIS_BITS = 4096
# A prime, so that the parts are unequal. Lane 178 straddles two of AMD's widest integers.
LANES, TYPE = 181, "INT23"


@pytest.fixture(scope="module")
def dataflow():
    """Two rows change places and meet the input again: wide ports, a fork, a ring and a join."""
    model = model_of(
        f"float[1,2,{LANES}] x", "r = Gather<axis = 1>(x, i)\n y = Sub(r, x)", i=np.int64([1, 0])
    )
    return Compiled(model, TYPE).design


@pytest.fixture(scope="module")
def design(dataflow):
    return fold_and_size(dataflow, BOARD, 2, 100.0)


X = np.int64(levels(-(2**22), 2**22 - 1, 9, 2, LANES))
INPUTS, WANTED = [X.reshape(9, -1)], [(X[:, ::-1] - X).reshape(9, -1)]


def widest(design):
    return max(port.bits for port in design.streams.values())


def test_beats_are_wide_only_if_the_rate_needs_it(dataflow, design):
    assert design.cycles == 2
    assert widest(design) > VITIS_BITS
    assert widest(fold_and_size(dataflow, BOARD, None, 100.0)) <= VITIS_BITS


def test_the_hls_splits_them(design, tmp_path):
    write_hls(design, tmp_path, test_inputs=INPUTS, test_outputs=WANTED)
    assert lint(read_project(tmp_path)) == []
    simulator = CppSimulator(tmp_path)
    np.testing.assert_array_equal(simulator.run(INPUTS), WANTED)
    np.testing.assert_array_equal(simulator.run_bounded(INPUTS), WANTED)

    # As Vitis compiles it, with integers that cannot be that wide.
    flags = ["-std=c++14", "-w", "-DFINNLIKE_AP_INT", f"-I{amd_headers()}", "-Iinclude"]
    sources = ["finn_design.cpp", "testbench.cpp"]
    subprocess.run(["g++", *flags, *sources, "-o", "bench"], cwd=tmp_path, check=True)
    subprocess.run(["./bench"], cwd=tmp_path, check=True)


def test_the_rtl_keeps_them_whole(design, tmp_path):
    write_rtl(design, tmp_path)
    np.testing.assert_array_equal(RtlSimulator(tmp_path).run(INPUTS, stall=0.3, seed=1), WANTED)


def test_the_shell_takes_no_split_port(tmp_path):
    model = model_of("float[1,521] x", "y = MatMul(x, w)", w=levels(-1, 1, 521, 1))
    options = {"input_datatype": "INT8", "backend": "hls", "verify": "none", "quiet": True}
    design = finnlike.build(model, tmp_path, board="ZCU104", target_cycles=1, **options)
    assert design.summary["cycles_per_frame"] == 1
    assert not (tmp_path / "vivado" / "bitfile.tcl").exists()
