"""Builds put repeated blocks on one copy of their hardware, where that is cheaper."""

import json

import numpy as np
import pytest

from finnlike import build
from finnlike.cli.main import main
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.onnx_exec import execute_onnx
from finnlike.errors import InputError
from tests.builder.encoders import small_encoder
from tests.builder.oracle import answers
from tests.core.graphs import noise
from tests.small_models import Net, mlp

QUICK = {"estimate_only": True, "verify": "python", "quiet": True}
DENSE = mlp((16,) * 7 + (4,))


def blocks(built):
    return [layer["blocks"] for layer in built.summary["layers"] if "blocks" in layer]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_six_encoder_blocks_take_at_most_a_third_of_the_logic(tmp_path):
    model, options = small_encoder(tmp_path, 4, 4), {"board": "ZCU104", "target_cycles": 20_000}
    shared = build(model, tmp_path / "shared", **options, **QUICK)
    apart = build(model, tmp_path / "apart", separate_blocks=True, estimate_only=True, **options)
    assert (blocks(shared), blocks(apart)) == ([6], [])
    assert shared.summary["cycles_per_frame"] <= 20_000
    for cell in ("LUT", "FF"):
        assert 3 * shared.summary["resources"][cell] <= apart.summary["resources"][cell]
    frames = noise(20, 4, 4)
    assert np.array_equal(shared.run(frames), apart.run(frames))


def test_residual_blocks_inside_a_long_skip_are_shared_and_reported(tmp_path, capsys):
    net = Net()
    first = x = net.conv(net.quant(net.input((1, 2, 4, 4))), 4)
    for _ in range(4):
        x = net.add(x, net.conv(net.conv(x, 4), 4))
    path = tmp_path / "model.onnx"
    path.write_bytes(net.model(net.add(x, first)).SerializeToString())
    options = ["--target-cycles", "20000", "--estimate-only", "--verify", "python"]
    assert main(["build", str(path), "-o", str(tmp_path / "out"), *options]) == 0
    assert "4 blocks take turns on RepeatedBlocks_0" in capsys.readouterr().out
    assert "4 blocks on one copy" in (tmp_path / "out/report/index.html").read_text()
    summary = json.loads((tmp_path / "out/report/summary.json").read_text())
    convolutions = [node["layers"] for node in summary["source_nodes"] if node["op"] == "Conv"]
    assert convolutions[1:] == [["RepeatedBlocks_0"]] * 8
    assert summary["limit"] == {"layer": "RepeatedBlocks_0", "reason": "target"}


def test_a_high_rate_keeps_the_blocks_apart(tmp_path):
    assert blocks(build(DENSE, tmp_path, target_cycles=8, **QUICK)) == []


@pytest.mark.parametrize(
    "target", [{"target_latency_cycles": 1000}, {"target_cycles": 1000, "backend": "hls"}]
)
def test_other_targets_are_met_on_one_copy(tmp_path, target):
    built = build(DENSE, tmp_path, **target, **QUICK)
    assert blocks(built) == [6]
    assert built.summary["cycles_per_frame" if "backend" in target else "latency_cycles"] <= 1000


def test_a_saved_design_runs_and_builds_again(tmp_path):
    built, frames = build(DENSE, tmp_path / "first", target_cycles=2000, **QUICK), noise(4, 16)
    saved = ModelWrapper(str(next((tmp_path / "first").rglob("design.onnx"))))
    (got,) = execute_onnx(saved, {"x": frames}).values()
    assert np.array_equal(got, answers(DENSE, frames))
    again = build(saved, tmp_path / "again", target_cycles=2000, **QUICK)
    assert blocks(again) == blocks(built) == [6]
    assert again.summary["resources"] == built.summary["resources"]


def test_a_writable_head_is_retrained_behind_shared_blocks(tmp_path):
    def model(head_seed, seed=0):
        net = Net(seed)
        x = net.quant(net.input((1, 16)))
        for _ in range(6):
            x = net.quant(net.dense(x, 16, 16))
        net.rng = np.random.default_rng(head_seed)
        return net.model(net.dense(x, 16, 4, name="head"))

    options = {"verify": "python", "quiet": True}
    first = tmp_path / "first"
    build(model(1), first, target_cycles=2000, writable="head", **options)
    second = build(model(2), tmp_path / "second", same_hardware_as=first, **options)
    assert blocks(second) == [6]
    assert np.array_equal(second.run(noise(4, 16)), answers(model(2), noise(4, 16)))
    with pytest.raises(InputError, match="must be `writable`"):
        build(model(2, seed=1), tmp_path / "third", same_hardware_as=first, **options)


def test_without_a_target_blocks_are_shared_if_they_do_not_fit_apart(tmp_path):
    device = tmp_path / "small.toml"
    device.write_text(
        'name = "small"\nfamily = "xc7"\n[resources]\nLUT = 1200\nFF = 2400\nBRAM_18K = 4\n'
    )
    model = mlp((8,) * 17 + (4,))
    with pytest.raises(InputError, match="even at its slowest"):
        build(model, tmp_path / "apart", board=device, separate_blocks=True, **QUICK)
    built = build(model, tmp_path / "shared", board=device, **QUICK)
    assert blocks(built) == [16]
    assert built.summary["fits"]
