"""The host's share of running a design: checking and quantizing inputs, rescaling outputs."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.execution.executor import Executor
from finnlike.core.integers import IntArray, container
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import TensorType, declared_type
from finnlike.dataflow.partition import Partition
from finnlike.errors import InputError
from finnlike.runtime._input_steps import InputSteps, input_steps
from finnlike.runtime.frames import Array, Tensors, frame_shape
from finnlike.transformation.mask_input import takes_minus_infinity


def edge_types(model: ModelWrapper) -> tuple[dict[str, TensorType], dict[str, TensorType]]:
    """The model's inputs, and its outputs."""
    inputs, outputs = (
        {info.name: declared_type(model, info.name) for info in infos}
        for infos in (model.graph.input, model.graph.output)
    )
    return inputs, outputs


def checked(model: ModelWrapper, name: str, values: Array, first: int) -> Array:
    """The values in the input's own container. `first` is the number of their first frame."""
    types = declared_type(model, name), model.get_tensor_datatype(name)
    return _checked_as(*types, model, name, values, first)


def _checked_as(
    tensor: TensorType,
    datatype: DataType,
    model: ModelWrapper,
    name: str,
    values: Array,
    first: int,
) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(tensor.dtype, copy=False)
        if datatype.is_integer() or datatype.is_fixed_point():
            kind, legal = str(datatype), datatype.allowed(values) & (converted == values)
        elif tensor.dtype.kind != "f":
            kind, legal = str(tensor.dtype), converted == values
        elif np.isfinite(converted.min()) and np.isfinite(converted.max()):
            return converted
        else:
            kind, legal = f"finite {tensor.dtype}", np.isfinite(converted)
            if takes_minus_infinity(model, name):
                legal |= converted == -np.inf
    refuse_unless(legal, name, values, tensor, first, f"takes {kind} values")
    return converted


def refuse_unless(
    legal: Array, name: str, values: Array, tensor: TensorType, first: int, rule: str
) -> None:
    if not legal.all():
        where = np.unravel_index(int(np.argmin(legal)), (len(values), *frame_shape(tensor)))
        position = [first + int(where[0]), *map(int, where[1:])]
        value = values.flat[np.argmin(legal)]
        raise InputError(f"input {name!r} {rule}, but holds {value} at {position}")


class Host:
    """The nodes that stay in software: before the design's input streams, and after its outputs."""

    def __init__(self, partition: Partition) -> None:
        self.partition, self.design, model = partition, partition.design, partition.frame
        self.inputs, self.outputs = edge_types(model)
        self.datatypes = {name: model.get_tensor_datatype(name) for name in self.inputs}
        self._model, self._executor = model, Executor(model)

    def accept(self, frames: Tensors, first: int = 0) -> Tensors:
        """The frames in the model's own types. Refuses values that the hardware cannot take."""
        feed = {
            name: _checked_as(tensor, self.datatypes[name], self._model, name, frames[name], first)
            for name, tensor in self.inputs.items()
        }
        for port in self.partition.inputs:
            if port.index_range and math.prod(port.shape) == self.inputs[port.name].size:
                (low, high), values = port.index_range, feed[port.name]
                rule = f"takes indices from {low} to {high}"
                legal = (values >= low) & (values <= high)
                refuse_unless(legal, port.name, values, self.inputs[port.name], first, rule)
        return feed

    def to_streams(self, feed: Tensors) -> list[IntArray]:
        streams = [steps(feed) for steps in self._steps] or self._through_nodes(feed)
        ports = (self.design.streams[name] for name in self.design.inputs)
        return [
            values.astype(container(port.datatype), copy=False)
            for values, port in zip(streams, ports, strict=True)
        ]

    @cached_property
    def _steps(self) -> list[InputSteps]:
        """The staircases that replace the nodes before the input streams, if each has one."""
        if any(port.index_range for port in self.partition.inputs):
            return []
        found = [input_steps(self.partition, self._executor, name) for name in self.design.inputs]
        return [] if None in found else list(filter(None, found))

    def _through_nodes(self, feed: Tensors) -> list[Array]:
        values = self._executor.run_nodes(self.partition.before, feed)
        for port, name in zip(self.partition.inputs, self.design.inputs, strict=True):
            if port.index_range:  # `accept` cannot judge indices that are only part of an input.
                (low, high), indices = port.index_range, values[name]
                if (outside := indices[(indices < low) | (indices > high)]).size:
                    raise InputError(
                        f"a part of input {port.name!r} takes indices from {low} to {high}, "
                        f"but holds {outside[0]}"
                    )
        return [values[name][:, 0] for name in self.design.inputs]

    def from_streams(self, streams: Sequence[IntArray], feed: Tensors) -> Tensors:
        """The model's outputs for the design's streams, each as (frames, *declared shape)."""
        results, frames = self.values_after(streams, feed), len(streams[0])
        return {
            name: np.broadcast_to(results[name], (frames, *tensor.shape))
            for name, tensor in self.outputs.items()
        }

    def values_after(self, streams: Sequence[IntArray], feed: Tensors) -> Tensors:
        """The outputs, and every tensor on the way to them."""
        known = dict(feed)
        if self._reads_host_values:
            known = self._executor.run_nodes(self.partition.before, feed)
        for name, values in zip(self.design.outputs, streams, strict=True):
            known[name] = values.astype(container(self.design.streams[name].datatype))[:, None]
        return self._executor.run_nodes(self.partition.after, known)

    @cached_property
    def _reads_host_values(self) -> bool:
        """Whether an output also depends on work that the host does on the inputs."""
        made = {name for node in self.partition.before for name in node.output}
        read = {name for node in self.partition.after for name in node.input}
        return not made.isdisjoint((read | set(self.outputs)) - set(self.design.outputs))
