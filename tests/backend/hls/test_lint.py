"""The generated text obeys the rules for Vitis, and the lint notices when it does not."""

import re

import numpy as np
import pytest

from finnlike.backend.hls.project import write_hls
from tests.backend.hls.lint import lint, read_project
from tests.custom_ops.random_ops import MAKERS, random_op, side_by_side

TOP, LAYERS, SCRIPT = "finn_design.cpp", "layers.hpp", "run_hls.tcl"
KERNEL, WEIGHTS = "include/matrix_vector.hpp", "constants/MatrixVector_0.WEIGHTS.inc"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("hls")
    write_hls(side_by_side([random_op(kind, rng) for kind in MAKERS for _ in range(4)]), directory)
    return read_project(directory)


def test_every_operator_obeys_the_rules(project):
    assert lint(project) == []


@pytest.mark.parametrize(
    ("rule", "file", "pattern", "replacement"),
    [
        ("canonical-body", TOP, r"  s_axis_0_process", r"  if (true) s_axis_0_process"),
        ("canonical-body", TOP, r"  Stream<", r"  static Stream<"),
        ("one-writer-one-reader", TOP, r"(  MatrixVector_0_process.*\n)", r"\1\1"),
        ("streams-only", TOP, r"MatrixVector_0_process\(", r"\g<0>weights, "),
        ("depth", TOP, r"depth=\d+", "depth=1"),
        ("depth", TOP, r"#pragma HLS stream.*", ""),
        ("beat-width", TOP, r">, \d+>", ">, 4097>"),
        ("axis", TOP, r"#pragma HLS interface axis.*", ""),
        ("free-running", TOP, "ap_ctrl_none", "ap_ctrl_hs"),
        ("dataflow", TOP, "#pragma HLS dataflow", ""),
        ("tlast", "include/ports.hpp", "stream<Marked>", "stream<Word<bytes>>"),
        ("wide-integers", "include/ap_integers.hpp", "#define AP_INT_MAX_W.*", ""),
        ("static-const", LAYERS, "static const std", "const std"),
        ("partition", LAYERS, "dim=3", "dim=2"),
        ("rom-storage", LAYERS, r"impl=\w+", "impl=uram"),
        ("whole-initializer", WEIGHTS, r"0x\w+,", ""),
        ("literal-width", WEIGHTS, r"0x\w+,", "0x10000000000000000,"),
        ("banned", KERNEL, "Counter<PARTS> part", "auto& part = *new Counter<PARTS>"),
        ("banned", KERNEL, "#pragma once", "#define __SYNTHESIS__"),
        ("blocking", KERNEL, r"if \(pass.is_first\(\)\)", "if (!in.empty())"),
        ("division", KERNEL, r"kept\[part.value\(\)\]", "kept[turn % PARTS]"),
        ("false-dependence", "include/window.hpp", "dependent=true", "dependent=false"),
        ("one-loop", KERNEL, "#pragma HLS unroll", "#pragma HLS pipeline II=1 style=flp"),
        ("constant-bound", KERNEL, "pe < P::PE", "pe < lanes"),
        ("endless", KERNEL, r"goes_on<P>\((.*?)\)", r"\1"),
        ("endless", TOP, "#define FINNLIKE_ENDLESS", ""),
        ("dataflow", TOP, " disable_start_propagation", ""),
        ("storage", TOP, "type=fifo impl=srl", "type=fifo impl=auto_srl"),
        ("blocking", "include/reorder.hpp", r"out.write_nb\(", "out.write("),
        ("pipeline-or-unroll", KERNEL, "style=flp", "style=flp rewind"),
        ("pipeline-or-unroll", KERNEL, "#pragma HLS unroll", ""),
        ("one-access", KERNEL, r"out.write\(y\);", r"\g<0> \g<0>"),
        ("one-access", KERNEL, r"y.lane\[pe\] =", r"out.write(y); \g<0>"),
        ("inline", "include/sums.hpp", "#pragma HLS inline", ""),
        ("inline", "include/reorder_walk.hpp", r"(bool pads.*\n)#pragma HLS inline", r"\1"),
        ("script-order", SCRIPT, r"(?s)(csynth_design\n)(.*cosim_design\n)", r"\2\1"),
        ("script-flags", SCRIPT, " -DFINNLIKE_AP_INT", ""),
    ],
)
def test_the_lint_notices(project, rule, file, pattern, replacement):
    broken = {**project, file: re.sub(pattern, replacement, project[file], count=1)}
    assert {name for name, _ in lint(broken)} >= {rule}
