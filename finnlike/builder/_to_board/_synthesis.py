"""Measured resources and, on an ECP5, a bitstream, added to an output folder."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from finnlike.backend._synthesis._cells import synthesize, tool_version
from finnlike.builder import _layout
from finnlike.builder._console import Console
from finnlike.builder._output_folder import adding_to, check_destination
from finnlike.builder._reports._closing_lines import describe_resources
from finnlike.builder._reports._page import html_page
from finnlike.builder._to_board._bitstream import Outcome, describe_path, make_bitstream
from finnlike.core._boards import Board, find_board
from finnlike.errors import InputError

_SEEDS = range(1, 1_000_001)


def synthesize_folder(
    directory: Path,
    rtl: Path,
    summary: Mapping[str, Any],
    *,
    bitstream: bool,
    seed: int,
    quiet: bool,
) -> dict[str, Any]:
    """A design that can give no bitstream is refused, after its report has been written."""
    if type(seed) is not int or seed not in _SEEDS:
        raise InputError(f"the seed must be a whole number from 1 to {_SEEDS[-1]}, not {seed!r}")
    board, stamp, console = find_board(summary["board"]), _stamp(directory), Console(quiet=quiet)
    check_destination(directory, [_layout.SYNTHESIS])
    with tempfile.TemporaryDirectory(prefix="finnlike-synth-") as work:
        if bitstream and board.family == "ecp5":
            outcome = make_bitstream(rtl, board, summary, seed, Path(work), console)
        else:
            outcome = _count(rtl, board, console)
    report = {
        "format": _layout.FORMAT,
        "tool": tool_version(),
        "family": board.family,
        "resources": outcome.resources.as_report(),
        **outcome.report,
    }
    if _stamp(directory) != stamp:
        raise InputError(f"{directory} was built again during synthesis; synthesise it again")
    page = html_page(summary, report).encode()
    _add(
        directory,
        {**outcome.files, _layout.SYNTHESIS: _layout.as_json(report), _layout.REPORT: page},
    )
    console.table(_rows(report, summary, directory, board.shortfall(outcome.resources)))
    if outcome.refusal:
        raise InputError(outcome.refusal)
    return report


def _count(rtl: Path, board: Board, console: Console) -> Outcome:
    with console.step("Synthesising with Yosys, which takes minutes"):
        used = synthesize(rtl, board.family)
    return Outcome(used, {"fits": not board.shortfall(used)})


def _stamp(directory: Path) -> bytes:
    return (directory / _layout.DESIGN).read_bytes() + (directory / _layout.SUMMARY).read_bytes()


def _add(directory: Path, files: Mapping[str, bytes]) -> None:
    with adding_to(directory) as new:
        for name, content in files.items():
            (new / name).parent.mkdir(exist_ok=True)
            (new / name).write_bytes(content)


def _rows(
    report: Mapping[str, Any], summary: Mapping[str, Any], directory: Path, shortfall: str
) -> dict[str, str]:
    available = summary["available"]
    bound = "at least " if summary.get("unknown_resources") else ""
    rows = {
        "Measured": describe_resources(report["resources"], available),
        "Estimate": bound + describe_resources(summary["resources"], available),
    }
    if shortfall:
        rows["Too large"] = f"it needs {shortfall}"
    if "shell_resources" in report:
        rows["Shell"] = describe_resources(report["shell_resources"], available)
    if report.get("fmax_mhz"):
        rows["Fmax"] = f"{report['fmax_mhz']:g} MHz, for a clock of {report['clock_mhz']:g} MHz"
        rows["Path"] = describe_path(report["critical_path"], summary)
    if report.get("bitstream"):
        rows["Bitstream"] = f"{directory / report['bitstream']}, for a ULX3S"
    return rows | {"Tool": report["tool"]}
