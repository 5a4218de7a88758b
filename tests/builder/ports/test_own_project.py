"""Designs in a project of the user's own: their names, lanes and frame marks."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from finnlike import build
from finnlike.backend.rtl import _verilator
from finnlike.backend.rtl.manifest import read_sources
from finnlike.errors import InputError, ToolError
from tests import small_models
from tests.builder.oracle import answers

QUICK = {"verify": "none", "quiet": True}
MAIN = """#include "Vtop.h"
double sc_time_stamp() { return 0; }
int main() { Vtop top; for (int n = 0; n < 20000; n++) top.clk = n % 2, top.eval(); }
"""


def dense():
    net = small_models.Net()
    return net.model(net.dense(net.quant(net.input([1, 12]), 1, 8), 12, 4))


def filters():
    net = small_models.Net()
    return net.model(net.conv(net.quant(net.input([1, 2, 3, 4]), 1, 8), 3))


def beats_of(rows, marked):
    """Each row of bytes with its mark, as a line for $readmemh."""
    return [f"{int(n == marked):x}{row[::-1].tobytes().hex()}" for n, row in enumerate(rows)]


def values_of(lines, port):
    """The elements of printed beats, in the model's units."""
    bits, signed = int(port["datatype"].lstrip("UINT")), port["datatype"].startswith("INT")
    words = [int(line[3], 16) for line in lines]
    codes = np.array([w >> n * bits & 2**bits - 1 for w in words for n in range(port["lanes"])])
    codes = codes - signed * (codes >> bits - 1 << bits)
    return codes.reshape(-1, *port["shape"]) * port["scale"] + port["bias"]


def test_two_named_designs_run_side_by_side_and_recover_from_lost_and_extra_beats(tmp_path):
    lanes = {"input_lanes": 3, "output_lanes": 2, "target_cycles": 8}
    a = build(dense(), tmp_path / "a", name="packets", frame_sync="tlast", **lanes, **QUICK)
    b = build(
        filters(), tmp_path / "b", name="video", frame_sync="tuser", target_cycles=60, **QUICK
    )
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-128, 128, shape, np.int8) for shape in ((7, 4, 3), (6, 12, 2)))

    # A beat lost within a frame; two beats too many; a last beat lost, which costs the next frame.
    packets = [beats_of(frame, 3) for frame in x]
    del packets[1][1], packets[4][3]
    packets[3][3:] = beats_of([x[3, 3], x[0, 0], x[0, 1]], 2)
    x[1], x[4, 3] = [*x[1, [0, 2, 3]], [0, 0, 0]], x[5, 0]
    x = np.delete(x, 5, axis=0)
    # Joined in mid-frame; a beat lost within a frame; a first beat lost, which costs that frame.
    video = [beats_of(frame, 0) for frame in y]
    del video[0][:5], video[2][4], video[4][0]
    y[2] = [*np.delete(y[2], 4, axis=0), [0, 0]]
    y = y[[1, 2, 3, 5]]

    macros, sources = "", {}
    for letter, built, frames in (("A", a, packets), ("B", b, video)):
        rtl, lines = built.output_dir / "rtl", [line for frame in frames for line in frame]
        (tmp_path / f"{built.summary['name']}.mem").write_text("\n".join(lines) + "\n")
        out = next(s for s in built.summary["streams"] if s["reader"] is None)
        macros += (
            f"`define {letter}_BEATS {len(lines)}\n`define {letter}_BITS {-out['bits'] // 8 * -8}\n"
        )
        assert sources.keys().isdisjoint(read_sources(rtl))
        sources |= read_sources(rtl)
        shutil.copytree(rtl / "memories", tmp_path / "memories", dirs_exist_ok=True)
    sources["top.sv"] = macros.encode() + Path(__file__).with_name("side_by_side.sv").read_bytes()
    program = _verilator.build(sources, _verilator.Program("side_by_side", {"main.cpp": MAIN}, {}))
    text = subprocess.check_output([program], cwd=tmp_path, text=True)
    seen = [line.split() for line in text.splitlines()]
    of_a, of_b = ([line for line in seen if line[0] == name] for name in ("packets", "video"))

    right = answers(dense(), x.reshape(-1, 12).astype(np.float32))
    np.testing.assert_array_equal(values_of(of_a, a.summary["outputs"][0]), right)
    assert ([line[2] for line in of_a], of_a[-1][4]) == (["0", "1"] * 6, "3")
    right = answers(filters(), y.reshape(-1, 3, 4, 2).transpose(0, 3, 1, 2).astype(np.float32))
    ours = values_of(of_b, b.summary["outputs"][0])
    np.testing.assert_array_equal(ours.transpose(0, 3, 1, 2), right)
    marks = [[str(int(n == 0)), str(int(n % 4 == 3))] for n in range(12)]
    assert ([line[1:3] for line in of_b], of_b[-1][4]) == (marks * 4, "2")


