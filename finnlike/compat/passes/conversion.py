"""FINN's passes up to the specialized nodes. The first conversion converts all."""

import os
import warnings
from pathlib import Path
from typing import ClassVar

from onnx import GraphProto, helper

from finnlike.compat.build_root import make_build_dir
from finnlike.compat.nodes import carried, stages
from finnlike.compat.nodes.carried import Notes, is_converted
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.kinds import DOMAIN, PARTITION
from finnlike.compat.nodes.operators import hardware_ops
from finnlike.core.graph import edits
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.transformation import Transformation
from finnlike.transformation.general import GiveUniqueNodeNames


class Implied(Transformation):
    """Leaves the graph as it is, since every design gets what this pass of FINN's would give it.

    Conversion finds the narrowest types, and the hardware for transpositions and transposed
    convolutions. The shell brings the DMA, and every output has TLAST.
    """

    def __init__(self, *arguments: object, **options: object) -> None:
        if arguments or options:
            message = f"the arguments of {type(self).__name__} have no effect: the build decides"
            warnings.warn(message, stacklevel=2)

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        return model, False


class Converting(Transformation):
    """Turns all layers into FINN's hardware nodes. Some conversions also say which nodes."""

    # Of two conversions that want the same node, the first gets it, as in FINN.
    decides: ClassVar[dict[str, bool]] = {}
    old_names: ClassVar[bool] = False
    gives_mem_mode_to: ClassVar[str | None] = None

    def __init__(self, mem_mode: str | None = None, use_rtl_variant: bool | None = None) -> None:
        self._mem_mode = mem_mode if self.gives_mem_mode_to else None
        if use_rtl_variant is not None or mem_mode != self._mem_mode:
            message = f"the argument of {type(self).__name__} has no effect: every layer is written"
            warnings.warn(f"{message} as both HLS and RTL", stacklevel=2)

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        notes = Notes.of(model)
        changes = {key: value for key, value in self.decides.items() if getattr(notes, key) is None}
        if not is_converted(model):
            changes |= {"old_names": self.old_names, "branches_abreast": True}
        model = stages.converted(model, **changes)
        for op in hardware_ops(model):
            if self._mem_mode and op.facts.kind == self.gives_mem_mode_to:
                op.set_nodeattr("mem_mode", self._mem_mode)
        return model, False


class CreateDataflowPartition(Transformation):
    """Moves the hardware nodes into a child model, in a file that the parent's node names."""

    def __init__(self, partition_model_dir: str | os.PathLike[str] | None = None) -> None:
        self._folder = partition_model_dir

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        if model.get_nodes_by_op_type(PARTITION):
            return model, False
        folder = Path(self._folder or make_build_dir("dataflow_partition_")).absolute()
        parent, child = partitioned(model, folder / "partition_0.onnx")
        folder.mkdir(parents=True, exist_ok=True)
        child.save(folder / "partition_0.onnx")
        return parent, False


def partitioned(model: ModelWrapper, path: Path) -> tuple[ModelWrapper, ModelWrapper]:
    """The parent, and the child that it expects at this path."""
    hardware = Hardware(model)
    model, ops = hardware.model, hardware.ops
    written = [name for op in ops for name in op.onnx_node.output]
    read = {
        name: link
        for op in ops
        for name, link in zip(op.onnx_node.input, op.facts.inputs, strict=False)
    }
    inputs = [name for name in read if name not in written]
    outputs = [name for name in written if name not in read]

    child = ModelWrapper(model.model, make_deepcopy=True)
    child.graph = GraphProto(
        name=PARTITION,
        node=[op.onnx_node for op in ops],
        input=filter(None, map(model.get_tensor_valueinfo, inputs)),
        output=filter(None, map(model.get_tensor_valueinfo, outputs)),
        initializer=model.graph.initializer,
        value_info=model.graph.value_info,
        quantization_annotation=model.graph.quantization_annotation,
        metadata_props=model.graph.metadata_props,
    )
    for name in inputs:
        child.set_tensor_datatype(name, read[name].type)
        if len(read[name].shape) == 4:
            child.set_tensor_layout(name, "NHWC")
    carried.seal(child.cleanup())

    parent = carried.without_cargo(model)
    edits.keep_only(parent.graph.node, lambda node: not node.domain.startswith(DOMAIN))
    parent.graph.node.append(
        helper.make_node(
            PARTITION, inputs, outputs, f"{PARTITION}_0", None, DOMAIN, model=str(path)
        )
    )
    return parent.cleanup(), child


class SpecializeLayers(Transformation):
    """Names each node for HLS or RTL by FINN's rules. Every layer is still written as both."""

    def __init__(self, fpgapart: str | None = None) -> None:
        self._part = fpgapart

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(self._part)
        notes = hardware.notes
        preferred = {
            node.unspecialized_name: op.get_nodeattr("preferred_impl_style")
            for node, op in hardware.nodes.items()
        }
        network = stages.network(hardware.source, hardware.dataflow, notes)
        styled = network.nodes(stages.release(notes), preferred)
        styles = {op: node.style for op, node in zip(hardware.nodes.values(), styled, strict=True)}
        for op in hardware.ops:
            if not op.is_specialized:
                op.specialize(styles.get(op, op.style))
        return GiveUniqueNodeNames().apply(hardware.model)
