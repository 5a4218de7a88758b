"""Runs hardware nodes in the simulator that their `exec_mode` names, and a parent's child."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, helper

from finnlike.compat.nodes.carried import is_converted, is_intact
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.kinds import DOMAIN, PARTITION
from finnlike.compat.nodes.operators import design_in, hardware_ops
from finnlike.core import onnx_exec
from finnlike.core.custom_op import CustomOp
from finnlike.core.execution.executor import Executor
from finnlike.core.execution.prepared_node import Inputs
from finnlike.core.graph import edits
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.integers import IntArray
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import register_custom_op
from finnlike.core.tensor_types import declared_type
from finnlike.errors import InputError

_Kernel = Callable[..., Sequence[NDArray[Any]]]
_SIMULATION = "finnlike.simulation", "Simulation"


def execute_onnx(
    model: ModelWrapper,
    input_dict: Mapping[str, ArrayLike],
    return_full_exec_context: bool = False,
    start_node: NodeProto | None = None,
    end_node: NodeProto | None = None,
) -> dict[str, NDArray[Any]]:
    """Like `finnlike.core.onnx_exec.execute_onnx`, and hardware nodes follow their `exec_mode`.

    A tensor with an integer type is rounded, if its values are within `$ERROR_THRESH` of whole.
    """
    runnable, input_dict = _runnable(model), _under_its_name(model, input_dict)
    for node in filter(None, (start_node, end_node)):
        if runnable is not model and node.domain.startswith(DOMAIN):
            raise InputError(
                f"a simulation runs the whole design, so it cannot start or end at {describe(node)}"
                "; return_full_exec_context gives what each node wrote"
            )
    results = onnx_exec.execute_with(
        _Rounding, runnable, input_dict, return_full_exec_context, start_node, end_node
    )
    for node in model.get_nodes_by_op_type("DebugMarker") if return_full_exec_context else ():
        if node.output[0] in results and (name := attributes(node).get("export_debug_name")):
            results[name] = results[node.output[0]]
    return results


def _under_its_name(model: ModelWrapper, feed: Mapping[str, ArrayLike]) -> Mapping[str, ArrayLike]:
    """The feed, with an unknown name replaced by that of the model's only input.

    Passes rename inputs, and FINN then ignores the old name and computes with zeros.
    """
    inputs = Executor(model).input_names
    if (
        len(inputs) == len(feed) == 1
        and (name := next(iter(feed))) not in model.get_all_tensor_names()
    ):
        warnings.warn(
            f"there is no tensor {name!r}; it goes to the input {inputs[0]!r}", stacklevel=3
        )
        return {inputs[0]: feed[name]}
    return feed


def _runnable(model: ModelWrapper) -> ModelWrapper:
    simulated = any(op.exec_mode(model) for op in hardware_ops(model))
    if is_converted(model) and not is_intact(model):
        Hardware(model)  # It refuses an edit that the nodes would not follow.
    return _Fused(model) if simulated else model


class _Rounding(Executor):
    """An executor that rounds integer tensors, on which scaling in float32 has left noise."""

    def __init__(self, model: ModelWrapper) -> None:
        super().__init__(model)
        self._most_noise = float(os.environ.get("ERROR_THRESH", 1e-2))
        notes = model.graph.quantization_annotation
        types = {note.tensor_name: model.get_tensor_datatype(note.tensor_name) for note in notes}
        is_on = os.environ.get("SANITIZE_QUANT_TENSORS") != "0"
        self._types = {name: each for name, each in types.items() if is_on and each.is_integer()}
        self._made = {name for node in model.graph.node for name in node.output}

    def run_node(self, node: NodeProto, inputs: Inputs) -> list[NDArray[Any]]:
        given = [
            x if x is None or name in self._made else self._whole(name, x)
            for name, x in zip(node.input, inputs, strict=True)
        ]
        return [*map(self._whole, node.output, super().run_node(node, given))]

    def _whole(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        if name not in self._types or values.dtype.kind != "f":
            return values
        whole = np.rint(values)
        if np.array_equal(whole, values):
            return values
        if (far := abs(whole - values) > self._most_noise).any():
            raise InputError(
                f"tensor {name!r} takes {self._types[name]} values, not {values[far][0]}; "
                "correct its data type, or the values"
            )
        warnings.warn(f"the values of {name!r} are rounded to {self._types[name]}", stacklevel=2)
        return np.asarray(whole)


class _Fused(ModelWrapper):
    """The model with one node for all its hardware, since one simulator holds all of it."""

    def __init__(self, model: ModelWrapper) -> None:
        self.hardware = Hardware(model)
        super().__init__(self.hardware.model.model, make_deepcopy=True)
        ops = self.hardware.ops
        outputs = [name for op in ops for name in op.onnx_node.output]
        self.entries = [
            (op, link, name)
            for op in ops
            for link, name in zip(op.facts.inputs, op.onnx_node.input, strict=False)
            if name not in outputs
        ]
        domain, op_type = _SIMULATION
        edits.keep_only(self.graph.node, lambda node: not node.domain.startswith(DOMAIN))
        inputs = [name for *_, name in self.entries]
        self.graph.node.append(helper.make_node(op_type, inputs, outputs, domain=domain))
        edits.sort_nodes(self.graph)
        if model.get_metadata_prop("rtlsim_trace"):
            message = "rtlsim_trace has no effect; Accelerator.pyverilator() gives waveforms"
            warnings.warn(message, stacklevel=4)


class _Simulation(CustomOp):
    batched = True

    def prepare(self, model: ModelWrapper) -> _Kernel:
        assert isinstance(model, _Fused)
        hardware, entries = model.hardware, model.entries
        design, folded = design_in(hardware.dataflow), hardware.folded()
        modes = [op.exec_mode(hardware.model) for op in hardware.ops]
        simulators = {mode: simulator(hardware, mode) for mode in sorted({*modes} - {""})}

        def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
            pairs = zip(entries, inputs, strict=True)
            given = {link.stream: op.as_stream(link, x, design) for (op, link, _), x in pairs}
            # The reference also refuses what the hardware cannot take, such as a wrong index.
            streams: dict[str, dict[str, IntArray]] = {"": design.reference(given)}
            for mode, each in simulators.items():
                seen = each.streams([given[name] for name in design.inputs])
                ports = zip(design.outputs, folded.design.outputs, strict=True)
                streams[mode] = given | seen | {name: seen[port] for name, port in ports}
            results = zip(hardware.ops, modes, strict=True)
            return [y for op, mode in results for y in op.as_tensors(model, streams[mode])]

        return run


def simulator(hardware: Hardware, mode: str) -> Any:
    """The design's simulator for this mode, compiled now or taken from the cache."""
    if mode == "cppsim":
        from finnlike.backend.hls.cppsim import CppSimulator

        return CppSimulator(hardware.folded().code("hls"))
    from finnlike.backend.rtl.rtlsim import RtlSimulator

    return RtlSimulator(hardware.folded().code("rtl"))


