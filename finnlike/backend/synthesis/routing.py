"""From a design in its shell to a bitstream, with Yosys and the tools that its family names."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from finnlike.backend.synthesis.cells import copy_design, count_cells, run_yosys
from finnlike.backend.synthesis.critical_path import CriticalPath, trace
from finnlike.backend.tools import find_tool, run_tool
from finnlike.devices.board import Board
from finnlike.devices.open_flow import BITSTREAM, NETLIST
from finnlike.devices.resources import Resources
from finnlike.errors import ToolError

LOG = "nextpnr.log"

_TIMING = "timing.json"
_NO_ROOM = re.compile(r"Unable to (place|find (a )?(legal )?placement)|Failed to expand region")


class NoRoomError(Exception):
    def __init__(self, needed: Resources) -> None:
        self.needed = needed


@dataclass(frozen=True)
class Routed:
    seed: int
    fmax_mhz: float
    critical_path: CriticalPath


class Router:
    """Runs the open tools for a board with the serial shell.

    Each step leaves its files in `work` for the next.
    """

    def __init__(self, board: Board, work: Path) -> None:
        assert board.wiring and board.family.open_flow
        self._part, self._wiring, self._flow = board.part, board.wiring, board.family.open_flow
        self._work = work
        for program in self._flow.programs:  # Fails now, and not after minutes of synthesis.
            find_tool(program)

    def synthesize(
        self, rtl: Path, shell: Mapping[str, bytes], top: str
    ) -> tuple[Resources, Resources]:
        """The cells of the design, and those of its shell."""
        sources, family = copy_design(rtl, self._work), self._part.family
        for name, text in shell.items():
            (self._work / name).write_bytes(text)
        sources += [name for name in shell if name.endswith(".sv")]
        statistics = run_yosys(self._work, sources, family, top, f"write_json {NETLIST}")
        around = count_cells(statistics["modules"][f"\\{top}"], family)
        design = count_cells(statistics["design"], family) + around * -1
        added = self._repack() if self._flow.repacks else {}
        around += added.pop(top, Resources())
        return sum(added.values(), design), around

    def _repack(self) -> dict[str, Resources]:
        """Edits the netlist, and gives the cells that each module has gained, less those lost."""
        netlist = json.loads((self._work / NETLIST).read_bytes())

        def cells(module: Mapping[str, Any]) -> Resources:
            kinds = Counter(cell["type"] for cell in module.get("cells", {}).values())
            return count_cells({"num_cells_by_type": kinds}, self._part.family)

        before = {name: cells(module) for name, module in netlist["modules"].items()}
        for repack in self._flow.repacks:
            repack(netlist)
        (self._work / NETLIST).write_text(json.dumps(netlist), "utf-8")
        return {name: cells(netlist["modules"][name]) + x * -1 for name, x in before.items()}

    def place_and_route(self, seed: int, luts: float) -> Routed:
        command = [
            *self._flow.route(self._part.name, self._wiring, luts),
            *("--seed", str(seed), "--timing-allow-fail"),
            *("--report", _TIMING, "--quiet", "--log", LOG),
        ]
        try:
            run_tool(command, cwd=self._work)
        except ToolError as error:
            if _NO_ROOM.search(str(error)):
                raise NoRoomError(self._sites()) from None
            raise
        report = json.loads((self._work / _TIMING).read_bytes())
        clock = min(report["fmax"], key=lambda name: report["fmax"][name]["achieved"])
        edge = f"posedge {clock}"
        path = next(path for path in report["critical_paths"] if path["from"] == path["to"] == edge)
        netlist = json.loads((self._work / NETLIST).read_bytes())
        slowest = trace(path["path"], netlist, self._flow.namesakes)
        return Routed(seed, report["fmax"][clock]["achieved"], slowest)

    def pack(self) -> bytes:
        run_tool(self._flow.pack(self._part.name), cwd=self._work)
        return (self._work / BITSTREAM).read_bytes()

    def _sites(self) -> Resources:
        """The resources that nextpnr's log says it needs.

        They are more than Yosys counts, since it takes LUTs to join carry chains.
        """
        used = dict(re.findall(r"(\w+): +(\d+)/", (self._work / LOG).read_text(errors="replace")))
        return sum(
            (each * int(used.get(site, 0)) for site, each in self._flow.sites.items()), Resources()
        )
