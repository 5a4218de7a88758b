"""Cuts the arithmetic of a folded design into pipeline stages, across the borders of its layers."""

from dataclasses import replace

from finnlike.clocking.operator_paths import alone, finest_of
from finnlike.clocking.period import Period
from finnlike.clocking.rows import Place, rows
from finnlike.clocking.runs import best_cuts
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.design import Design, Layer


def with_cuts(design: Design, period: Period) -> Design:
    """The design with its registers chosen. A FIFO that is added later only shortens paths."""
    design = replace(design, layers=tuple(_with_grain(layer, period) for layer in design.layers))
    cuts = {
        layer.name: [*finest_of(layer.op, period.delays)]
        for layer in design.layers
        if isinstance(layer.op, Pipelined)
    }
    for row in rows(design, period.delays, to_unknown=period.logic):
        chosen = best_cuts([*map(_constrained, row)], period.logic)
        for place, cut in zip(row, chosen, strict=True):
            if place.number is not None and place.layer.name in cuts:
                cuts[place.layer.name][place.number] = cut
    layers = (
        replace(layer, op=replace(layer.op, cuts="".join(cuts[layer.name])))
        if isinstance(layer.op, Pipelined)
        else layer
        for layer in design.layers
    )
    return replace(design, layers=tuple(layers))


def without_cuts(design: Design) -> Design:
    layers = (
        replace(layer, op=layer.op.uncut()) if isinstance(layer.op, Pipelined) else layer
        for layer in design.layers
    )
    return replace(design, layers=tuple(layers))


def _with_grain(layer: Layer, period: Period) -> Layer:
    op = layer.op
    return layer if isinstance(op, Fifo) else replace(layer, op=alone(op, period).op)


def _constrained(place: Place) -> Stage:
    """The stage as the search may treat it: a FIFO keeps its read register, or its lack of one."""
    op, stage = place.layer.op, place.stage
    if isinstance(op, Fifo) and place.number == 0 and stage.cut is not Register.ALWAYS:
        return stage._replace(cut=Register.NEVER if op.cuts[:1] == "0" else Register.ALWAYS)
    return stage
