"""Runs the scripts of a built folder with AMD's tools, and adds what they make to it."""

import json
import math
import shutil
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from finnlike.backend.driver.package.zynq import BITFILE
from finnlike.backend.platforms.vivado import reports, tools
from finnlike.backend.platforms.vivado.block_design import least_cycles
from finnlike.backend.platforms.vivado.scripts import shell_of, why_no_bitfile
from finnlike.dataflow.interface import DEFAULT_NAME
from finnlike.devices.catalogue import stored_board
from finnlike.display.console import Console
from finnlike.errors import ToolError
from finnlike.report import closing_lines
from finnlike.storage import layout
from finnlike.storage.output_folder import adding_to
from finnlike.storage.output_manifest import lent_to_tool

_SCRIPTS = {
    "stitched_ip": "vivado/package_ip.tcl",
    "out_of_context_synth": "vivado/out_of_context.tcl",
    "bitfile": "vivado/bitfile.tcl",
    "deployment_package": "vivado/bitfile.tcl",
}
_HLS_SCRIPT = "hls/run_hls.tcl"
_WORK = "vivado/work"


class AmdOutputs:
    """Makes the outputs of `--generate`, and gathers the reasons why some fail.

    The tools work in the folder itself, so that their projects can be opened afterwards.
    """

    def __init__(self, folder: Path, backend: str, console: Console) -> None:
        self._folder, self._backend, self._console = folder, backend, console
        self._summary = json.loads((folder / layout.SUMMARY).read_bytes())
        self._board, self._work = stored_board(self._summary), folder / _WORK
        self._top = self._summary.get("name", DEFAULT_NAME)
        self._failed: dict[str, list[str]] = {}

    def make(self, outputs: Sequence[str]) -> list[str]:
        """Makes what it can of these outputs. Returns a line for each reason why not."""
        wanted = [name for name in outputs if self._is_possible(name)]
        try:
            if wanted and self._backend == "hls":
                self._synthesize_hls()
        except ToolError as error:
            self._fail(wanted, str(error))
        else:
            for script in dict.fromkeys(_SCRIPTS[name] for name in wanted):
                names = [name for name in wanted if _SCRIPTS[name] == script]
                try:
                    self._run_vivado(script, names)
                except ToolError as error:
                    self._fail(names, str(error))
        return [
            f"{', '.join(names)} {'were' if names[1:] else 'was'} not made: {reason}"
            for reason, names in self._failed.items()
        ]

    def _fail(self, names: Sequence[str], reason: str) -> None:
        self._failed.setdefault(reason, []).extend(names)

    def _is_possible(self, name: str) -> bool:
        reason = None
        if self._summary["estimate_only"]:
            reason = "an estimate-only build has no code"
        elif not self._board.family.in_vivado:
            reason = f"the {self._board.name} is not AMD's; " + (
                "`finnlike synth` makes its bitstream"
                if self._board.wiring
                else "give rtl/ to its vendor's tools"
            )
        elif _SCRIPTS[name] == _SCRIPTS["bitfile"]:
            reason = why_no_bitfile(shell_of(self._folder, self._board, self._backend), self._board)
        if reason:
            self._fail([name], reason)
        return not reason

    def _run(self, script: str) -> None:
        is_hls = script == _HLS_SCRIPT
        tool, work = (tools.vitis_hls, "hls/project") if is_hls else (tools.vivado, _WORK)
        titles = tool(self._folder / script)
        with lent_to_tool(self._folder, work), closing(titles), ExitStack() as step:
            for title in titles:
                step.close()
                step.enter_context(self._console.step(title))

    def _synthesize_hls(self) -> None:
        self._run(_HLS_SCRIPT)
        report = reports.read_hls_report(self._folder / "hls/project/solution", self._top)
        with adding_to(self._folder) as new:
            layout.write_json(
                new / "report/hls_synthesis.json", {"format": layout.FORMAT, **report._asdict()}
            )
        self._show("Vitis HLS", report.resources, 1000 / max(report.clock_ns, 1e-3))
        if report.clock_ns * self._summary["clock_mhz"] > 1000:
            warnings.warn(
                f"Vitis HLS expects a period of {report.clock_ns:g} ns, too long for the clock; "
                "lower --clock-mhz, or use the RTL back end",
                stacklevel=2,
            )
        if report.ii_violations:
            warnings.warn(
                "Vitis HLS made a layer slower than predicted; search "
                f"{self._folder}/hls/project/solution/solution.log for 'II Violation'",
                stacklevel=2,
            )

    def _run_vivado(self, script: str, names: Sequence[str]) -> None:
        if "bitfile" in script:
            self._warn_of_narrow_ports()
        self._run(script)
        try:
            if "stitched_ip" in names:
                with adding_to(self._folder) as new:
                    shutil.copytree(self._work / "ip" / self._top, new / "stitched_ip/ip")
            elif "out_of_context_synth" in names:
                self._add_out_of_context()
            else:
                self._add_bitfile(package="deployment_package" in names)
        except FileNotFoundError as error:
            raise ToolError(f"Vivado has not written {error.filename}") from None

    def _warn_of_narrow_ports(self) -> None:
        least = least_cycles(shell_of(self._folder, self._board, self._backend), self._board)
        cycles, bits = self._summary["cycles_per_frame"], self._board.dram.port_bits
        if least > cycles:
            warnings.warn(
                f"on the board a frame takes at least {least:g} cycles, not {cycles}: "
                f"a port to memory moves {bits} bits a cycle",
                stacklevel=2,
            )

    def _measured(self, prefix: str) -> tuple[dict[str, int], float, float, float]:
        """Resources, the slacks of setup and hold, and the highest clock."""
        used = reports.read_utilization(self._work / f"{prefix}_utilization.rpt")
        setup, hold = reports.read_slacks(self._work / f"{prefix}_timing.rpt")
        return used, setup, hold, 1000 / max(1000 / self._summary["clock_mhz"] - setup, 1e-3)

    def _add_out_of_context(self) -> None:
        used, setup, _, fmax = self._measured("out_of_context")
        report = {**used, "BRAM": used["BRAM_18K"] / 2, "WNS": setup, "fmax_mhz": fmax}
        report["estimated_throughput_fps"] = fmax * 1e6 / self._summary["cycles_per_frame"]
        with adding_to(self._folder) as new:
            layout.write_json(new / "report/ooc_synth_and_timing.json", report)
        self._show("Vivado", used, fmax)

    def _add_bitfile(self, *, package: bool) -> None:
        used, setup, hold, fmax = self._measured("bitfile")
        timing = "report/post_route_timing.rpt"
        with adding_to(self._folder) as new:
            layout.write_json(new / "report/post_synth_resources.json", {"(top)": used})
            shutil.copyfile(self._work / "bitfile_timing.rpt", new / timing)
        self._show("In shell", used, fmax)
        if min(setup, hold) < 0:
            remedy = f"; build with --clock-mhz {math.floor(fmax)} or less" if setup < 0 else ""
            raise ToolError(
                f"the design misses its timing by {-min(setup, hold):g} ns (see {timing}), so the "
                f"bitstream in vivado/work may compute wrongly{remedy}"
            )
        names = [BITFILE, BITFILE.replace(".bit", ".hwh")]
        copies = {name: self._work / Path(name).name for name in names}
        if package:
            paths = (self._folder / "driver").rglob("*")
            driver = (path for path in paths if path.is_file() and path.suffix != ".pyc")
            copies |= {f"deploy/{name}": path for name, path in copies.items()}
            copies |= {f"deploy/{path.relative_to(self._folder)}": path for path in driver}
        with adding_to(self._folder) as new:
            for name, path in copies.items():
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, new / name)

    def _show(self, key: str, used: Mapping[str, int], fmax: float) -> None:
        resources = closing_lines.describe_resources(used, self._summary["available"])
        self._console.table({key: f"{resources}; up to {fmax:.0f} MHz"})
