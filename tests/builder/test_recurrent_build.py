"""A recurrent layer through a whole build: its timing, its size, and the graphs that it saves."""

import json

import numpy as np
import onnx
import pytest

from finnlike import build, load
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.partition import read_partition
from finnlike.devices.catalogue import find_board
from finnlike.folding.estimates import design_resources
from finnlike.folding.sizing import fold_and_size
from tests.transformation.streamline.compiling import Compiled, levels, onnxruntime_outputs
from tests.transformation.streamline.test_recurrent import INPUTS, recurrent

STEPS, PERIOD = 5, 60
MODEL = recurrent("RNN", "bH", STEPS)


def summary_of(folder):
    return json.loads((folder / "report/summary.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built") / "rnn"
    build(MODEL.model, folder, input_datatype="INT8", target_cycles=STEPS * PERIOD, quiet=True)
    return folder


def test_all_engines_agree_and_the_rtl_keeps_its_predicted_cycles(folder):
    summary = summary_of(folder)
    assert summary["cycles_per_frame"] <= STEPS * PERIOD
    assert [level["mismatches"] for level in summary["verification"].values()] == [0, 0, 0]


@pytest.mark.parametrize("engine", ["cppsim", "rtlsim"])
def test_the_code_gives_what_onnxruntime_gives(folder, engine):
    x = levels(-128, 127, 10, STEPS * INPUTS)
    ours, theirs = load(folder).run(x, engine), onnxruntime_outputs(MODEL, x)
    for name, wanted in zip("yh", theirs, strict=True):
        np.testing.assert_allclose(ours[name], wanted, rtol=0, atol=2.0**-16)


@pytest.mark.parametrize("stage", ["streamlined", "design"])
def test_a_saved_graph_is_valid_onnx_and_builds_into_the_same_design(folder, tmp_path, stage):
    (path,) = folder.glob(f"*/{stage}.onnx")
    onnx.checker.check_model(onnx.load(path))
    build(path, tmp_path / "again", target_cycles=STEPS * PERIOD, verify="python", quiet=True)
    assert summary_of(tmp_path / "again")["layers"] == summary_of(folder)["layers"]


def test_a_saved_design_keeps_its_body(folder):
    (path,) = folder.glob("*/design.onnx")
    design = read_partition(ModelWrapper(str(path))).design
    (op,) = (layer.op for layer in design.layers if layer.op.op_type == "Recurrence")
    assert (op.steps, op.cycles) == (STEPS, summary_of(folder)["cycles_per_frame"])
    assert "Spline" in [layer.op.op_type for layer in op.body.layers]


def test_area_does_not_grow_with_the_steps():
    board, cells = find_board("Pynq-Z1"), []
    for steps in (8, 256):
        design = Compiled(recurrent("RNN", steps=steps, outputs="h"), "INT8").design
        sized = fold_and_size(design, board, steps * PERIOD, 100.0)
        cells.append(np.array(design_resources(sized, board).counts))
    assert (cells[1] <= 1.05 * cells[0]).all()
