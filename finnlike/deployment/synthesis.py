"""Measured resources and, with the serial shell, a bitstream, added to an output folder."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from finnlike.backend.synthesis.cells import synthesize, tool_version
from finnlike.deployment._bitstream import Outcome, describe_path, make_bitstream
from finnlike.devices.board import Board
from finnlike.devices.catalogue import stored_board
from finnlike.display.console import Console
from finnlike.errors import InputError
from finnlike.report.closing_lines import describe_resources
from finnlike.report.page import html_page
from finnlike.storage import layout
from finnlike.storage.output_folder import adding_to, check_destination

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
    """Synthesises a build, adds the results to its folder, and returns `report/synth.json`.

    A design that can give no bitstream is refused, after its report has been written.
    """
    if type(seed) is not int or seed not in _SEEDS:
        raise InputError(f"the seed must be a whole number from 1 to {_SEEDS[-1]}, not {seed!r}")
    board, stamp, console = stored_board(summary), _stamp(directory), Console(quiet=quiet)
    check_destination(directory, [layout.SYNTHESIS])
    with tempfile.TemporaryDirectory(prefix="finnlike-synth-") as work:
        if bitstream and board.wiring:
            outcome = make_bitstream(rtl, board, summary, seed, Path(work), console)
        else:
            outcome = _count(rtl, board, console)
    report = {
        "format": layout.FORMAT,
        "tool": tool_version(),
        "family": board.family.name,
        **({"counted_as": stand_in} if (stand_in := board.family.synthesis.stand_in) else {}),
        "resources": outcome.resources.as_report(),
        **outcome.report,
    }
    if _stamp(directory) != stamp:
        raise InputError(f"{directory} was built again during synthesis; synthesise it again")
    page = html_page(summary, report).encode()
    _add(
        directory,
        {**outcome.files, layout.SYNTHESIS: layout.as_json(report), layout.REPORT: page},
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
    """What changes when the folder is built again."""
    return (directory / layout.DESIGN).read_bytes() + (directory / layout.SUMMARY).read_bytes()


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
        rows["Fmax"] += "".join(f", without paths through a {k}" for k in report.get("untimed", ()))
        rows["Path"] = describe_path(report["critical_path"], summary)
    if report.get("bitstream"):
        rows["Bitstream"] = f"{directory / report['bitstream']}"
    stand_in = f", with the cells of the {report['counted_as']}" if "counted_as" in report else ""
    return rows | {"Tool": report["tool"] + stand_in}
