"""Compiles SystemVerilog with Verilator and g++, and caches the result by content.

Verilator's makefiles are not used: they cannot build in a path with a space, and they compile its
runtime again for every design.
"""

import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from finnlike.backend import templates
from finnlike.backend.cache import cached
from finnlike.backend.rtl._shared_code import share_functions
from finnlike.backend.tools import cores, find_tool, run_tool

_VERILATOR_FLAGS = (
    *("--cc", "--prefix", "Vtop", "--Mdir", ".", "--x-assign", "fast"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style"),
    # Its data-flow optimiser turns wide buses that are assigned lane by lane into quadratic code.
    "-fno-dfg",
    # Long loops over lanes stay loops, and g++ is quicker on many functions than on one.
    *("--unroll-count", "64", "--unroll-stmts", "16000", "--output-split-cfuncs", "2000"),
)
_LAYOUT = "layout.vlt"
_CXX_FLAGS = ("-std=gnu++17", "-w", "-fPIC", "-pthread", "-I.", "-march=native")
# For the model, for one that runs long, and for the runtime, which reads memory files.
_HOT, _HOTTEST, _WARM = "-O1", "-O2", "-Og"
# For code that runs once. With a flag, it would need a precompiled header of its own.
_COLD = '#pragma GCC optimize("O0")\n'
_RUNTIME = ("verilated.cpp", "verilated_threads.cpp")

# Verilator counts ones by shifts and masks, where the processor has an instruction.
_PRELUDE = """#include "verilated.h"
#define VL_COUNTONES_I __builtin_popcount
#define VL_COUNTONES_Q __builtin_popcountll
"""

# Below this much C++, reading the headers once more costs more than a core saves.
_BYTES_PER_UNIT = 600_000


@dataclass(frozen=True)
class Program:
    """What surrounds a Verilated model. `shared` is the same for every design, unlike `own`."""

    top: str
    own: Mapping[str, str]
    shared: Mapping[str, str]
    # A shared library that can write waveforms, rather than an executable.
    traced_library: bool = False
    prelude: str = ""
    # Worth a third more time in g++, to run an eighth faster.
    runs_long: bool = False

    @property
    def optimisation(self) -> str:
        return _HOTTEST if self.runs_long else _HOT


def build(sources: Mapping[str, bytes], program: Program) -> Path:
    """The executable or library. Verilog among the program's own files follows the sources."""
    files = {**sources, **{name: text.encode() for name, text in program.own.items()}}
    layout = templates.source("rtl_templates", _LAYOUT)
    key = [*_toolchain(), *_VERILATOR_FLAGS, _PRELUDE, layout, repr(program)]
    key += [f"{name} {text.hex()}" for name, text in sources.items()]

    def fill(folder: Path) -> None:
        work = folder / "work"
        work.mkdir()
        verilog = [name for name in files if name not in program.own or name.endswith(".sv")]
        for name, text in files.items():
            (work / name).write_bytes(text)
        _write(work, {name: text for name, text in program.shared.items() if name.endswith(".h")})
        _write(work, {_LAYOUT: layout})
        flags = [*_VERILATOR_FLAGS, _LAYOUT, *(["--trace"] if program.traced_library else [])]
        with ThreadPoolExecutor(1) as beside:
            header, runtime = (beside.submit(make, program) for make in (_header, _runtime))
            run_tool(["verilator", *flags, "--top-module", program.top, *verilog], cwd=work)
            share_functions(sorted({*work.glob("Vtop_*.cpp")} - {*work.glob("Vtop___024root*")}))
            units = dict.fromkeys(_units(work, program), program.optimisation)
            objects = _compile(units, work, [f"-I{header.result()}", *_flags(program)])
            objects += [str(path) for path in sorted(runtime.result().glob("*.o"))]
        kind = ["-shared"] if program.traced_library else []
        run_tool(["g++", "-pthread", *kind, *objects, "-o", "../model"], cwd=work)
        shutil.rmtree(work)

    return cached("verilator", key, fill) / "model"


def _toolchain() -> tuple[str, ...]:
    tools = _describe(find_tool("verilator"), find_tool("g++"))
    return (*tools, *_CXX_FLAGS, _HOT, _HOTTEST, _WARM, _COLD)


@cache
def _describe(verilator: str, compiler: str) -> tuple[str, ...]:
    """Verilator's root, and all that tells one installation from another."""
    here = Path(verilator).parent
    # The predefined macros name this processor's instructions, for a cache that machines share.
    macros = run_tool([compiler, *_CXX_FLAGS, "-dM", "-E", "-xc++", os.devnull], cwd=here)
    return (
        run_tool([verilator, "--getenv", "VERILATOR_ROOT"], cwd=here).splitlines()[-1],
        run_tool([verilator, "--version"], cwd=here),
        run_tool([compiler, "--version"], cwd=here),
        *sorted(macros.splitlines()),
        platform.platform(),
    )


def _include_folder() -> Path:
    return Path(_toolchain()[0]) / "include"


def _flags(program: Program) -> list[str]:
    include = _include_folder()
    traced = (
        ["-DVM_TRACE=1", "-DVM_TRACE_VCD=1", "-DVL_USER_FINISH"] if program.traced_library else []
    )
    return [*_CXX_FLAGS, f"-I{include}", f"-I{include / 'vltstd'}", *traced]


def _header(program: Program) -> Path:
    """A folder with the prelude, precompiled. Parsing it takes longer than a small model does."""
    command = ["g++", *_flags(program), program.optimisation, "-xc++-header", "prelude.h"]

    def fill(folder: Path) -> None:
        _write(folder, {"prelude.h": _PRELUDE})
        run_tool(command, cwd=folder)

    return cached("verilator-header", [*_toolchain(), *command, _PRELUDE], fill)


def _runtime(program: Program) -> Path:
    """A folder of the objects that do not depend on the design."""
    names = [*_RUNTIME, *(["verilated_vcd_c.cpp"] if program.traced_library else [])]

    def fill(folder: Path) -> None:
        _write(folder, {**program.shared, "runtime.cpp": _including(names)})
        units = {path.name: _HOT for path in folder.glob("*.cpp")} | {"runtime.cpp": _WARM}
        _compile(units, folder, _flags(program))

    return cached("verilator-runtime", [*_toolchain(), *names, repr(program.shared)], fill)


def _units(work: Path, program: Program) -> list[str]:
    """Gathers the C++ files into a few for the cores."""
    files = sorted(work.glob("*.cpp"), key=lambda path: (-path.stat().st_size, path.name))
    hot = [path for path in files if not path.stem.endswith(("Slow", "Syms"))]
    units = []
    for label, paths, pragma in (("hot", hot, ""), ("cold", set(files) - set(hot), _COLD)):
        sizes = {path.name: path.stat().st_size for path in files if path in paths}
        count = min(cores(), len(sizes), 1 + sum(sizes.values()) // _BYTES_PER_UNIT)
        shares: list[list[str]] = [[] for _ in range(count)]
        for name in sizes:
            min(shares, key=lambda share: sum(map(sizes.__getitem__, share))).append(name)
        for n, share in enumerate(shares):
            text = _including(["prelude.h"]) + program.prelude + pragma + _including(share)
            _write(work, {f"{label}{n}.cpp": text})
            units.append(f"{label}{n}.cpp")
    return units


def _compile(units: Mapping[str, str], folder: Path, flags: Sequence[str]) -> list[str]:
    command = ["g++", *flags, "-c"]
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda name: run_tool([*command, units[name], name], cwd=folder), units))
    return [f"{Path(name).stem}.o" for name in units]


def _including(names: Sequence[str]) -> str:
    return "".join(f'#include "{name}"\n' for name in names)


def _write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
