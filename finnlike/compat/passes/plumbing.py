"""FINN's passes that insert FIFOs and width converters. They show what every design has."""

import warnings
from collections.abc import Iterable
from typing import Any, ClassVar

from onnx import NodeProto

from finnlike.compat.build_directory.config import COMPUTED_FIFOS
from finnlike.compat.nodes.facts import Facts
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.kinds import CONVERTER, FIFO
from finnlike.compat.nodes.operators import folded
from finnlike.compat.nodes.view import hardware_node
from finnlike.compat.passes.conversion import SpecializeLayers
from finnlike.core.graph import edits
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.transformation import Transformation
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_node import element_type
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.transformation.general import GiveUniqueNodeNames


class InsertDWC(Transformation):
    """Shows the width converters that the present folding needs. Every design has them anyway."""

    shown: ClassVar[set[str]] = {CONVERTER}

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model)
        design = hardware.folded().design
        model, graph = hardware.model, hardware.model.graph
        kinds = self.shown | {op.facts.kind for op in hardware.ops if op.is_plumbing}
        for op in (op for op in hardware.ops if op.is_plumbing):
            _bypass(model, op.onnx_node)
        edits.remove_unused_tensors(graph)
        names, nodes = edits.Names(model.get_all_tensor_names()), []
        for op in (op for op in hardware.ops if not op.is_plumbing):
            entering = op.facts.inputs if op.facts.layers else ()
            for position, link in enumerate(entering):
                for kind, stream, plumbing in _plumbing(design, link.stream):
                    if kind not in kinds:
                        continue
                    given, name = op.onnx_node.input[position], names.fresh(f"{stream}_{kind}")
                    widths: dict[str, Any] = {"inWidth": plumbing.inputs[0].bits}
                    widths |= {"outWidth": plumbing.outputs[0].bits}
                    if isinstance(plumbing, Fifo):
                        widths["depth"] = plumbing.depth
                    facts = Facts(kind, [link], [link], choices={"depth": []})
                    lanes = plumbing.inputs[0].lanes
                    widths |= dict.fromkeys(("shape", "normal_shape"), link.shape)
                    widths |= {"dataType": link.datatype, "folded_shape": folded(link.shape, lanes)}
                    node = hardware_node(facts, [given], [name], hardware.notes.old_names, **widths)
                    nodes.append((op.onnx_node.output[0], node))
                    model.set_tensor_shape(name, link.shape, element_type(link.type))
                    model.set_tensor_datatype(name, link.type)
                    op.onnx_node.input[position] = name
        for reader, node in nodes:
            graph.node.insert(next(n for n, x in enumerate(graph.node) if reader in x.output), node)
        return GiveUniqueNodeNames().apply(model)


class InsertFIFO(InsertDWC):
    """Shows the FIFOs between nodes, at their computed depths. Every design has them anyway."""

    shown: ClassVar[set[str]] = {FIFO}

    def __init__(self, create_shallow_fifos: bool = False, *others: object, **more: object) -> None:
        """Shallow FIFOs are shown either way."""
        if others or more:
            message = f"further arguments of {type(self).__name__} have no effect: {COMPUTED_FIFOS}"
            warnings.warn(message, stacklevel=2)


class RemoveShallowFIFOs(InsertFIFO):
    """Shows the FIFOs that the design needs, and no others."""


class SplitLargeFIFOs(InsertFIFO):
    """Shows the FIFOs, each of which has exactly its depth and so gains nothing by a split."""


class InsertAndSetFIFODepths(InsertFIFO):
    shown: ClassVar[set[str]] = {FIFO, CONVERTER}

    def __init__(
        self,
        fpgapart: str | None = None,
        clk_ns: float | None = None,
        *others: object,
        **more: object,
    ) -> None:
        super().__init__(False, *others, **more)
        self._part, self._clock_ns = fpgapart, clk_ns

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(self._part, self._clock_ns)
        model, _ = super().apply(hardware.model)
        return (model, False) if hardware.notes.old_names else SpecializeLayers().apply(model)


def _plumbing(design: Design, stream: str) -> Iterable[tuple[str, str, HardwareOp]]:
    while isinstance((layer := design.readers[stream]).op, Clamp | Fifo | WidthConverter):
        if not isinstance(layer.op, Clamp):
            yield FIFO if isinstance(layer.op, Fifo) else CONVERTER, stream, layer.op
        stream = layer.outputs[0]


def _bypass(model: ModelWrapper, node: NodeProto) -> None:
    given, output = node.input[0], node.output[0]
    for reader in model.find_consumers(output):
        reader.input[:] = [given if name == output else name for name in reader.input]
    edits.keep_only(model.graph.node, lambda other: output not in other.output)
