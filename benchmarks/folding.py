"""How long folding takes, and what its designs cost beside FINN+'s foldings.

Run from the project's root:  python -m benchmarks.folding CORPUS [--finn-results FILE]

CORPUS has a folder for each model, with model.onnx and an about.json that gives `target_cycles` and
perhaps `input_datatype`. FILE has a JSON line for each model that FINN+ built, with `case`,
`max_cycles` and `folding`.

FINN+'s PE and SIMD are set on our matrix and depthwise layers. All else is left to our solver,
which favours FINN+. Both designs are for a Pynq-Z1 at the rate that FINN+ reached, with FIFOs.
"""

import argparse
import json
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from finnlike.builder.source_model import import_source
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import read_partition
from finnlike.devices.catalogue import find_board
from finnlike.errors import InputError
from finnlike.folding import sizing as _sizing
from finnlike.folding.budget import Budget
from finnlike.folding.fifos import pipelined
from finnlike.transformation.lower import LowerToDataflow

_BUDGET = Budget(find_board("Pynq-Z1"), 100)


def _fold(design: Design, cycles: int | None) -> tuple[Design, float, float]:
    """With the CPU seconds of the solver, and of placing registers and sizing FIFOs."""
    sizing = 0.0

    def timed(*arguments: Any) -> Design:
        nonlocal sizing
        start, sized = time.process_time(), pipelined(*arguments)
        sizing += time.process_time() - start
        return sized

    with patch.object(_sizing, "pipelined", timed):
        start = time.process_time()
        sized = _sizing.fold_and_size(design, _BUDGET.board, cycles, _BUDGET.clock_mhz)
    return sized, time.process_time() - start - sizing, sizing


def _with_finn_folding(design: Design, folding: dict[str, dict[str, int]]) -> Design:
    theirs = [values for name, values in folding.items() if name.startswith(("MVAU", "VVAU"))]
    ours = [layer for layer in design.layers if isinstance(layer.op, MatrixVector | Depthwise)]
    pinned = {}
    for layer, values in zip(ours, theirs, strict=True):
        changes: dict[str, Any] = {"pe": values["PE"], "simd": values["SIMD"]}
        pinned[layer] = replace(layer, op=replace(layer.op, **changes), pinned=("PE", "SIMD"))
    return replace(design, layers=tuple(pinned.get(layer, layer) for layer in design.layers))


def _beside_finn(name: str, design: Design, result: dict[str, Any]) -> tuple[str, float]:
    pinned = _with_finn_folding(design, result["folding"])
    cells = [_BUDGET.cells(_fold(each, result["max_cycles"])[0]) for each in (design, pinned)]
    ratio = _BUDGET.cost(cells[0]) / _BUDGET.cost(cells[1])
    counts = " | ".join("{0:,.0f} / {2:.0f} / {4:.0f}".format(*each) for each in cells)
    return f"| {name} | {result['max_cycles']:,} | {counts} | {ratio:.3f} |", ratio


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--finn-results", type=Path, metavar="FILE")
    options = parser.parse_args()
    lines = options.finn_results.read_text().splitlines() if options.finn_results else []
    finn = {each["case"]: each for each in map(json.loads, lines) if each["status"] == "complete"}

    print("| Model | Layers | Solver at the target, CPU s | Pipelining | Solver with no target |")
    print("|---|--:|--:|--:|--:|")
    compared = []
    for file in sorted(options.corpus.glob("*/about.json")):
        name, about = file.parent.name, json.loads(file.read_text())
        try:
            model = import_source(file.with_name("model.onnx"), about.get("input_datatype"), None)
            design = read_partition(LowerToDataflow().apply(model)[0]).design
        except InputError:  # It has yet to be quantized.
            continue
        _, solver, sizing = _fold(design, about.get("target_cycles"))
        seconds = f"{solver:.2f} | {sizing:.2f} | {_fold(design, None)[1]:.2f}"
        print(f"| {name} | {len(design.layers)} | {seconds} |", flush=True)
        if name in finn:
            compared.append(_beside_finn(name, design, finn[name]))
    if compared:
        rows, ratios = zip(*compared, strict=True)
        print("\n| Model | Cycles | Ours: LUT / BRAM / DSP | FINN+'s folding | Ratio of costs |")
        print("|---|--:|--:|--:|--:|", *rows, sep="\n")
        mean = math.prod(ratios) ** (1 / len(ratios))
        print(f"\nGeometric mean {mean:.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
