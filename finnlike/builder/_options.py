"""The options of a build, and the verification that follows from them."""

import os
from dataclasses import dataclass
from pathlib import Path

from finnlike.backend._tools import find_tool
from finnlike.builder._frames import Frames
from finnlike.builder._settings import DEFAULT_BOARD, DEFAULT_CLOCK_MHZ, ENGINES, Target, target_of
from finnlike.core._boards import find_board
from finnlike.errors import InputError, ToolError

_TOOLS = {"python": (), "cppsim": ("g++",), "rtlsim": ("verilator", "g++", "make")}


def missing_tool(level: str) -> str | None:
    """What keeps this level of verification from running, if anything does."""
    try:
        for tool in _TOOLS[level]:
            find_tool(tool)
    except ToolError as error:
        return str(error)
    return None


@dataclass(frozen=True)
class Checks:
    levels: tuple[str, ...] | None
    frames: Frames | None
    expected: Frames | None
    estimate_only: bool

    def __post_init__(self) -> None:
        if self.expected is not None and self.frames is None:
            raise InputError("expected outputs need the inputs that they belong to: give both")
        if self.expected is not None and "python" in self.skipped():
            raise InputError("expected outputs are checked at the level 'python'; turn it on")
        if self.estimate_only and set(self.levels or ()) - {"python"}:
            raise InputError("an estimate-only build has no code to simulate; verify only 'python'")

    def missing_tools(self) -> dict[str, str]:
        levels = ENGINES if self.levels is None else self.levels
        return {level: missing for level in levels if (missing := missing_tool(level))}

    def skipped(self) -> dict[str, str]:
        if self.levels is None and self.estimate_only:
            # Frames that are given would go unused otherwise.
            idle = (level for level in ENGINES if level != "python" or self.frames is None)
            return dict.fromkeys(idle, "estimate only")
        if self.levels is None:
            return self.missing_tools()
        unasked = (level for level in ENGINES if level not in self.levels)
        return dict.fromkeys(unasked, "not asked for") | self.missing_tools()


@dataclass(frozen=True, kw_only=True)
class Options:
    """None stands for "not given", which leaves room for a build directory's configuration."""

    output_dir: str | os.PathLike[str] | None = None
    board: str | None = None
    clock_mhz: float | None = None
    target_fps: float | None = None
    target_cycles: int | None = None
    target_latency_cycles: int | None = None
    verify: tuple[str, ...] | None = None
    verify_input: Frames | None = None
    verify_expected: Frames | None = None
    estimate_only: bool = False
    writable: tuple[str, ...] = ()
    same_hardware_as: Path | None = None
    # What AMD's tools are to make, and of which back end's code.
    generate: tuple[str, ...] = ()
    backend: str | None = None

    def __post_init__(self) -> None:
        if self.generate and self.estimate_only:
            raise InputError(f"an estimate-only build has no code to make a {self.generate[0]} of")

    @property
    def folder(self) -> Path:
        if self.output_dir is None:
            raise InputError("a model that is not a file needs an output_dir")
        return Path(os.path.abspath(self.output_dir))  # noqa: PTH100 (resolving would follow links)

    @property
    def target(self) -> Target:
        board = find_board(DEFAULT_BOARD if self.board is None else self.board)
        clock_mhz = DEFAULT_CLOCK_MHZ if self.clock_mhz is None else self.clock_mhz
        targets = self.target_fps, self.target_cycles, self.target_latency_cycles
        return target_of(board, clock_mhz, *targets)

    @property
    def checks(self) -> Checks:
        return Checks(self.verify, self.verify_input, self.verify_expected, self.estimate_only)
