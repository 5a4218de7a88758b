"""The options of a build, and the verification that follows from them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Final, Literal

from finnlike.backend.tools import find_tool
from finnlike.builder._design_name import check_design_name
from finnlike.builder.source_model import Datatypes, Shapes
from finnlike.dataflow.interface import FRAME_SYNCS
from finnlike.devices.board import Board
from finnlike.devices.catalogue import find_board
from finnlike.devices.target import DEFAULT_BOARD, DEFAULT_CLOCK_MHZ, Target, target_of
from finnlike.errors import InputError, ToolError, suggestion
from finnlike.runtime.engines import ENGINES, engine_named
from finnlike.runtime.frames import Frames
from finnlike.transformation.cutting import Outputs

OUTPUTS = ("stitched_ip", "out_of_context_synth", "bitfile", "deployment_package")
BACKENDS = ("rtl", "hls")

HIGHEST: Final = "max"

Clock = float | Literal["max"] | None
Lanes = int | Mapping[str, int] | None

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
    """The verification that was asked for. Without `levels`, all run that have their tools."""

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
    """The options of a build.

    None means "not given", so that a build directory's configuration can fill it in.
    """

    output_dir: str | os.PathLike[str] | None = None
    board: Board | str | os.PathLike[str] | None = None
    clock_mhz: Clock = None
    target_fps: float | None = None
    target_cycles: int | None = None
    target_latency_cycles: int | None = None
    target_latency_ns: float | None = None
    input_datatype: Datatypes = None
    input_shape: Shapes = None
    outputs: Outputs = None
    host_from: str | None = None
    verify: tuple[str, ...] | None = None
    verify_input: Frames | None = None
    verify_expected: Frames | None = None
    estimate_only: bool = False
    writable: tuple[str, ...] = ()
    same_hardware_as: Path | None = None
    separate_blocks: bool = False
    name: str | None = None
    input_lanes: Lanes = None
    output_lanes: Lanes = None
    frame_sync: str | None = None
    # What AMD's tools are to make, and of which back end's code.
    generate: tuple[str, ...] = ()
    backend: str | None = None
    hls_clock_ns: float | None = None  # for a period that is not the clock's
    quiet: bool = False

    @staticmethod
    def parse(
        *,
        verify: str | Iterable[str] | None = None,
        generate: str | Iterable[str] | None = None,
        backend: str | None = None,
        writable: str | Iterable[str] = (),
        same_hardware_as: str | os.PathLike[str] | None = None,
        **plain: Any,
    ) -> "Options":
        """The options for the keywords of `finnlike.build`."""
        options = Options(
            verify=levels_of(verify),
            generate=outputs_of(generate),
            backend=None if backend is None else _backend_named(backend),
            writable=(writable,) if isinstance(writable, str) else tuple(writable),
            same_hardware_as=None if same_hardware_as is None else Path(same_hardware_as),
            **plain,
        )
        if options.estimate_only and verify is None and options.verify_input is not None:
            return replace(options, verify=("python",))  # The frames would go unused otherwise.
        return options

    def __post_init__(self) -> None:
        if isinstance(self.clock_mhz, str) and self.clock_mhz != HIGHEST:
            raise InputError(f"the clock must be a number of MHz or 'max', not {self.clock_mhz!r}")
        if self.name is not None:
            check_design_name(self.name)
        if self.frame_sync not in (None, *FRAME_SYNCS):
            hint = suggestion(str(self.frame_sync), FRAME_SYNCS)
            raise InputError(f"frames cannot be marked by {self.frame_sync!r}; {hint}")
        if self.generate and self.estimate_only:
            raise InputError(
                f"an estimate-only build has no code to make a {self.generate[0]} of; "
                "leave out --estimate-only"
            )

    @property
    def folder(self) -> Path:
        if self.output_dir is None:
            raise InputError("a model that is not a file needs an output_dir")
        return Path(os.path.abspath(self.output_dir))  # noqa: PTH100 (resolving would follow links)

    @property
    def target(self) -> Target:
        board = find_board(DEFAULT_BOARD if self.board is None else self.board)
        # The highest clock is known only once the model is.
        clock_mhz = (
            DEFAULT_CLOCK_MHZ
            if self.clock_mhz is None or self.clock_mhz == HIGHEST
            else self.clock_mhz
        )
        targets = self.target_fps, self.target_cycles, self.target_latency_cycles
        target = target_of(board, clock_mhz, *targets, self.target_latency_ns)
        return replace(target, backend=self.backend) if self.backend else target

    @property
    def checks(self) -> Checks:
        return Checks(self.verify, self.verify_input, self.verify_expected, self.estimate_only)


def levels_of(verify: str | Iterable[str] | None) -> tuple[str, ...] | None:
    """The levels that `verify` names, in order. None leaves the choice to the installed tools."""
    if verify is None:
        return None
    words = [word.strip() for word in verify.split(",")] if isinstance(verify, str) else [*verify]
    asked = {engine_named(word) for word in words if words != ["none"]}
    return tuple(level for level in ENGINES if level in asked)


def outputs_of(generate: str | Iterable[str] | None) -> tuple[str, ...]:
    words = generate.split(",") if isinstance(generate, str) else generate or ()
    asked = [word.strip() for word in words]
    for word in asked:
        if word not in OUTPUTS:
            raise InputError(f"cannot generate {word!r}; {suggestion(word, OUTPUTS)}")
    return tuple(name for name in OUTPUTS if name in asked)


def _backend_named(name: str) -> str:
    if name not in BACKENDS:
        raise InputError(f"unknown back end {name!r}; {suggestion(name, BACKENDS)}")
    return name
