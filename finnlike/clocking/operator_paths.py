"""The paths of one operator by itself, and the way to build it that a period allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from finnlike.clocking.period import Period
from finnlike.clocking.runs import finest_cuts, latest_cuts, runs
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.dataflow.remembered import remembered
from finnlike.devices.delays import Delays

HANDSHAKE = "the handshake"


class Path(NamedTuple):
    logic: float
    work: str


@remembered
def stages_of(op: HardwareOp, delays: Delays) -> Sequence[Stage]:
    """An operator's stages, or none if it states no delays."""
    return op.stages(delays) if isinstance(op, Estimated) else ()


def cuts_of(op: HardwareOp, stages: Sequence[Stage]) -> str:
    return op.registers if isinstance(op, Pipelined) else finest_cuts(stages)


def crossing(delays: Delays) -> Stage:
    """The way from one layer to the next, whose first wire is longer than one inside a layer."""
    return Stage("a stream", delays.wire / 2, 0, Register.NEVER)


def capture(delays: Delays, bits: int = 1) -> Stage:
    """The end of a path in a ring, or in a register outside the design."""
    return Stage("writing a buffer", delays.wire, bits, Register.ALWAYS)


def stalling(op: HardwareOp, stages: Sequence[Stage], cuts: str, delays: Delays) -> float:
    """The delay from `ready` at the output to the operator's register enables and counters."""
    loads = [stage.bits for stage, cut in zip(stages, cuts, strict=True) if cut == "1"]
    loads.append(op.stalled_bits if isinstance(op, Estimated) else 0)
    luts = 1.6 + (op.cycles > 1)
    return luts * delays.lut + delays.fan(max(loads)) + delays.wire


class Alone(NamedTuple):
    """An operator as it would be pipelined between two registers."""

    op: HardwareOp  # with its grain
    stages: Sequence[Stage]
    cuts: str
    longest: Path  # with as many registers as it can have


def alone(op: HardwareOp, period: Period) -> Alone:
    """The operator with the cheapest grain that is in time, or else with the quickest."""
    tried = []
    for grain in op.grains if isinstance(op, Pipelined) else (0,):
        if isinstance(op, Pipelined) and (op.grain, op.cuts) != (grain, ""):
            op = replace(op, grain=grain, cuts="")
        tried.append(_as_it_is(op, period))
        if tried[-1].longest.logic <= period.logic:
            break
    return min(tried, key=lambda each: each.longest.logic)


def _as_it_is(op: HardwareOp, period: Period) -> Alone:
    delays = period.delays
    stages = op.rough_stages(delays) if isinstance(op, Pipelined) else stages_of(op, delays)
    if not (stages and isinstance(op, Estimated)):
        return Alone(op, (), "", Path(0, ""))
    row = [*stages, crossing(delays), capture(delays)]
    row = row if op.has_ring else [crossing(delays), *row]
    own = slice(not op.has_ring, -2)
    slowest = max(runs(row, finest_cuts(row)), key=lambda run: run.logic)
    work = max(row[slowest.first : slowest.last + 1], key=lambda x: max(x.delay, x.beside)).work
    cuts = latest_cuts(row, period.logic)[own]
    paths = [Path(slowest.logic, work), Path(stalling(op, stages, cuts, delays), HANDSHAKE)]
    paths += [Path(logic, name) for name, logic in op.loops(delays).items()]
    return Alone(op, stages, cuts, max(paths))


def with_own_cuts(op: HardwareOp, period: Period) -> HardwareOp:
    """The operator with the registers that it needs by itself, about as in a design."""
    if not isinstance(op, Pipelined):
        return op
    fitted = alone(op, period).op
    assert isinstance(fitted, Pipelined)
    delays = period.delays
    row = [crossing(delays), *fitted.stages(delays), crossing(delays), capture(delays)]
    return replace(fitted, cuts=latest_cuts(row, period.logic)[1:-2])


def finest_of(op: HardwareOp, delays: Delays) -> str:
    return finest_cuts(stages_of(op, delays))
