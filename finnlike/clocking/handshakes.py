"""The paths of `ready`, which runs back through a pipeline until it meets a ring."""

from typing import NamedTuple

from finnlike.clocking.operator_paths import cuts_of, stages_of, stalling
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.dataflow.design import Layer
from finnlike.dataflow.hardware_op import Port
from finnlike.devices.delays import Delays


class Ready(NamedTuple):
    """When a stream's `ready` is known, and through which layers it has come."""

    logic: float = 0
    layers: tuple[str, ...] = ()


class Handshake(NamedTuple):
    """What a layer makes of the `ready` at its outputs."""

    stalling: float  # until its own registers have it
    passing: float  # until its inputs have it
    has_ring: bool  # Then the `ready` of its inputs does not depend on that of its outputs.

    @staticmethod
    def of(layer: Layer, delays: Delays) -> "Handshake":
        op, stages = layer.op, stages_of(layer.op, delays)
        if stages:
            cuts = cuts_of(op, stages)
        else:  # An operator of another package is taken for registers as wide as its output.
            cuts = "1" * op.schedule().latency
            stages = [Stage("", 0, op.outputs[0].bits, Register.ALWAYS)] * len(cuts)
        branches = delays.gates(len(layer.outputs) + len(layer.inputs) - 1) / 2
        own = stalling(op, stages, cuts, delays) + branches
        if isinstance(op, Estimated) and op.has_ring:
            return Handshake(own, op.ready_luts * delays.lut, has_ring=True)
        return Handshake(own, ("1" in cuts) * delays.lut + branches, has_ring=False)

    def before(self, layer: Layer, behind: Ready, delays: Delays) -> Ready:
        if self.has_ring:
            return Ready(self.passing, (layer.name,))
        is_long = behind.logic >= delays.plain_ready * delays.lut - 1e-9
        passing = self.passing / (delays.lut_inputs - 1) if is_long else self.passing
        return Ready(behind.logic + passing, (*behind.layers, layer.name))


def from_outside(delays: Delays) -> Ready:
    """The `ready` of an output port. The logic outside is allowed one LUT for it."""
    return Ready(delays.lut)


def to_outside(port: Port, delays: Delays) -> float:
    """The time that an input's source needs for `ready`, if it is like a FIFO."""
    return 2.6 * delays.lut + delays.fan(port.bits) + delays.wire
