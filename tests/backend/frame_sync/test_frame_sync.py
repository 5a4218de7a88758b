"""Both back ends bring frames of any length into step as docs/your-project.md says."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from finnlike.backend.hls.project import write_hls
from finnlike.backend.tools import run_tool
from finnlike.core.datatype import DataType
from finnlike.custom_ops.streams.shuffle import Shuffle
from finnlike.dataflow.interface import Interface
from tests.backend.hls.designs import chain
from tests.paths import ROOT

HERE = Path(__file__).parent
MOST_ERRORS = 65_535
MARKS = ("tlast", "tuser")


def bursts_of(lengths):
    """No byte is zero, so that what fills a frame up stands out."""
    values = np.random.default_rng(0).integers(1, 256, sum(lengths))
    return [burst.tolist() for burst in np.split(values, np.cumsum(lengths)[:-1])]


def ragged(beats):
    """Whole frames among short and long ones. The last is whole."""
    rng = np.random.default_rng(beats)
    lengths = np.where(rng.random(60) < 0.4, beats, rng.integers(1, 3 * beats + 1, 60))
    return bursts_of([*lengths, beats])


def sent(bursts, mark):
    """A line for each beat: its mark and its byte. Video is joined in the middle of a frame."""
    beats = [(0, 7)] * 5 * (mark == "tuser")
    for burst in bursts:
        marked = 0 if mark == "tuser" else len(burst) - 1
        beats += [(int(n == marked), byte) for n, byte in enumerate(burst)]
    return [f"{flag}{byte:02x}\n" for flag, byte in beats]


def promised(bursts, beats):
    """The bytes that go on, and then the count of errors."""
    frames = [byte for burst in bursts for byte in (burst + [0] * beats)[:beats]]
    return [*frames, min(sum(len(burst) != beats for burst in bursts), MOST_ERRORS)]


def in_rtl(folder, bursts, mark, beats, rounds, errors=0):
    lines = sent(bursts, mark)
    (folder / "beats.mem").write_text("".join(lines))
    settings = {"BEATS": beats, "MARKS_FIRST": int(mark == "tuser"), "SENT": len(lines)}
    settings |= {"ROUNDS": rounds, "EARLIER_ERRORS": errors}
    modules = (ROOT / f"rtl_templates/shared/fl_{name}.sv" for name in ("counter", "frame_sync"))
    options = (f"-Pbench.{name}={value}" for name, value in settings.items())
    run_tool(["iverilog", "-g2012", *options, *map(str, (*modules, HERE / "bench.sv"))], cwd=folder)
    printed = run_tool(["vvp", "-n", "a.out"], cwd=folder)
    return [[*map(int, line.split())] for line in printed.splitlines()]


@pytest.mark.parametrize("beats", [1, 2, 5])
@pytest.mark.parametrize("mark", MARKS)
def test_rtl_fills_cuts_and_counts_whatever_came_before_its_reset(tmp_path, mark, beats):
    bursts = ragged(beats)
    assert in_rtl(tmp_path, bursts, mark, beats, rounds=12) == [promised(bursts, beats)] * 12


@pytest.mark.parametrize("mark", MARKS)
def test_rtl_stops_counting_at_its_top(tmp_path, mark):
    (seen,) = in_rtl(tmp_path, ragged(2), mark, 2, rounds=1, errors=MOST_ERRORS - 3)
    assert seen[-1] == MOST_ERRORS


@pytest.mark.parametrize("mark", MARKS)
def test_cpp_fills_cuts_and_counts_up_to_its_top(tmp_path, mark):
    beats = 5
    wires = Shuffle(datatype=DataType["UINT8"], blocks=beats, lanes=1, picks=(0,))
    write_hls(chain([wires]), tmp_path, interface=Interface("synced", mark, (beats,)))
    run_tool(["g++", "-std=c++14", "-I.", str(HERE / "bench.cpp"), "synced.cpp"], cwd=tmp_path)
    for bursts in (ragged(beats), bursts_of([1] * (MOST_ERRORS + 3) + [beats])):
        command, lines = [tmp_path / "a.out", str(len(bursts))], "".join(sent(bursts, mark))
        printed = subprocess.check_output(command, input=lines, text=True)
        assert [*map(int, printed.split())] == promised(bursts, beats)
