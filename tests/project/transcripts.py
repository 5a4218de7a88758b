"""Runs the manual's examples, and writes what the commands print into its pages.

    python -m tests.project.transcripts [--slow] [PAGE ...]

A `console` block holds commands after "$ ", each with its output. Where that has a line "...",
only lines that start with the same word as a shown one are kept, and "..." stands for the others.
"""

import argparse
import contextlib
import io
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from finnlike.cli import main
from tests import small_models
from tests.core.graphs import model_of, noise
from tests.paths import ROOT
from tests.quantization.models import float_answers, mlp

PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/*/README.md")),
]
PROGRAMS = {"finnlike": main.main, "build_dataflow": main.build_dataflow}
GAP = "..."

# Their Python needs a board or FINN's names, and runs among the tests of those.
_PYTHON_ELSEWHERE = ("deployment.md", "moving-from-finn.md")
# These take a minute or print what the machine has, and have tests of their own.
_SLOW = re.compile(r"finnlike (synth|doctor)|make ")
_BLOCK = re.compile(r"```(console|python|sh)\n(.*?)```", re.DOTALL)
_NUMBER = r"<?\d[\d,.]*"


class Exchange(NamedTuple):
    command: str
    lines: list[str]

    def __str__(self):
        return "".join(f"{line}\n" for line in (f"$ {self.command}", *self.lines))


def exchanges(block):
    parts = (part.splitlines() for part in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:])
    return [Exchange(command, lines) for command, *lines in parts]


def commands(text):
    lines = rf"^(?:\w*\$ +)?((?:{'|'.join(PROGRAMS)}) (?!\d).*)"
    found = re.findall(lines, text.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def has_examples(page):
    return "examples" not in page.relative_to(ROOT).parts and any(
        commands(block) if language != "python" else page.name not in _PYTHON_ELSEWHERE
        for language, block in _BLOCK.findall(page.read_text())
    )


def write_users_files():
    """What the manual takes a reader to have at hand, in the current folder."""
    Path("examples").symlink_to(ROOT / "examples")
    shutil.copy("examples/digits/model.onnx", "model.onnx")
    np.save("images.npy", np.load("examples/digits/test_set.npz")["images"][:8])
    mlp().save("float.onnx")
    frames, held_out = noise(2, 64, 8)
    np.save("frames.npy", frames)
    np.save("held_out.npy", held_out)
    np.save("classes.npy", float_answers(mlp(), held_out).argmax(-1).ravel())
    onnx.save(small_models.mlp((32,) * 9), "blocks.onnx")
    gru = "[gru] s, y = GRU <hidden_size = 8> (t, w, r)"
    weights = {"w": noise(1, 24, 6) / 3, "r": noise(1, 24, 8, seed=1) / 3}
    to_steps = "t = Transpose <perm = [1, 0, 2]> (x)"
    model_of("float[1,20,6] x", f"{to_steps} {gru}", opset=14, **weights).save("gru.onnx")
    np.save("sequences.npy", noise(32, 20, 6))
    running_sum = "a = q.Quant <signed = 1, narrow = 0> (x, one, zero, bits) [sum] y = CumSum(a, i)"
    constants = {"one": 1.0, "zero": 0.0, "bits": 4.0, "i": np.int64(1)}
    model_of("float[1,8] x", f" {running_sum}", **constants).save("cumsum.onnx")


def replayed(page, *, slow=False):
    """Runs the page's examples from top to bottom. Gives its text with today's outputs."""

    def replay(match):
        language, block = match.groups()
        if language == "console":
            block = "".join(str(_replayed(each, slow)) for each in exchanges(block))
        elif language == "python" and page.name not in _PYTHON_ELSEWHERE:
            exec(block, {})
        elif language == "sh":
            for command in map(shlex.join, commands(block)):
                if not _SLOW.match(command):
                    status, lines = _run(command)
                    assert status == 0, (command, lines)
        return f"```{language}\n{block}```"

    return _BLOCK.sub(replay, page.read_text())


def _replayed(shown, slow):
    if _SLOW.match(shown.command) and not slow:
        return shown
    status, lines = _run(shown.command)
    is_refusal = any(re.match("error:", line) for line in shown.lines)
    assert bool(status) == is_refusal, (shown.command, status, lines)
    return Exchange(shown.command, _trimmed(lines, shown.lines))


def _run(command):
    program, *arguments = shlex.split(command)
    if program not in PROGRAMS:
        done = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return done.returncode, done.stdout.splitlines()
    printed = io.StringIO()
    with (
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        warnings.catch_warnings(action="default", category=UserWarning),
    ):
        status = PROGRAMS[program](arguments)
    return status, [line.rstrip() for line in printed.getvalue().splitlines()]


def _trimmed(lines, shown):
    if GAP not in shown:
        return lines
    wanted = {_first_word(line) for line in shown}
    runs = groupby(lines, lambda line: _first_word(line) in wanted)
    return [line for is_kept, run in runs for line in (run if is_kept else [GAP])]


def _first_word(line):
    return re.sub(_NUMBER, "N", "".join(line.split()[:1]))


def stable(text):
    """The lines of all `console` blocks, without what a retuned cost or delay model changes."""
    blocks = (block for language, block in _BLOCK.findall(text) if language == "console")
    lines = "".join(blocks)
    for pattern, replacement in (
        (r", set by [^.\n]*|(?<=^Largest).*|(?<=^Advice).*| +front$", ""),
        (rf"{_NUMBER}( [num]s\b)?", "N"),
        (r" +", " "),
    ):
        lines = re.sub(pattern, replacement, lines, flags=re.MULTILINE)
    return lines.splitlines()


def refresh():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", type=Path, metavar="PAGE", help="default: all")
    parser.add_argument("--slow", action="store_true", help="also synthesis and other programs")
    options = parser.parse_args()
    pages = [page.resolve() for page in options.pages] or filter(has_examples, PAGES)
    for page in pages:
        if "```console" not in page.read_text():
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_users_files()
            with contextlib.redirect_stdout(io.StringIO()):
                text = replayed(page, slow=options.slow)
        if text != page.read_text():
            page.write_text(text)
            print(f"refreshed {page.name}")


if __name__ == "__main__":
    refresh()
