"""Compiles the simulator of an HLS folder, once for each content."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from finnlike.backend.cache import cached
from finnlike.backend.tools import run_tool
from finnlike.errors import InputError, ToolError

_PROGRAM = "simulator"
_SOURCE_SUFFIXES = {".cpp", ".h", ".hpp", ".inc"}

# A fortified longjmp refuses to switch between the stacks of coroutines.
_ALWAYS = ("-std=c++14", "-U_FORTIFY_SOURCE", "-w")
_OPTIMISED: tuple[str, ...] = (
    *("-O2", "-ftree-vectorize", "-march=native"),
    "-fno-tree-loop-distribute-patterns",  # A beat is too short to be worth a call of memcpy.
)
_LOCKSTEP = ("-DFINNLIKE_FRAMES=64", "-faligned-new")
_SANITISED = ("-fsanitize=undefined", "-fno-sanitize=vptr", "-fno-sanitize-recover=all")


def build_simulator(directory: Path, *, checked: bool, include_dir: Path | None) -> Path:
    """Compiles the simulator, or finds it in the cache, and gives the path of the program."""
    flags = [*_ALWAYS, *(["-DFINNLIKE_CHECKED"] if checked else [])]
    folders = [directory, directory / "include", directory / "constants"]
    sources = list(_contents(directory, (path for each in folders for path in each.glob("*"))))
    search = []
    if include_dir is not None:
        if not (include_dir / "ap_int.h").is_file():
            raise InputError(f"{include_dir} does not hold ap_int.h")
        sources += _contents(include_dir, include_dir.rglob("*"))
        search = ["-isystem", str(include_dir.absolute())]
        attempts = [[*flags, "-O1", "-DFINNLIKE_AP_INT"]]
    elif checked:
        attempts = [[*flags, "-O1", *_SANITISED]]
    else:
        # A header that computes on data without `compute` only compiles frame by frame.
        attempts = [[*flags, *_OPTIMISED, *_LOCKSTEP], [*flags, *_OPTIMISED]]

    def compile_into(folder: Path) -> None:
        for attempt in attempts:
            command = ["g++", *attempt, *search, "simulator.cpp", "-o", str(folder / _PROGRAM)]
            try:
                run_tool(command, cwd=directory)
                return
            except ToolError:
                if attempt is attempts[-1]:
                    raise

    # The predefined macros name the compiler's version and this processor's instructions.
    compiler = run_tool(["g++", *attempts[0], "-dM", "-E", "-xc++", os.devnull], cwd=directory)
    key: list[bytes | str] = [*sorted(compiler.splitlines()), *attempts[0], *sources]
    return cached("cppsim", key, compile_into) / _PROGRAM


def _contents(root: Path, paths: Iterable[Path]) -> Iterator[bytes]:
    for path in sorted(paths):
        if path.suffix in _SOURCE_SUFFIXES:
            yield os.fsencode(path.relative_to(root))
            yield path.read_bytes()
