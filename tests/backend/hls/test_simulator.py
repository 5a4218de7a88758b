"""`CppSimulator` runs a folder as it finds it, and turns every failure into an error."""

import os
import re
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest

from finnlike.backend.hls import _values
from finnlike.backend.hls.cppsim import CppSimulator
from finnlike.backend.hls.project import write_hls
from finnlike.errors import InputError, ToolError, VerificationError
from tests.backend.hls.designs import assert_outputs, frames_for, reference, small_mlp

DESIGN = small_mlp()
INPUTS = frames_for(DESIGN, 10)
KERNEL = "include/threshold.hpp"


@pytest.fixture
def folder(tmp_path):
    directory = tmp_path / "mein größtes Netz"
    write_hls(DESIGN, directory)
    return directory


def edit(path, pattern, replacement):
    text, edits = re.subn(pattern, replacement, path.read_text(), count=1)
    assert edits
    path.write_text(text)


@pytest.mark.parametrize("frames", [0, 1, 63, 65, 5000])
def test_any_number_of_frames(folder, frames):
    simulator, inputs, reports = CppSimulator(folder), frames_for(DESIGN, frames), []
    for outputs in (simulator.run(inputs, progress=reports.append), simulator.run_bounded(inputs)):
        assert outputs[0].shape == (frames, 4)
        if frames:
            assert_outputs(DESIGN, inputs, outputs)
    assert sum(reports) == frames


def test_streams_shows_where_an_edited_weight_takes_effect(folder):
    inputs = frames_for(DESIGN, 200)
    expected = reference(DESIGN, inputs)

    def differing():
        seen = CppSimulator(folder).streams(inputs)
        return [name for name in DESIGN.streams if not np.array_equal(seen[name], expected[name])]

    assert differing() == []
    weights = folder / "constants" / "MatrixVector_1.WEIGHTS.inc"
    edit(weights, r"0x\w+", lambda literal: hex(int(literal[0], 16) ^ 4))
    assert differing() == ["s2", "s3", "s4"]


def test_a_moved_folder_is_not_compiled_again(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("FINNLIKE_CACHE", str(tmp_path / "ein Puffer für alles"))
    CppSimulator(folder)
    moved = CppSimulator(shutil.move(folder, tmp_path / "moved"))
    assert_outputs(DESIGN, INPUTS, moved.run(INPUTS))
    assert len(list(tmp_path.glob("ein Puffer für alles/cppsim/*"))) == 1


def test_inputs_are_validated(folder):
    simulator, frames = CppSimulator(folder), frames_for(DESIGN, 100)[0].astype(float)
    assert_outputs(DESIGN, [frames.astype(int)], simulator.run([frames]))
    for value, dtype in ((8, int), (0.5, float)):
        frames[70, 2] = value
        with pytest.raises(InputError, match=f"frame 70, element 2: INT4 cannot hold {value}"):
            simulator.run([frames.astype(dtype)])
    with pytest.raises(InputError, match=r"shapes \[\(100, 6\)\], not \[\(100, 5\)\]"):
        simulator.run([frames[:, :5]])


def test_an_unusable_folder_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="not a usable HLS folder"):
        CppSimulator(tmp_path)
    with pytest.raises(InputError, match=r"does not hold ap_int\.h"):
        CppSimulator(folder, include_dir=tmp_path)
    edit(folder / "layers.hpp", "#pragma once", "#include <no_such_header>")
    with pytest.raises(ToolError, match="no_such_header"):
        CppSimulator(folder)
    edit(folder / "manifest.json", '"format": 1', '"format": 2')
    with pytest.raises(InputError, match="format 2 needs a newer finnlike"):
        CppSimulator(folder)


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "message"),
    [
        ("layers.hpp", "BASE = -3", "BASE = 7", r"\d+ does not fit INT4\nAborted in Threshold_2"),
        (KERNEL, r"x.lane\[pe\]", "x.lane[pe + 3]", "(?s)out of bounds.*in Threshold_2"),
        (KERNEL, r"out.write\(y\);", "raise(SIGSEGV);", "Segmentation fault in Threshold_2"),
        (KERNEL, r"out.write\(y\);", r"\g<0> \g<0>", "holds 2 beats after a frame"),
        (KERNEL, r"out.write\(y\);", "", "starved: s3, read by m_axis_0"),
        ("include/ports.hpp", r"column.is_last\(\)", "true", "TLAST"),
    ],
)
def test_a_failure_becomes_an_error_that_names_it(folder, file, pattern, replacement, message):
    edit(folder / file, pattern, replacement)
    with pytest.raises(VerificationError, match=message):
        CppSimulator(folder, checked=True).run(INPUTS)


def test_ctrl_c_ends_a_simulation_that_would_never_end(folder, monkeypatch):
    edit(folder / KERNEL, r"out.write\(y\);", "for (;;) pause();")
    simulator, started, start = CppSimulator(folder), [], subprocess.Popen

    def start_and_note(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", start_and_note)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            simulator.run(INPUTS)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert [process.returncode for process in started] == [-signal.SIGKILL]


def test_a_large_rom_may_be_spelt_as_a_compiler_would_take_it(tmp_path, monkeypatch):
    monkeypatch.setattr(_values, "_MOST_COMPILED", 0)
    write_hls(DESIGN, tmp_path)
    simulator, rom = CppSimulator(tmp_path), tmp_path / "constants/MatrixVector_1.WEIGHTS.inc"
    text = rom.read_text()
    rom.write_text(" " * 4095 + text.upper().replace(",", "\t,\r\n").rstrip().removesuffix(","))
    assert_outputs(DESIGN, INPUTS, simulator.run(INPUTS))
    for spoilt in ("0x", "0xg", "0x1" + "0" * 16):
        rom.write_text(re.sub(r"0x\w+", spoilt, text, count=1))
        with pytest.raises(VerificationError, match="something else than hexadecimal"):
            simulator.run(INPUTS)
    rom.write_text(text + "0x0,")
    with pytest.raises(VerificationError, match="is too long"):
        simulator.run(INPUTS)
