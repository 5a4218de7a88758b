"""Reads the reports of Vivado and Vitis HLS."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from finnlike.errors import ToolError

# The rows of `report_utilization`, as each family calls them. Some have no URAM.
_ROWS = {
    "LUT": "Slice LUTs|CLB LUTs",
    "FF": "Slice Registers|CLB Registers|Registers",
    "BRAM_18K": "Block RAM Tile",
    "URAM": "URAM",
    "DSP": "DSPs|DSP Slices",
}


class HlsReport(NamedTuple):
    """The estimates of Vitis HLS, and how often it has missed one step a cycle."""

    resources: dict[str, int]
    clock_ns: float
    ii_violations: int


def read_utilization(path: Path) -> dict[str, int]:
    text, used = _text(path), {}
    for key, names in _ROWS.items():
        row = re.search(rf"^\| (?:{names})\*? +\| +([\d.]+) \|", text, re.MULTILINE)
        if row is None and key != "URAM":
            raise ToolError(f"{path} has no count of {key}")
        # A tile is two blocks of 18 kbit.
        used[key] = round(float(row[1]) * (2 if key == "BRAM_18K" else 1)) if row else 0
    return used


def read_slacks(path: Path) -> tuple[float, float]:
    """The worst setup and hold slacks in nanoseconds, from `report_timing_summary`."""
    table = re.search(r"^ *WNS\(ns\) .*\n[ -]+\n(.*)", _text(path), re.MULTILINE)
    cells = table[1].split() if table else []
    try:
        return float(cells[0]), float(cells[4])
    except (IndexError, ValueError):
        raise ToolError(f"{path} states no slack; were there timed paths?") from None


def read_hls_report(solution: Path, top: str) -> HlsReport:
    path = solution / f"syn/report/{top}_csynth.xml"
    try:
        report = ElementTree.fromstring(_text(path))
        used = {
            each.tag: int(each.text or "") for each in report.iterfind("AreaEstimates/Resources/*")
        }
        period = float(report.findtext(".//EstimatedClockPeriod", ""))
    except (ElementTree.ParseError, ValueError) as error:
        raise ToolError(f"{path} is no report of Vitis HLS: {error}") from None
    violations = _text(solution / "solution.log").count("II Violation")
    return HlsReport({key: used.get(key, 0) for key in _ROWS}, period, violations)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}") from None
