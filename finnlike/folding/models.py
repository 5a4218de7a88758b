"""What each back end's code takes, in cycles and in cells."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from finnlike.custom_ops.shared.cost_model import OTHER, CostModel, costs_of
from finnlike.custom_ops.shared.estimated import Estimated
from finnlike.custom_ops.shared.hls_costs import USUAL_DEPTH, hls_costs_of, stream_style
from finnlike.custom_ops.shared.styles import buffer_styles
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.recurrence import Recurrence
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp, HlsForm
from finnlike.dataflow.remembered import remembered
from finnlike.devices.board import Board
from finnlike.devices.resources import Resources
from finnlike.timing.hls_plan import Process, hls_plan
from finnlike.timing.latency import latency


@dataclass(frozen=True, eq=False)
class Figures:
    """The cycles and cells of one layer of a sized design."""

    op: HardwareOp  # with the depth that the back end gives it
    cycles: int
    resources: Resources


class Model(Protocol):
    """Predicts the cycles and cells of one back end's code.

    The figures of an operator alone guide folding. Those of a design are reported.
    """

    def op_cycles(self, op: HardwareOp) -> int: ...

    def op_resources(self, op: HardwareOp, board: Board) -> Resources: ...

    def cycles(self, design: Design) -> int: ...

    def latency(self, design: Design) -> int: ...

    def layers(self, design: Design, board: Board) -> Mapping[str, Figures]: ...


class _Rtl:
    def op_cycles(self, op: HardwareOp) -> int:
        return op.cycles

    def op_resources(self, op: HardwareOp, board: Board) -> Resources:
        return _cells(op, costs_of(board.family))

    def cycles(self, design: Design) -> int:
        return design.cycles

    def latency(self, design: Design) -> int:
        return latency(design)

    def layers(self, design: Design, board: Board) -> Mapping[str, Figures]:
        return {
            layer.name: Figures(layer.op, layer.op.cycles, self.op_resources(layer.op, board))
            for layer in design.layers
        }


class _Hls:
    def op_cycles(self, op: HardwareOp) -> int:
        if isinstance(op, Estimated) and not isinstance(op, Recurrence):
            return op.cycles + op.hls_waits
        return Process.of(op, endless=True).cycles

    def op_resources(self, op: HardwareOp, board: Board) -> Resources:
        """The cells of an operator and its input streams. A FIFO costs what it adds to one."""
        costs = hls_costs_of(board.family)
        if isinstance(op, Fifo):
            bits, depth = op.inputs[0].bits, USUAL_DEPTH + op.depth
            deep = costs.stream(depth, bits, _stream_style(depth, bits, op.ram_style))
            more = zip(deep.counts, costs.stream(USUAL_DEPTH, bits).counts, strict=True)
            return Resources(*(max(0, after - before) for after, before in more))
        depth = USUAL_DEPTH + (op.hls_backlog if isinstance(op, Estimated) else 0)
        return sum((costs.stream(depth, port.bits) for port in op.inputs), self._own(op, board))

    def _own(self, op: HardwareOp, board: Board) -> Resources:
        costs = hls_costs_of(board.family)
        if not isinstance(op, Recurrence):
            return _cells(op, costs)
        inner = (figures.resources for figures in self.layers(op.body, board).values())
        return sum(inner, op.own_estimate(costs))

    def cycles(self, design: Design) -> int:
        return hls_plan(design).cycles

    def latency(self, design: Design) -> int:
        return hls_plan(design).latency

    def layers(self, design: Design, board: Board) -> Mapping[str, Figures]:
        """Each layer's figures. A stream counts with its FIFO, else its reader, else writer."""
        plan, costs = hls_plan(design), hls_costs_of(board.family)
        cycles, figures = plan.layer_cycles, {}
        streams = {layer.name: Resources() for layer in design.layers}
        for name, style in hls_stream_styles(design).items():
            owner = design.readers.get(name) or design.writers[name]
            streams[owner.name] += costs.stream(plan.depths[name], design.streams[name].bits, style)
        for layer in design.layers:
            op, used = hls_op(design, layer), streams[layer.name]
            if op.hls_form is not HlsForm.STREAM:
                used += self._own(op, board)
            figures[layer.name] = Figures(op, cycles.get(layer.name, op.cycles), used)
        return figures


MODELS: Mapping[str, Model] = {"rtl": _Rtl(), "hls": _Hls()}


def hls_op(design: Design, layer: Layer) -> HardwareOp:
    """The layer's operator, with the depth that its ring or its stream has in C++."""
    plan = hls_plan(design)
    if layer.op.hls_form is HlsForm.STREAM:
        return layer.op.with_depth(plan.depths[plan.carriers[layer.inputs[0]]])
    return layer.op.with_depth(plan.rings[layer.name]) if layer.name in plan.rings else layer.op


def hls_stream_styles(design: Design) -> dict[str, str]:
    """The memory of each `hls::stream`. It follows a FIFO on it, and a reader into UltraRAM."""
    styles = {}
    for name, depth in hls_plan(design).depths.items():
        wanted, op = "auto", design.readers[name].op if name in design.readers else None
        if isinstance(op, Fifo):
            wanted = op.ram_style
        elif op and not op.has_registers and op.folding.get("ram_style") == "ultra":
            wanted = "ultra"
        styles[name] = _stream_style(depth, design.streams[name].bits, wanted)
    return styles


def _stream_style(depth: int, bits: int, wanted: str) -> str:
    usual = stream_style(depth, bits)
    return wanted if usual != "shifted" and wanted in buffer_styles(depth, bits) else usual


@remembered
def _cells(op: HardwareOp, costs: CostModel) -> Resources:
    if isinstance(op, Estimated):
        return op.cells(costs)
    used = op.resources()
    return replace(used, lut=costs.logic(OTHER, used.lut).lut)
