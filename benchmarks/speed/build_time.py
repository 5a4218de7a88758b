"""Estimate-only builds, beside FINN+."""

import json
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.cases import CNV, TFC, Case
from benchmarks.speed.checkout import Checkout
from benchmarks.speed.processes import Command, measure_in_turn
from benchmarks.speed.table import Table

_CLOCK_HZ = 100e6


def tfc(bench: Bench) -> Table:
    return _compare(bench, bench.case(TFC), speed_up=11, megabytes=500)


def cnv(bench: Bench) -> Table:
    return _compare(bench, bench.case(CNV), speed_up=11, megabytes=1000)


def estimate_command(checkout: Checkout, model: Path, output: Path, cycles: int) -> Command:
    options = ["-o", output, "--target-cycles", cycles, "--estimate-only"]
    return [*checkout.command, "build", model, *options]


def _compare(bench: Bench, case: Case, speed_up: int, megabytes: int) -> Table:
    table = Table(
        f"Estimate-only build of {case.label}",
        f"Whole processes, imports included, for a Pynq-Z1 at 100 MHz and {case.target_cycles:,} "
        f"cycles a frame. The tools take turns: one run to warm the bytecode, then the median of "
        f"{bench.repeats}. The peak is the resident memory of the largest process.",
    )
    outputs = [bench.scratch / f"estimate by {each.name}" for each in bench.checkouts]
    commands = [
        estimate_command(checkout, case.model, output, case.target_cycles)
        for checkout, output in zip(bench.checkouts, outputs, strict=True)
    ]
    if finn := bench.peers.command("finn", table):
        # FINN+ takes a rate, and rounds the cycles down.
        rate = int(_CLOCK_HZ / case.target_cycles)
        commands.append([*finn, case.model, "--target-fps", rate])
    usages = measure_in_turn(commands, bench.repeats)
    ours, peers = usages[0], usages[len(outputs) :]

    for checkout, output, usage in zip(bench.checkouts, outputs, usages, strict=False):
        cycles = json.loads((output / "report/summary.json").read_text())["cycles_per_frame"]
        table.rows.append({"Tool": checkout.name, **usage.cells(), "Cycles reached": cycles})
    for theirs in peers:
        report = json.loads(theirs.output)
        table.rows.append(
            {
                "Tool": "FINN+",
                **theirs.cells(),
                "Cycles reached": report["max_cycles"],
                "Wall s of imports": report["import_wall_s"],
            }
        )
        table.at_least("Times as fast as FINN+, wall", theirs.wall / ours.wall, speed_up)
        table.at_least("Times as fast as FINN+, CPU", theirs.cpu / ours.cpu, speed_up)
    table.at_most("Peak MB", ours.megabytes, megabytes)
    return table
