"""Puts a retrained model on the hardware of an earlier build, so that only the images are new."""

import warnings
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from finnlike.builder import stages
from finnlike.builder._earlier_code import other_hardware
from finnlike.builder.job import hand_over, open_job
from finnlike.builder.options import Options
from finnlike.builder.source_model import Model
from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.graph.edits import Names
from finnlike.core.modelwrapper import ModelWrapper, load_model
from finnlike.core.tensor_types import declared_type
from finnlike.custom_ops.hosted import hosted_fields, is_writable
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.partition import is_streamlined, read_partition
from finnlike.devices.catalogue import stored_board
from finnlike.errors import InputError
from finnlike.folding.clamps import needed_clamps
from finnlike.report.estimates import write_estimate_reports
from finnlike.runtime.accelerator import Accelerator
from finnlike.storage import layout
from finnlike.storage.output_manifest import blaming_edits

_SETTLED = (
    "board",
    "clock_mhz",
    "target_fps",
    "target_cycles",
    "target_latency_cycles",
    "target_latency_ns",
    "writable",
    "separate_blocks",
    "name",
    "input_lanes",
    "output_lanes",
    "frame_sync",
)


def build_on_same_hardware(model: Model, options: Options, folder: Path) -> Accelerator:
    with blaming_edits(folder, layout.READ_BACK):
        earlier = _EarlierBuild(folder)
        with open_job(model, earlier.settled(options)) as job:
            earlier.match_ports(job.source)
            compiled = stages.compile_model(job, job.options.writable)
            # It may have been built with its dead channels, as a build directory is.
            if compiled.whole.design.streams != earlier.dataflow.streams:
                compiled = stages.optimize(compiled, job.target)
            dataflow = compiled.dataflow.design
            folded = stages.adopt(job, compiled, dataflow, earlier.holding(dataflow))
            stages.complete(job, compiled, folded)
            write_estimate_reports(job.work, dataflow, folded.host.design, job.target, {})
        return hand_over(job)


class _EarlierBuild:
    def __init__(self, folder: Path) -> None:
        self._folder, self._summary = folder, Accelerator(folder).summary
        if not (folder / layout.graph("dataflow")).is_file():
            raise self._refusal(
                f"it has no {layout.graph('dataflow')}; build it with save_intermediate_models"
            )
        unfolded, folded = (
            read_partition(load_model(folder / layout.graph(stage)))
            for stage in ("dataflow", "design")
        )
        self.dataflow, self._design, self._ports = unfolded.design, folded.design, folded.inputs

    def match_ports(self, source: ModelWrapper) -> None:
        """Changes the source where it would otherwise get other ports than that build has."""
        if is_streamlined(source):
            return
        for port in self._ports:
            # The first release built the layers behind a ternary port for three codes, not four.
            is_ternary = port.datatype == source.get_tensor_datatype(port.name) == "TERNARY"
            if is_ternary and port.low != [-2]:
                _state_ternary(source, port.name)

    def settled(self, options: Options) -> Options:
        """The options with the earlier build's settings, which they must not give again."""
        if given := [name for name in _SETTLED if getattr(options, name)]:
            raise InputError(f"same_hardware_as already settles {given[0]}; leave that out")
        backend = self._summary["backend"]
        if options.backend not in (backend, None):
            raise InputError(f"same_hardware_as settles the back end as {backend}; leave that out")
        writable = (layer.origin for layer in self.dataflow.layers if is_writable(layer.op))
        cut = self._summary.get("cut", {})
        return replace(
            options,
            outputs=options.outputs or cut.get("outputs"),
            host_from=options.host_from or cut.get("host_from"),
            board=stored_board(self._summary),
            clock_mhz=float(self._summary["clock_mhz"]),
            target_cycles=self._summary["target_cycles"],
            target_latency_cycles=self._summary.get("target_latency_cycles"),
            backend=backend,
            name=self._summary.get("name"),
            frame_sync=self._summary.get("frame_sync"),
            writable=tuple(dict.fromkeys(writable)),
        )

    def holding(self, dataflow: Design) -> Design:
        """The earlier design, with the constants of this one in its hosted memories."""
        folded = {layer.name: layer for layer in self._design.layers}
        for old, new in zip_longest(self.dataflow.layers, dataflow.layers):
            if not (old and new and _wiring(old) == _wiring(new)):
                raise self._refusal(
                    f"it has {_label(new)} where that has {_label(old)}. "
                    "The models must have the same nodes, shapes and types"
                )
            # Blocks that share their hardware have no layers of their own there.
            built = folded.get(old.name, old)
            free = hosted_fields(built.op) if old.name in folded else ()
            free = tuple(x for x in free if getattr(built.op, x).shape == getattr(old.op, x).shape)
            if difference := next(_differences(old, new, free), None):
                raise self._refusal(
                    f"{new.label} {difference}. "
                    "Whatever training may change must be `writable` in the first build"
                )
            if constants := {name: getattr(new.op, name) for name in free}:
                folded[old.name] = replace(built, op=replace(built.op, **constants))
        if (dataflow.inputs, dataflow.outputs) != (self.dataflow.inputs, self.dataflow.outputs):
            raise self._refusal("its inputs or outputs are others")
        self._check_ports(dataflow)
        return replace(self._design, layers=tuple(folded.values()))

    def _check_ports(self, dataflow: Design) -> None:
        clamps = needed_clamps(dataflow)
        for name, port in zip(dataflow.inputs, self._ports, strict=True):
            if port.codes and dataflow.codes.get(name, port.codes) != port.codes:
                raise self._refusal(f"the quantizer of its input {port.name!r} has other levels")
            if name in clamps and not isinstance(self._design.readers[name].op, Clamp):
                warnings.warn(
                    f"the hardware of {self._folder} does not clamp the port of {port.name!r}; "
                    "feed it only codes that its quantizer gives, as the driver does",
                    stacklevel=2,
                )

    def _refusal(self, reason: str) -> InputError:
        return other_hardware(self._folder, reason)


