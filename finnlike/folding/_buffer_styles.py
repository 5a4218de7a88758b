"""Chooses the memories of a design's buffers, once their depths are known."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from finnlike.clocking.operator_paths import alone
from finnlike.custom_ops.shared.styles import buffer_styles
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.dataflow.design import Design
from finnlike.folding._balance import balanced
from finnlike.folding._min_sum import Decision
from finnlike.folding._within_limits import cheapest
from finnlike.folding.budget import Budget


def with_buffer_styles(
    design: Design, budget: Budget, share: float, settled: Collection[str]
) -> Design:
    """The design with the cheapest kind of memory for each FIFO and ring.

    The schedule is the same in any memory. The layers named in `settled` keep theirs.
    """
    board, taken, options = budget.board, budget.cells(design), {}
    limit = budget.period.logic
    decisions: list[Decision] = []
    for layer in design.layers:
        op = layer.op
        if not isinstance(op, Fifo | Reorder) or layer.name in settled:
            continue
        styles = buffer_styles(op.depth, op.inputs[0].bits)
        ops = [replace(op, ram_style=s) for s in styles if s != "ultra" or board.capacity.uram]
        if len(ops) > 1:
            logic = [max(alone(each, budget.period).longest.logic, limit) for each in ops]
            ops = [each for each, late in zip(ops, logic, strict=True) if late == min(logic)]
        cells = np.array([budget.op_cells(each) for each in ops])
        decisions.append(
            budget.decision((len(decisions),), np.zeros((len(ops), 1), np.intp), cells)
        )
        options[layer.name] = ops
        taken -= budget.op_cells(op)
    if not decisions:
        return design
    limits = budget.limits(share, taken)
    solution = balanced(decisions, limits, share, cheapest(decisions, limits)[0])
    chosen = {name: options[name][pick] for name, pick in zip(options, solution.picks, strict=True)}
    layers = (replace(layer, op=chosen.get(layer.name, layer.op)) for layer in design.layers)
    return replace(design, layers=tuple(layers))
