"""What a design costs."""

from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp, HlsForm
from finnlike.dataflow.schedule import Buffered
from finnlike.devices.board import Board
from finnlike.devices.resources import Resources
from finnlike.devices.target import DEFAULT_BACKEND
from finnlike.folding.models import MODELS, hls_op
from finnlike.timing.design_events import least_depth
from finnlike.timing.hls_plan import hls_plan


def op_resources(op: HardwareOp, board: Board, backend: str = DEFAULT_BACKEND) -> Resources:
    return MODELS[backend].op_resources(op, board)


def design_resources(design: Design, board: Board, backend: str = DEFAULT_BACKEND) -> Resources:
    layers = MODELS[backend].layers(design, board).values()
    return sum((layer.resources for layer in layers), Resources())


def shortfall(used: Resources, board: Board, clock_mhz: float) -> str:
    """What the board lacks, to follow the word "needs". Empty if it lacks nothing."""
    missing, have = [board.shortfall(used)], board.dram.bandwidth(clock_mhz)
    if used.bandwidth > have + 1e-6:
        need, more = (bits * clock_mhz / 8000 for bits in (used.bandwidth, used.bandwidth - have))
        missing.append(
            f"{need:.3g} GB/s from external memory, {more:.3g} more than the {board.name} sustains"
        )
    return " and ".join(filter(None, missing))


def fifo_bits(design: Design, backend: str = DEFAULT_BACKEND) -> int:
    """The bits of all FIFOs and their output registers, and of rings beyond their own need."""
    if backend == "hls":
        depths = hls_plan(design).depths.items()
        rings = (layer for layer in design.layers if layer.op.hls_form is HlsForm.RING)
        streams = sum(depth * design.streams[name].bits for name, depth in depths)
        return streams + sum(_slack_bits(hls_op(design, layer)) for layer in rings)
    return sum(_slack_bits(layer.op) for layer in design.layers)


def _slack_bits(op: HardwareOp) -> int:
    if isinstance(op, Fifo):
        return (op.depth + 1) * op.inputs[0].bits
    if "depth" in op.folding and isinstance(source := op.schedule().inputs[0], Buffered):
        return (source.depth - least_depth(source)) * op.inputs[0].bits
    return 0
