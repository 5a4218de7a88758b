"""FINN's hardware nodes, as `getCustomOp` gives them."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import AttributeProto

from finnlike.compat.build_directory.node_files import MEM_MODES
from finnlike.compat.nodes import carried, foreign
from finnlike.compat.nodes.carried import DATAFLOW, FACTS
from finnlike.compat.nodes.facts import Facts, StreamTensor
from finnlike.compat.nodes.kinds import CONVERTER, DOMAIN, FIFO, OLD_TYPES, is_hardware
from finnlike.core.custom_op import CustomOp
from finnlike.core.datatype import DataType
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.integers import IntArray, container
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import register_custom_op
from finnlike.core.tensor_types import declared_type
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import read_partition
from finnlike.errors import InputError, suggestion

_MEMORIES = ("auto", "block", "distributed", "ultra")
_OVER_TAPS = ("VVAU", "Pool", "GlobalAccPool")
# What a folding file may say of a node.
_SETTINGS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("PE", "SIMD", "ports", "tile", "M"), ("i", False, 1)),
    **dict.fromkeys(
        ("parallel_window", "runtime_writeable_weights", "shuffle"), ("i", False, 0, (0, 1))
    ),
    **dict.fromkeys(("ram_style", "ram_style_thresholds"), ("s", False, "auto", _MEMORIES)),
    "resType": ("s", False, "auto", ("auto", "lut", "dsp")),
    "mem_mode": ("s", False, "internal_embedded", MEM_MODES),
    **dict.fromkeys(("inFIFODepths", "outFIFODepths"), ("ints", False, [2])),
    **dict.fromkeys(("impl_style", "mem_port"), ("s", False, "")),
    **dict.fromkeys(
        ("depth", "depth_trigger_bram", "depth_trigger_uram", "deep_pipeline", "pumpedMemory"),
        ("i", False, 0),
    ),
    **dict.fromkeys(("pumpedCompute", "partition_id", "device_id"), ("i", False, 0)),
    "ext_mem_width": ("i", False, 32),
    "slr": ("i", False, -1),
}
# What passes tell each other.
_STATE: dict[str, tuple[Any, ...]] = {
    "exec_mode": ("s", False, "", ("", "cppsim", "rtlsim")),
    "preferred_impl_style": ("s", False, "", ("", "hls", "rtl")),
    "automatic": ("strings", False, []),  # the settings that SetFolding chose
    "cycles_estimate": ("i", False, 0),
    "model": ("s", False, ""),
    **dict.fromkeys(
        ("code_gen_dir_cppsim", "code_gen_dir_ipgen", "ipgen_path", "ip_path", "res_estimate"),
        ("s", False, ""),
    ),
}
_UNLESS_STATED = {
    name: ({int: "i", str: "s", list: "ints"}[type(value)], False, value)
    for name, value in foreign.DEFAULTS.items()
}
_KINDS = {AttributeProto.INT: "i", AttributeProto.INTS: "ints", AttributeProto.STRING: "s"}


class HWCustomOp(CustomOp):
    """A node under one of FINN's names. Unless it is foreign, it stands for layers of a design."""

    batched = True

    @cached_property
    def facts(self) -> Facts:
        for attribute in self.onnx_node.attribute:
            if attribute.name == FACTS:
                return Facts.from_json(attribute.s)
        return foreign.facts_of(self.onnx_node)

    @property
    def is_specialized(self) -> bool:
        return self.onnx_node.domain != DOMAIN

    @property
    def is_plumbing(self) -> bool:
        return self.facts.kind in (FIFO, CONVERTER)

    @property
    def style(self) -> str:
        return self.onnx_node.domain.rpartition(".")[2] if self.is_specialized else self.facts.style

    def specialize(self, style: str) -> None:
        self.onnx_node.op_type = f"{self.facts.kind}_{style}"
        self.onnx_node.domain = f"{DOMAIN}.{style}"

    def settings(self) -> dict[str, Any]:
        """The node's attributes that a folding file could set."""
        return {key: value for key, value in attributes(self.onnx_node).items() if key in _SETTINGS}

    def get_nodeattr_types(self) -> Mapping[str, tuple[Any, ...]]:
        stated = (each for each in self.onnx_node.attribute if each.type in _KINDS)
        own = {each.name: (_KINDS[each.type], True, None) for each in stated}
        if foreign.is_foreign(self.onnx_node):
            own = _UNLESS_STATED | own
        return own | _SETTINGS | _STATE

    def get_nodeattr_def(self, name: str) -> tuple[str, bool, Any, Any]:
        if name not in (known := self.get_nodeattr_types()):
            raise AttributeError(
                f"{describe(self.onnx_node)} has no attribute {name!r}; {suggestion(name, known)}"
            )
        return super().get_nodeattr_def(name)

    def set_nodeattr(self, name: str, value: Any) -> None:
        if foreign.is_foreign(self.onnx_node):
            vars(self).pop("facts", None)
        elif name not in _SETTINGS and name not in _STATE:
            if not np.array_equal(self.get_nodeattr(name), value):
                raise InputError(
                    f"{name} of {describe(self.onnx_node)} follows from the model, and cannot be "
                    "set; change the model before the Infer... conversions"
                )
            return
        if (legal := self.facts.choices.get(name)) and value not in legal:
            raise InputError(
                f"{name} of {describe(self.onnx_node)} must be one of {legal}, not {value!r}"
            )
        whole = self.get_nodeattr_def(name)[0] == "i" and isinstance(value, bool | float)
        super().set_nodeattr(name, int(value) if whole and not value % 1 else value)
        if name in (automatic := self.get_nodeattr("automatic")):
            super().set_nodeattr("automatic", [each for each in automatic if each != name])

    def get_input_datatype(self, ind: int = 0) -> DataType:
        if ind == 1 and self.facts.products:
            return self.get_weight_datatype()
        return self.facts.inputs[ind].type

    def get_output_datatype(self, ind: int = 0) -> DataType:
        return self.facts.outputs[ind].type

    def get_weight_datatype(self) -> DataType:
        return DataType[self.get_nodeattr("weightDataType")]

    def get_accumulator_datatype(self) -> DataType:
        return DataType[self.get_nodeattr("accDataType")]

    def calc_wmem(self) -> int:
        """The words of the weights' memory."""
        weights = self.facts.products // math.prod(self.get_normal_output_shape()[:-1])
        return int(weights // math.prod(self._parallelism()))

    def calc_tmem(self) -> int:
        """The words of the thresholds' memory."""
        channels = self.get_normal_output_shape()[-1]
        return 0 if self.get_nodeattr("noActivation") else int(channels // self._parallelism()[0])

    def get_weightstream_width(self) -> int:
        return math.prod(self._parallelism()) * self.get_weight_datatype().bitwidth()

    def get_normal_input_shape(self, ind: int = 0) -> tuple[int, ...]:
        if self.facts.kind == "MVAU":
            return (*self.get_nodeattr("numInputVectors"), self.get_nodeattr("MW"))
        return tuple(self.facts.inputs[ind].shape)

    def get_normal_output_shape(self, ind: int = 0) -> tuple[int, ...]:
        return tuple(self.facts.outputs[ind].shape)

    def get_folded_input_shape(self, ind: int = 0) -> tuple[int, ...]:
        return folded(self.get_normal_input_shape(ind), self._lanes()[0])

    def get_folded_output_shape(self, ind: int = 0) -> tuple[int, ...]:
        return folded(self.get_normal_output_shape(ind), self._lanes()[1])

    def get_instream_width(self, ind: int = 0) -> int:
        return self._lanes()[0] * self.facts.inputs[ind].type.bitwidth()

    def get_outstream_width(self, ind: int = 0) -> int:
        return self._lanes()[1] * self.get_output_datatype(ind).bitwidth()

    def get_instream_width_padded(self, ind: int = 0) -> int:
        return 8 * math.ceil(self.get_instream_width(ind) / 8)

    def get_outstream_width_padded(self, ind: int = 0) -> int:
        return 8 * math.ceil(self.get_outstream_width(ind) / 8)

    def get_number_output_values(self) -> int:
        return math.prod(self.get_folded_output_shape()[:-1])

    def get_exp_cycles(self) -> int:
        """The cycles for a frame, with a PE or SIMD that is not set taken as 1."""
        if not (self.facts.layers or foreign.is_foreign(self.onnx_node)) or self.is_plumbing:
            return 0
        steps = self.facts.products // math.prod(self._parallelism())
        beats = math.prod(self.get_folded_input_shape()[:-1])
        return int(max(steps, beats, self.get_number_output_values()))

    def output_types(self, model: ModelWrapper) -> list[tuple[tuple[int, ...], int]]:
        links = zip(self.onnx_node.output, self.facts.outputs, strict=True)
        return [(tuple(link.shape), foreign.container_of(model, name)) for name, link in links]

    def infer_node_datatype(self, model: ModelWrapper) -> None:
        for name, link in zip(self.onnx_node.output, self.facts.outputs, strict=True):
            model.set_tensor_datatype(name, link.type)

    def prepare(self, model: ModelWrapper) -> Callable[..., Sequence[NDArray[Any]]]:
        facts = self.facts
        if self.exec_mode(model):
            raise InputError(
                f"{describe(self.onnx_node)} is to be simulated, which takes the execute_onnx of "
                "finn.core.onnx_exec"
            )
        if foreign.is_foreign(self.onnx_node):
            return foreign.function_of(self.onnx_node, model)
        design = design_in(model.get_metadata_prop(DATAFLOW) or "")
        own = Design(tuple(each for each in design.layers if each.name in facts.layers), (), ())

        def run(*inputs: NDArray[Any]) -> list[NDArray[Any]]:
            pairs = zip(facts.inputs, inputs, strict=False)
            given = {link.stream: self.as_stream(link, x, design) for link, x in pairs}
            return self.as_tensors(model, own.reference(given))

        return run

    def exec_mode(self, model: ModelWrapper) -> str:
        whole = model.get_metadata_prop("exec_mode")
        if whole not in (None, "", "rtlsim"):
            raise InputError(f"the model's exec_mode may be 'rtlsim' or empty, not {whole!r}")
        return str(whole or self.get_nodeattr("exec_mode"))

    def as_stream(self, link: StreamTensor, values: NDArray[Any], design: Design) -> IntArray:
        datatype = design.streams[link.stream].datatype
        if not (legal := datatype.allowed(values)).all():
            raise InputError(
                f"{describe(self.onnx_node)} takes {datatype} values, not {values[~legal][0]}"
            )
        return values.reshape(len(values), -1).astype(container(datatype))

    def as_tensors(
        self, model: ModelWrapper, streams: Mapping[str, IntArray]
    ) -> list[NDArray[Any]]:
        tensors = []
        for name, link in zip(self.onnx_node.output, self.facts.outputs, strict=True):
            values = streams[link.stream].reshape(-1, *link.shape)
            scaled = values if link.scale == 1 else values * link.scale
            tensors.append(scaled.astype(declared_type(model, name).dtype, copy=False))
        return tensors

    def _parallelism(self) -> tuple[int, int]:
        """PE and SIMD as the design has them: several taps only of all channels at once."""
        pe, simd, choices = self.get_nodeattr("PE"), self.get_nodeattr("SIMD"), self.facts.choices
        if self.facts.kind not in _OVER_TAPS or not (choices.get("PE") and choices.get("SIMD")):
            return pe, simd
        legal = [(each, 1) for each in choices["PE"]]
        legal += [(choices["PE"][-1], each) for each in choices["SIMD"]]
        return next(pair for pair in legal if math.prod(pair) >= pe * simd)

    def _lanes(self) -> tuple[int, int]:
        """Elements in a beat of the input, and of the output."""
        pe, simd = self._parallelism()
        match self.facts.kind:
            case "MVAU":
                return simd, pe
            case kind if kind in _OVER_TAPS:
                return pe * simd, pe
            case "LabelSelect":
                return pe, 1
            case "Lookup":
                return pe, pe * simd
            case "ConvolutionInputGenerator" if self.get_nodeattr("parallel_window"):
                return self.facts.inputs[0].shape[-1], self.facts.outputs[0].shape[-1]
            case "ConvolutionInputGenerator" | "DownSampler" | "FMPadding" | "StreamingConcat":
                return simd, simd * self.get_nodeattr("ports")
        if self.is_plumbing:
            bits = self.get_input_datatype().bitwidth()
            return self.get_nodeattr("inWidth") // bits, self.get_nodeattr("outWidth") // bits
        return pe, pe


@lru_cache(maxsize=2)
def design_in(dataflow: str) -> Design:
    return read_partition(carried.shared(dataflow)).design


def hardware_ops(model: ModelWrapper) -> list[HWCustomOp]:
    return [HWCustomOp(node) for node in model.graph.node if is_hardware(node)]


def folded(shape: Sequence[int], lanes: int) -> tuple[int, ...]:
    if shape[-1] % lanes:  # Unlike FINN's, a beat may hold several pixels.
        return 1, math.prod(shape) // lanes, lanes
    return *shape[:-1], shape[-1] // lanes, lanes


for _kind, _old_type in OLD_TYPES.items():
    register_custom_op(DOMAIN, _kind, HWCustomOp)
    register_custom_op(DOMAIN, _old_type, HWCustomOp)
    for _style in ("hls", "rtl"):
        register_custom_op(f"{DOMAIN}.{_style}", f"{_kind}_{_style}", HWCustomOp)
