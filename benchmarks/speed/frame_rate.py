"""Frame rates of the three engines, beside qonnx and hls4ml's C simulation."""

import json
import platform
import resource
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.speed.bench import Bench
from benchmarks.speed.cases import CNV, TFC, Case
from benchmarks.speed.processes import Command, measure
from benchmarks.speed.table import Table

_ENGINES = {"python": "Python engine", "cppsim": "C simulation", "rtlsim": "RTL simulation"}


@dataclass(frozen=True)
class _Rate:
    name: str
    batch: int
    wall: float
    cpu: float
    matching: float
    same_class: float


def tfc(bench: Bench) -> Table:
    case = bench.case(TFC)
    table = _empty_table(bench, case)
    batches = (100, 1_000, 10_000)
    python = [_engine(bench, case, "python", batch) for batch in batches]
    cppsim, rtlsim = (_engine(bench, case, name, batches[-1]) for name in ("cppsim", "rtlsim"))
    qonnx, hls4ml = _qonnx(bench, case, table, batches), _hls4ml(bench, case, table)
    _add_rows(table, [*python, cppsim, rtlsim, *qonnx, *hls4ml])
    _add_work(bench, case, table, cppsim, rtlsim, share_goal=10)
    _add_ratios(table, python[0], qonnx[:1], goal=20)
    _add_ratios(table, python[1], qonnx[1:2], goal=5)
    _add_ratios(table, python[-1], qonnx[-1:], goal=5)
    _add_ratios(table, cppsim, hls4ml, goal=100)
    _add_ratios(table, rtlsim, hls4ml, goal=25)
    return table


def cnv(bench: Bench) -> Table:
    case = bench.case(CNV)
    table = _empty_table(bench, case)
    batches = (32, 256)
    python = [_engine(bench, case, "python", batch) for batch in batches]
    cppsim = _engine(bench, case, "cppsim", batches[-1])
    rtlsim = _engine(bench, case, "rtlsim", batches[0])
    qonnx = _qonnx(bench, case, table, batches)
    _add_rows(table, [*python, cppsim, rtlsim, *qonnx])
    _add_work(bench, case, table, cppsim, rtlsim, share_goal=25)
    _add_ratios(table, python[0], qonnx[:1], goal=2)
    _add_ratios(table, python[-1], qonnx[-1:], goal=4)
    _add_ratios(table, cppsim, qonnx, goal=1)
    return table


def _empty_table(bench: Bench, case: Case) -> Table:
    return Table(
        f"Frame rates on {case.label}",
        f"Each tool is called from Python for {bench.seconds:g} CPU seconds, after one call that "
        "compiles and warms it. A call goes from float frames in memory to float outputs, so host "
        "work and starting simulators count. CPU time covers all threads and child processes. "
        f"finnlike's design is folded for {case.target_cycles:,} cycles a frame. A frame matches "
        "if it is within 1e-4 of the largest expected output. hls4ml has its default precision. "
        "Each ratio names the frames a call on both sides.",
    )


def _engine(bench: Bench, case: Case, engine: str, batch: int) -> _Rate:
    accelerator, frames = bench.accelerator(case), case.frames(batch)
    scores, expected = np.asarray(accelerator.run(frames, engine)), case.expected(batch)
    errors = np.abs(scores - expected).max(axis=1)
    matching = float(np.mean(errors <= 1e-4 * np.abs(expected).max()))
    same_class = float(np.mean(scores.argmax(axis=1) == expected.argmax(axis=1)))
    count, wall_start, cpu_start = 0, time.perf_counter(), _cpu_seconds()
    while not count or _cpu_seconds() - cpu_start < bench.seconds:
        accelerator.run(frames, engine)
        count += batch
    wall, cpu = time.perf_counter() - wall_start, _cpu_seconds() - cpu_start
    name = f"finnlike {_ENGINES[engine]}"
    return _Rate(name, batch, count / wall, count / cpu, matching, same_class)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _qonnx(bench: Bench, case: Case, table: Table, batches: Sequence[int]) -> list[_Rate]:
    if not (script := bench.peers.command("qonnx", table)):
        return []
    return [_peer(bench, "qonnx", n, [*script, case.folder, "--batch", n]) for n in batches]


def _hls4ml(bench: Bench, case: Case, table: Table) -> list[_Rate]:
    if not (script := bench.peers.command("hls4ml", table)):
        return []
    batch = len(np.load(case.folder / "input.npy"))
    return [_peer(bench, "hls4ml C simulation", batch, [*script, case.folder, "--frames", batch])]


def _peer(bench: Bench, name: str, batch: int, command: Command) -> _Rate:
    report = json.loads(measure([*command, "--seconds", bench.seconds]).output)
    shares = (report[key] / report["frames"] for key in ("frames_close", "frames_same_argmax"))
    return _Rate(name, batch, report["fps_wall"], report["fps_cpu"], *shares)


def _add_rows(table: Table, rates: Sequence[_Rate]) -> None:
    table.rows += [
        {
            "Tool": rate.name,
            "Frames a call": rate.batch,
            "Frames/s, wall": rate.wall,
            "Frames/s, CPU": rate.cpu,
            "Matching, %": 100 * rate.matching,
            "Same class, %": 100 * rate.same_class,
        }
        for rate in rates
    ]


def _add_work(
    bench: Bench, case: Case, table: Table, cppsim: _Rate, rtlsim: _Rate, share_goal: int
) -> None:
    accelerator = bench.accelerator(case)
    counts = json.loads((accelerator.output_dir / "report/op_and_param_counts.json").read_text())
    products = cppsim.cpu * sum(n for key, n in counts["total"].items() if key.startswith("op_mac"))
    table.note("RTL cycles a CPU second", rtlsim.cpu * accelerator.summary["cycles_per_frame"])
    table.note("C simulation, 10^9 multiply-accumulates a CPU second", products / 1e9)
    if platform.machine() != "x86_64":
        table.left_out.append("the processor's int8 peak, which is measured on x86 only")
        return
    program = bench.scratch / "int8_peak"
    measure(["g++", "-O2", "-march=native", "-o", program, Path(__file__).parent / "int8_peak.cpp"])
    peak = float(measure([program]).output)
    table.note("One core's int8 peak, 10^9 a second", peak / 1e9)
    table.at_least("C simulation's share of that peak, %", 100 * products / peak, share_goal)


def _add_ratios(table: Table, ours: _Rate, peer: Sequence[_Rate], goal: int) -> None:
    for theirs in peer:
        what = f"{ours.name} at {ours.batch:,} / {theirs.name} at {theirs.batch:,}"
        table.at_least(f"{what}, wall", ours.wall / theirs.wall, goal)
        table.at_least(f"{what}, CPU", ours.cpu / theirs.cpu, goal)
