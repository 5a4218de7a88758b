"""Holds the forecast against nextpnr on random networks, and fits a family's delays to them."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path

import numpy as np
from onnx import ModelProto

from benchmarks.clock.networks import ordinary_network
from benchmarks.clock.routing import routed
from finnlike import Accelerator, build
from finnlike.clocking.forecast import critical_path
from finnlike.core.modelwrapper import load_model
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import read_partition
from finnlike.devices.catalogue import find_board
from finnlike.devices.delays import Delays
from finnlike.errors import InputError
from tests.networks.generator import random_network

_CLOCKS_MHZ = (50, 75, 100, 125, 150)
# Larger ones take many minutes to route, and smaller ones show only the shell.
_LUTS = range(700, 4000)
_FITTED = ("wire", "lut", "adder", "carry", "spread")


def _odd_network(seed: int) -> tuple[ModelProto, dict[str, str]]:
    net = random_network(seed)
    return net.model(), net.datatypes


# Each gives a model and the types of its inputs. The odd ones are those that test the compiler's
# corners: chains of very narrow layers, many of whose bits never change.
KINDS: dict[str, Callable[[int], tuple[ModelProto, dict[str, str]]]] = {
    "ordinary": lambda seed: (ordinary_network(seed), {}),
    "odd": _odd_network,
}


def designs(work: Path, board: str, kind: str, first: int) -> Iterator[tuple[int, Accelerator]]:
    """Each at the first rate that gives it a suitable size. The clocks take turns."""
    found = 0
    for seed in count(first):
        (model, datatypes), mhz = KINDS[kind](seed), _CLOCKS_MHZ[found % len(_CLOCKS_MHZ)]
        for cycles in (16, 128, 1024, 8192):
            try:
                with warnings.catch_warnings(action="ignore"):
                    built = build(
                        model,
                        work / f"{board}-{kind}-{seed}",
                        board=board,
                        clock_mhz=mhz,
                        target_cycles=cycles,
                        input_datatype=datatypes,
                        verify="none",
                        quiet=True,
                    )
            except InputError:
                continue
            if built.summary["fits"] and built.summary["resources"]["LUT"] in _LUTS:
                found += 1
                yield seed, built
                break


def run(work: Path, board: str, kind: str, first: int, number: int, *, fits: bool) -> None:
    print("| Seed | Layers | LUT | Asked, MHz | Forecast | Routed | Forecast / routed | Closes |")
    print("|--:|--:|--:|--:|--:|--:|--:|---|")
    measured = []
    for seed, built in islice(designs(work, board, kind, first), number):
        summary, report = built.summary, routed(built, work)
        forecast, fmax = summary["fmax_mhz"], report["fmax_mhz"]
        sizes = f"{seed} | {len(summary['layers'])} | {report['resources']['LUT']:,}"
        clocks = f"{summary['clock_mhz']:g} | {forecast:g} | {fmax:.1f} | {forecast / fmax:.2f}"
        print(f"| {sizes} | {clocks} | {'yes' if report['bitstream'] else 'NO'} |", flush=True)
        graph = load_model(next(built.output_dir.rglob("design.onnx")))
        measured.append((read_partition(graph).design, 1000 / fmax))
    if fits:
        delays = fitted(find_board(board).family.delays, measured)
        print("\n" + ", ".join(f"{name}={getattr(delays, name):.3f}" for name in _FITTED))


def fitted(delays: Delays, measured: Sequence[tuple[Design, float]]) -> Delays:
    """The least changed ones that are close to every period. Too short costs far the most."""
    start = np.array([getattr(delays, name) for name in _FITTED])

    def scaled(factors: Sequence[float]) -> Delays:
        return replace(delays, **dict(zip(_FITTED, (start * factors).tolist(), strict=True)))

    def loss(factors: Sequence[float]) -> float:
        trial = scaled(factors)
        ratios = [(critical_path(x, trial).logic + trial.register) / ns for x, ns in measured]
        errors = np.log(ratios) - 0.04
        # Where synthesis removes the longest path, the forecast is far too long at any delays.
        weighted = np.where(errors < 0, 100 * errors**2, np.minimum(errors, 0.3) ** 2)
        return float(np.sum(weighted) + 0.2 * np.sum(np.log(factors) ** 2))

    best = [1.0] * len(_FITTED)
    for step in (1.08, 1.08, 1.04, 1.04, 1.02, 1.01):
        for n in range(len(best)):
            trials = (
                [*best[:n], best[n] * change, *best[n + 1 :]] for change in (1, step, 1 / step)
            )
            best = min(trials, key=loss)
    return scaled(best)