class StreamingDataflowPartition(CustomOp):
    """Stands in a parent model for the child model in the file `model`."""

    batched = True

    def get_nodeattr_types(self) -> Mapping[str, tuple[Any, ...]]:
        texts = ("res_estimate", "res_hls", "res_synth", "mem_port", "instance_name")
        numbers = ("partition_id", "device_id", "return_full_exec_context")
        return {
            "model": ("s", True, ""),
            "slr": ("i", False, -1),
            **dict.fromkeys(texts, ("s", False, "")),
            **dict.fromkeys(numbers, ("i", False, 0)),
        }

    def output_types(self, model: ModelWrapper) -> list[tuple[tuple[int, ...], int]]:
        return [declared_type(model, name) for name in self.onnx_node.output]

    def prepare(self, model: ModelWrapper) -> _Kernel:
        child, node = self._child, self.onnx_node
        for ours, theirs in ((node.input, child.graph.input), (node.output, child.graph.output)):
            wanted = [declared_type(model, name).shape for name in ours]
            if (found := [declared_type(child, port.name).shape for port in theirs]) != wanted:
                raise InputError(
                    f"{describe(node)} has tensors of the shapes {wanted} where its child "
                    f"{self.get_nodeattr('model')} has {found}; name the child of this model"
                )
        executor = _Rounding(_runnable(child))

        def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
            results = executor.run(dict(zip(executor.input_names, inputs, strict=True)))
            return [results[name] for name in executor.output_names]

        return run

    @cached_property
    def _child(self) -> ModelWrapper:
        return ModelWrapper(self.get_nodeattr("model"))


register_custom_op(*_SIMULATION, _Simulation)
register_custom_op(DOMAIN, PARTITION, StreamingDataflowPartition)
register_custom_op(QONNX_DOMAIN, "GenericPartition", StreamingDataflowPartition)
