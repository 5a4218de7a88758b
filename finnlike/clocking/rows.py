"""Joins the stages of a design's layers into rows, each of which ends in a register."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from finnlike.clocking.operator_paths import capture, crossing, stages_of
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.dataflow.design import Design, Layer
from finnlike.devices.delays import Delays


class Place(NamedTuple):
    """A stage, and where in the design it lies."""

    layer: Layer
    number: int | None  # among the layer's stages, or None for what lies around them
    stage: Stage
    stream: str | None = None  # if it is the way from one layer to the next


def rows(design: Design, delays: Delays, *, to_unknown: float = 0) -> Iterator[list[Place]]:
    """The stages from each port or fixed register to the next, across the borders of layers.

    A layer with several inputs begins with a register, and one with several outputs ends in one.
    So no row branches, and no optional register is in two. `to_unknown` is the delay into a layer
    that states no stages.
    """
    behind: dict[str, list[Place]] = {}  # each stream, since the last such stage

    def ended(name: str, end: Place) -> list[Place]:
        return [*behind.get(name, ()), Place(end.layer, None, crossing(delays), name), end]

    for layer in design.layers:
        op, stages = layer.op, stages_of(layer.op, delays)
        places = [Place(layer, number, stage) for number, stage in enumerate(stages)]
        row: list[Place] = []
        if not stages or (isinstance(op, Estimated) and op.has_ring):
            end = capture(delays) if stages else capture(delays)._replace(delay=to_unknown)
            yield from (ended(name, Place(layer, None, end)) for name in layer.inputs)
        elif len(layer.inputs) > 1:
            yield from (ended(name, places[0]) for name in layer.inputs)
            row, places = _launched(places[0]), places[1:]
        else:
            row = ended(layer.inputs[0], places[0])[:-1]
        for place in places:
            row.append(place)
            if place.stage.cut is Register.ALWAYS:
                yield row
                row = _launched(place)
        behind.update(dict.fromkeys(layer.outputs, row))
    for name in design.outputs:
        if name in design.writers:
            yield ended(name, Place(design.writers[name], None, capture(delays)))


def _launched(register: Place) -> list[Place]:
    stage = register.stage
    return [Place(register.layer, None, Stage(stage.work, stage.launch, 0, Register.NEVER))]


def stages_in(row: Sequence[Place]) -> list[Stage]:
    return [place.stage for place in row]
