"""The foldings of a composite: its body at several rates, each sized and timed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import gcd

from finnlike.clocking.forecast import require_in_time
from finnlike.clocking.period import USUAL_PERIOD, ClockError, Period
from finnlike.clocking.registers import without_cuts
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design
from finnlike.dataflow.rewiring import insert, remove
from finnlike.devices.family import Family
from finnlike.errors import InputError
from finnlike.folding._converters import converters
from finnlike.folding.fifos import fifo_on, pipelined
from finnlike.timing.latency import least_period

# A rate is tried only if it is this much slower than the one before.
_SPACING = 1.3


def bare_body(op: Composite) -> Design:
    """The composite's body without the FIFOs, converters and registers of an earlier folding."""
    added = (layer.name for layer in op.body.layers if isinstance(layer.op, Fifo | WidthConverter))
    return without_cuts(remove(op.body, added))


def composite_foldings(
    op: Composite, rates: Sequence[int], fold: Callable[[int], Design], period: Period
) -> Iterator[Composite]:
    """The composite with its body folded for some of these rising `rates`, in cycles a step.

    `fold` gives the body's cheapest folding for a rate. If all miss the clock, the error of the
    closest is raised.
    """
    tried, late = 0, list[ClockError | None]()
    for cycles in rates:
        if cycles >= tried * _SPACING or cycles == rates[-1]:
            tried = cycles
            try:
                yield with_body(op, fold(cycles), period)
                late.append(None)
            except ClockError as error:
                late.append(error)
            except InputError:  # Its streams would be too wide.
                continue
    if late and all(late):
        raise max(filter(None, late), key=lambda error: error.mhz)


def with_body(op: Composite, folded: Design, period: Period = USUAL_PERIOD) -> Composite:
    """Gives a folded body its FIFOs, and the operator its period."""
    ports, chains = folded.streams, {}
    states = slice(0 if op.chained else 1, None)
    for fed, emptied in zip(folded.inputs[states], folded.outputs[states], strict=True):
        source, sink = ports[emptied].lanes, ports[fed].lanes
        chains[emptied] = converters(ports[emptied], (source, gcd(source, sink), sink), period)
    body = pipelined(insert(folded, chains), period, partial(_with_room, family=period.family))
    require_in_time(body, period)
    op = replace(op, body=body, period=0)
    return replace(op, period=max(least_period(body), op.least_period))


def _with_room(body: Design, family: Family) -> Design:
    """The body with FIFOs for a whole step at each port. More room makes nothing later."""
    ends = {name: body.readers[name] for name in body.inputs}
    ends |= {name: body.writers[name] for name in body.outputs}
    depths, chains = {}, {}
    for name, layer in ends.items():
        fifo = fifo_on(body.streams[name], max(2, body.streams[name].beats))
        if isinstance(layer.op, Fifo):
            depths[layer.name] = max(fifo.depth, layer.op.depth)
        else:
            chains[name] = [fifo.for_family(family)]
    layers = (
        replace(x, op=x.op.with_depth(depths[x.name])) if x.name in depths else x
        for x in body.layers
    )
    return insert(replace(body, layers=tuple(layers)), chains)