@pytest.mark.parametrize(
    "options",
    [
        {"input_lanes": 8, "output_lanes": 1, "frame_sync": "tlast", "target_cycles": 40},
        {"input_lanes": {"x": 1}, "output_lanes": 6, "frame_sync": "tuser", "name": "Edges_2"},
    ],
)
def test_fixed_lanes_and_marks_keep_the_answers_and_the_predicted_cycles(tmp_path, options):
    built = build(filters(), tmp_path, **options, verify="python,rtlsim", quiet=True)
    summary, x = built.summary, np.random.default_rng(0).integers(-128, 128, (3, 2, 3, 4))
    np.testing.assert_array_equal(built.run(x, "rtlsim"), answers(filters(), x.astype(np.float32)))
    lanes = summary["inputs"][0]["lanes"], summary["outputs"][0]["lanes"]
    assert lanes == ((8, 1) if "target_cycles" in options else (1, 6))
    assert summary["verification"]["rtlsim"]["mismatches"] == 0
    lint = ["verilator", "--lint-only", "-Wall", "-f", "files.f", "--top-module", summary["name"]]
    subprocess.run(lint, cwd=tmp_path / "rtl", check=True)
    if "target_cycles" not in options:
        assert (summary["cycles_per_frame"], summary["limit"]["reason"]) == (24, "lanes")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--input-lanes 2 --target-cycles 4", "takes 6 cycles a frame.*--input-lanes 3 or more"),
        ("--output-lanes 3", "4 elements a frame.*--output-lanes one of 1, 2, 4"),
        ("--input-lanes 0", "one of 1, 2, 3, 4, 6, 12"),
        ("--input-lanes y=2", "no input 'y'.*'x'"),
        ("--input-lanes wide", "not a number of lanes"),
        ("--frame-sync TLAST", "cannot be marked by 'TLAST'.*'tlast'"),
        ("--name my-net", "cannot name a design"),
        ("--name 2x", "cannot name a design"),
        *((f"--name {word}", "has a meaning") for word in ("design", "class", "and", "fl_fifo")),
    ],
)
def test_a_bad_setting_is_refused_with_one_that_works(cli, mlp_file, tmp_path, words, message):
    status, text = cli("build", mlp_file, "-o", tmp_path / "out", "-q", *words.split())
    assert status == 2
    assert re.search(message, text)


def test_a_retrained_model_keeps_name_lanes_and_marks(tmp_path):
    options = {"name": "kept", "input_lanes": 4, "frame_sync": "tlast", "writable": "all"}
    build(small_models.mlp(), tmp_path / "a", **options, **QUICK)
    again = build(
        small_models.mlp(seed=1), tmp_path / "b", same_hardware_as=tmp_path / "a", **QUICK
    )
    assert read_sources(tmp_path / "b/rtl") == read_sources(tmp_path / "a/rtl")
    assert (again.summary["name"], again.summary["inputs"][0]["lanes"]) == ("kept", 4)
    assert "s_axis_0_tlast" in (tmp_path / "b/vivado/kept_wrapper.v").read_text()


def test_the_shells_refuse_marked_frames(tmp_path):
    with pytest.raises(ToolError, match="bitfile was not made: the shell marks no frames"):
        build(dense(), tmp_path, frame_sync="tlast", generate="bitfile", **QUICK)
    with pytest.raises(InputError, match="serial shell marks no frames"):
        build(dense(), tmp_path, frame_sync="tlast", board="ECP5-25F", **QUICK).synthesize()


def test_a_build_from_the_folded_graph_keeps_the_lanes(tmp_path):
    options = {"target_cycles": 48, "estimate_only": True, "quiet": True}
    build(dense(), tmp_path / "a", input_lanes=12, output_lanes=4, **options)
    summary = build(
        tmp_path / "a/intermediate_models/design.onnx", tmp_path / "b", **options
    ).summary
    assert (summary["inputs"][0]["lanes"], summary["outputs"][0]["lanes"]) == (12, 4)
