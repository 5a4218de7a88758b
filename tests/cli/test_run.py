import json
import tracemalloc

import numpy as np
import onnx
import pytest

from finnlike import build, load
from finnlike.errors import InputError
from finnlike.runtime import engines
from tests import small_models
from tests.builder.oracle import answers


@pytest.mark.parametrize("engine", ["python", "cppsim", "rtlsim"])
def test_run_writes_the_models_answers_and_its_stats(cli, mlp_folder, mlp_frames, tmp_path, engine):
    np.save(tmp_path / "x.npy", mlp_frames[:1])
    files = (tmp_path / "x.npy", "-o", tmp_path / "y", "--stats", tmp_path / "s.json")
    assert cli("run", mlp_folder, *files, "--engine", engine)[0] == 0
    assert np.array_equal(np.load(tmp_path / "y"), answers(small_models.mlp(), mlp_frames[:1]))
    stats, summary = json.loads((tmp_path / "s.json").read_text()), load(mlp_folder).summary
    assert stats.pop("frames") == 1
    assert stats.pop("seconds") > 0
    timing = ("cycles_per_frame", "latency_cycles") if engine == "rtlsim" else ()
    assert stats == {key: summary[key] for key in timing}


@pytest.mark.parametrize("engine", ["python", "cppsim"])
def test_many_pieces_come_back_in_order(mlp_folder, mlp_frames, monkeypatch, engine):
    monkeypatch.setattr(engines, "_NUMPY_PIECE", 3)
    monkeypatch.setattr(engines, "_LEAST_FRAMES", 8)
    monkeypatch.setattr(engines, "_SIMULATOR_PIECE", 84)
    monkeypatch.setattr(engines, "_HOST_PIECE", 36)
    expected = answers(small_models.mlp(), mlp_frames)
    assert np.array_equal(load(mlp_folder).run(mlp_frames, engine), expected)
    mlp_frames[18, 5] = np.nan
    with pytest.raises(InputError, match=r"holds nan at \[18, 5\]"):
        load(mlp_folder).run(mlp_frames, engine)


def test_memory_grows_by_no_more_than_the_output(mlp_folder):
    accelerator, peaks = load(mlp_folder), []
    for count in (200_000, 2_000_000):
        frames = np.broadcast_to(np.float32(0.5), (count, 12))
        tracemalloc.start()
        output = accelerator.run(frames)
        peaks.append(tracemalloc.get_traced_memory()[1] - output.nbytes)
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2**25  # A third of the larger input.


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">i2"),
        lambda x: x.astype(np.int64),
        np.asfortranarray,
        lambda x: x[:, None, :, None],
    ],
)
@pytest.mark.parametrize("bare", [False, True])
def test_arrays_as_people_save_them(cli, mlp_folder, mlp_file, mlp_frames, tmp_path, form, bare):
    frames = np.rint(mlp_frames)
    np.save(tmp_path / "données 1.npy", form(frames))
    design = mlp_file if bare else mlp_folder
    assert cli("run", design, tmp_path / "données 1.npy", "-o", tmp_path / "y.npy")[0] == 0
    assert np.array_equal(np.load(tmp_path / "y.npy"), answers(small_models.mlp(), frames))


def test_one_frame_needs_no_batch_axis(mlp_folder, mlp_frames):
    assert np.array_equal(
        load(mlp_folder).run(mlp_frames[0]), answers(small_models.mlp(), mlp_frames[:1])
    )


def test_several_tensors_go_by_name(cli, tmp_path):
    model, rng = small_models.two_heads(), np.random.default_rng(0)
    build(model, tmp_path / "out", estimate_only=True, target_cycles=50, quiet=True)
    frames = {"state": rng.random((3, 4), "f"), "x": rng.random((3, 2, 4, 4), "f")}
    np.savez(tmp_path / "x.npz", **frames)
    assert cli("run", tmp_path / "out", tmp_path / "x.npz", "-o", tmp_path / "y.npz")[0] == 0
    np.testing.assert_equal(dict(np.load(tmp_path / "y.npz")), answers(model, frames))
    assert (
        "to a .npz" in cli("run", tmp_path / "out", tmp_path / "x.npz", "-o", tmp_path / "y.npy")[1]
    )
    for given, words in [
        (frames["x"], "give them by name"),
        ({"x": frames["x"]}, "no values were given for the input 'state'"),
        ({"x": frames["x"], "stat": frames["state"]}, "did you mean 'state'"),
        ({**frames, "state": frames["state"][:2]}, "equally many"),
        ({**frames, "x": frames["x"].transpose(0, 2, 3, 1)}, "another order"),
    ]:
        with pytest.raises(InputError, match=words):
            load(tmp_path / "out").run(given)


@pytest.mark.parametrize(
    ("datatype", "value"),
    [
        ("UINT8", 256),
        ("UINT8", -1),
        ("UINT8", 0.5),
        ("BIPOLAR", 0),
        ("FIXED<8,2>", 2**-7),
        ("INT4", np.nan),
    ],
)
def test_value_that_the_inputs_type_cannot_hold_is_refused_with_its_position(
    tmp_path, datatype, value
):
    options = {
        "input_datatype": datatype,
        "estimate_only": True,
        "target_cycles": 50,
        "quiet": True,
    }
    accelerator = build(small_models.mlp(), tmp_path / "out", **options)
    frames = np.ones((4, 12))
    assert np.array_equal(accelerator.run(frames), answers(small_models.mlp(), frames.astype("f")))
    frames[2, 7] = value
    with pytest.raises(
        InputError, match=rf"'x' takes {datatype} values, but holds {value}.* at \[2, 7\]"
    ):
        accelerator.run(frames)


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: np.save(path, np.array([Explosive()])), "of numbers"),
        (lambda path: path.write_text("1,2,3"), "numpy.save"),
        (lambda path: path.write_bytes(b""), "numpy.save"),
        (lambda path: np.save(path, np.zeros((0, 12))), "no frames"),
        (lambda path: np.save(path, np.zeros((2, 13))), "(frames, 12), not (2, 13)"),
        (lambda path: np.save(path, np.zeros((2, 12), complex)), "real numbers"),
        (lambda path: np.save(path, np.full((2, 12), 1e300)), "finite float32"),
    ],
)
def test_unusable_input_file_leaves_the_earlier_output(cli, mlp_folder, tmp_path, write, words):
    write(tmp_path / "x.npy")
    (tmp_path / "y.npy").write_text("earlier")
    status, printed = cli("run", mlp_folder, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert (status, words in printed) == (2, True), printed
    assert (tmp_path / "y.npy").read_text() == "earlier"


def test_symbolic_axes_are_fixed_by_input_shape(cli, tmp_path):
    model = small_models.residual()
    frames = np.random.default_rng(0).random((2, 2, 6, 6), "f")
    expected = answers(model, frames)
    for axis, name in ((0, "n"), (2, "h"), (3, "w")):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    onnx.save(model, tmp_path / "model.onnx")
    words = ("build", tmp_path / "model.onnx", "-o", tmp_path / "out", "--estimate-only")
    status, printed = cli(*words)
    assert (status, "--input-shape" in printed) == (2, True)
    assert cli(*words, "--input-shape", "x=1,2,6,6")[0] == 0
    assert np.array_equal(load(tmp_path / "out").run(frames), expected)


def test_a_built_design_takes_no_input_shape(cli, mlp_folder, tmp_path):
    status, text = cli("run", mlp_folder, "x.npy", "-o", tmp_path / "y", "--input-shape", "1,12")
    assert (status, "leave out --input-shape" in text) == (2, True)
