"""The streams that need a FIFO for the clock's sake."""

from finnlike.clocking.forecast import data_paths, ready_paths
from finnlike.clocking.handshakes import Handshake, Ready, from_outside, to_outside
from finnlike.clocking.period import Period
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.design import Design


def port_places(design: Design) -> set[str]:
    """The ports with neither FIFO nor ring. Each gets one, so that no path joins two ports."""
    fed = {name for name in design.inputs if not _has_ring(design, name)}
    writers = design.writers
    return fed | {
        x for x in design.outputs if not (x in writers and isinstance(writers[x].op, Fifo))
    }


def fifo_places(design: Design, period: Period) -> set[str]:
    """The streams at the ports, and those on which data or `ready` would come too late."""
    delays, limit = period.delays, period.logic
    late = (path for path in data_paths(design, delays) if path.logic > limit)
    crossed = {name for path in late for name in path.streams if name in design.readers}
    places = port_places(design) | {name for name in crossed if not _has_ring(design, name)}
    if not places and all(path.logic <= limit for path in ready_paths(design, delays)):
        return places
    return _with_ready_cut(design, period, places)


def _has_ring(design: Design, name: str) -> bool:
    op = design.readers[name].op if name in design.readers else None
    return isinstance(op, Estimated) and op.has_ring


def _with_ready_cut(design: Design, period: Period, places: set[str]) -> set[str]:
    delays = period.delays
    ready = dict.fromkeys(design.outputs, from_outside(delays))
    for layer in reversed(design.layers):
        handshake = Handshake.of(layer, delays)
        # Even a FIFO before this layer must get its `ready` in time.
        onward = (handshake.passing + to_outside(port, delays) for port in layer.op.inputs)
        needs = max([handshake.stalling, *(() if handshake.has_ring else onward)])
        if not isinstance(layer.op, Fifo):
            allowed = max(0, period.logic - needs)
            places |= {name for name in layer.outputs if ready[name].logic > allowed}
        behind = max(Ready() if name in places else ready[name] for name in layer.outputs)
        ready.update(dict.fromkeys(layer.inputs, handshake.before(layer, behind, delays)))
    # The `ready` of a ring may take a LUT.
    spare = (
        (name, period.logic - to_outside(design.streams[name], delays)) for name in design.inputs
    )
    return places | {name for name, time in spare if ready[name].logic > max(0, time)}
