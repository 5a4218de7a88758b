"""Runs a script with Vivado or Vitis HLS, and yields the title of each step as it begins."""

import os
import signal
import subprocess
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path

from finnlike.backend.tools import find_tool
from finnlike.errors import ToolError

_ANNOUNCED, _DONE = "finnlike: ", "done"
_REMEDY = "source its settings64.sh and build again, or run the scripts in {} where it is installed"

Steps = Generator[str, None, None]


def vivado(script: Path) -> Steps:
    program = _find("Vivado", ["vivado"], "vivado/")
    work = script.parent / "work"
    work.mkdir(exist_ok=True)
    options = ["-mode", "batch", "-nojournal", "-nolog", "-notrace", "-source", f"../{script.name}"]
    return _run([program, *options], work / f"{script.stem}.log")


def vitis_hls(script: Path) -> Steps:
    program = _find("Vitis HLS", ["vitis_hls", "vitis-run"], "hls/ and vivado/")
    options = ["--mode", "hls", "--tcl"] if Path(program).name == "vitis-run" else ["-f"]
    return _run([program, *options, script.name], script.with_suffix(".log"))


def _find(tool: str, programs: Sequence[str], folders: str) -> str:
    for program in programs:
        with suppress(ToolError):
            return find_tool(program)
    raise ToolError(f"{tool} was not found; {_REMEDY.format(folders)}")


def _run(command: Sequence[str], log: Path) -> Steps:
    """Runs a tool in the log's folder, and yields the titles that its script announces.

    It has succeeded only if the script announces its end, since the exit status can be wrong.
    """
    errors: list[str] = []
    last_lines: deque[str] = deque(maxlen=5)
    done = False
    with (
        log.open("w", buffering=1) as file,
        subprocess.Popen(
            command,
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        try:
            for line in process.stdout or ():
                file.write(line)
                last_lines.append(line := line.rstrip())
                if line.startswith("ERROR"):
                    errors.append(line)
                elif line == _ANNOUNCED + _DONE:
                    done = True
                elif line.startswith(_ANNOUNCED):
                    yield line.removeprefix(_ANNOUNCED)
        except BaseException:
            # The tools are shell scripts around programs that start more programs.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode or not done:
        said = "".join(f"\n    {line}" for line in errors[:5] or last_lines)
        raise ToolError(f"{Path(command[0]).name} failed; see {log}{said}")