def _state_ternary(model: ModelWrapper, name: str) -> None:
    """Puts a quantizer behind the input, which changes none of its three values."""
    graph = model.graph
    names = Names([*model.get_all_tensor_names(), *(node.name for node in graph.node)])
    result, parameters = names.fresh(f"{name}_ternary"), []
    for role, value in (("scale", 1), ("zero_point", 0), ("bits", 2)):
        parameters.append(names.fresh(f"{result}_{role}"))
        graph.initializer.append(
            numpy_helper.from_array(np.array(value, np.float32), parameters[-1])
        )
    for node in graph.node:
        node.input[:] = [result if each == name else each for each in node.input]
    label, inputs = names.fresh("Quant"), [name, *parameters]
    quantizer = helper.make_node(
        "Quant", inputs, [result], label, None, QONNX_DOMAIN, narrow=1, signed=1
    )
    graph.node.insert(0, quantizer)
    tensor = declared_type(model, name)
    model.set_tensor_shape(result, tensor.shape, tensor.element_type)
    if QONNX_DOMAIN not in model.get_opset_imports():
        model.set_opset_import(QONNX_DOMAIN, 1)


def _label(layer: Layer | None) -> str:
    return layer.label if layer else "no layer"


def _wiring(layer: Layer) -> tuple[object, ...]:
    return layer.name, type(layer.op), layer.inputs, layer.outputs


def _differences(old: Layer, new: Layer, free: tuple[str, ...]) -> Iterator[str]:
    for field in fields(old.op):
        before, after = getattr(old.op, field.name), getattr(new.op, field.name)
        if "folding" in field.metadata:
            continue
        if isinstance(before, Design):
            if [*map(_wiring, before.layers)] != [*map(_wiring, after.layers)]:
                yield f"needs other layers in its {field.name}"
            for pair in zip(before.layers, after.layers, strict=False):
                yield from _differences(*pair, ())
        elif not isinstance(before, np.ndarray):
            if before != after:
                yield f"needs {field.name} {after}, not {before}"
        elif before.shape != after.shape:
            yield f"needs {field.name} of shape {list(after.shape)}, not {list(before.shape)}"
        elif field.name not in free and not np.array_equal(before, after):
            yield f"has other {field.name}"
