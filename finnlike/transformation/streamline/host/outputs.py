"""From output ports to the model's outputs."""

import numpy as np
from onnx import TensorProto

from finnlike.core.tensor_types import TensorType
from finnlike.dataflow.hardware_node import element_type
from finnlike.dataflow.partition import HostPort
from finnlike.transformation.streamline.drafting.curves import table_size, values_of
from finnlike.transformation.streamline.host._input_codes import along_stream
from finnlike.transformation.streamline.host.graph import HostGraph
from finnlike.transformation.streamline.host.inputs import nodes_towards, streamed_shape
from finnlike.transformation.streamline.nodes.float32 import is_elementwise_of_codes
from finnlike.transformation.streamline.nodes.mask_operands import mask_in
from finnlike.transformation.streamline.nodes.movement import RESHAPES
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.expression import as_ramp
from finnlike.transformation.streamline.values.forms import (
    Affine,
    Curve,
    Fixed,
    Masked,
    Stream,
    View,
)
from finnlike.transformation.streamline.values.patterns import read_patterns
from finnlike.transformation.streamline.values.pointwise import POINTWISE

# A last activation with a larger table than this costs the host less than it would the fabric.
_LARGEST_FINAL_TABLE = 1 << 16
# Nor does fixed point suit one whose largest value is more than this many times a usual one.
_WIDEST_SPREAD = 1 << 10


class OutputSide:
    """Opens the design's output ports, and adds the host's nodes that read them."""

    def __init__(self, source: Source, host: HostGraph) -> None:
        self._source, self._host = source, host
        self.ports: list[tuple[Stream, str, HostPort]] = []

    def provide(self, name: str, output: str) -> None:
        """Makes a source tensor available on the host, for the sake of this model output."""
        source = self._source
        if not name or name in self._host:
            return
        value = source.value(name)
        source.draft.origin = source.producers[name].name if name in source.producers else ""
        if isinstance(value, Curve) and not self._stays_on_host(name, value):
            value = source.affine(name)
        if isinstance(value, Affine | Curve | Masked):
            scores = any(node.op_type == "Softmax" for node in source.readers[name])
            shown = value.shown if isinstance(value, Masked) else value
            source.proof.require_close(shown, scores=scores)
        if isinstance(value, Affine | Curve | Masked | Fixed):
            self._replay(name, output)
        else:
            node = source.producers[name]
            for each in node.input:
                self.provide(each, output)
            self._host.copy(node)

    def _replay(self, name: str, output: str, *, from_codes: bool = False) -> None:
        """Has the host repeat the model's nodes from the last integers on, which adds no error.

        With `from_codes`, scalings too: a mask's huge factor would show their roundings.
        """
        source, host = self._source, self._host
        if not name or name in host:
            return
        value = source.value(name)
        from_codes = from_codes or mask_in(source, name) is not None
        from_codes = (
            from_codes and name not in source.checkpoints and is_elementwise_of_codes(source, name)
        )
        if isinstance(value, Fixed):
            host.constant(source.executor.constants[name], name, name)
        elif isinstance(value, Affine) and not from_codes:
            self._open(name, output, value)
        else:
            node = source.producers[name]
            for each in node.input:
                self._replay(each, output, from_codes=from_codes and not isinstance(value, Masked))
            host.copy(node)

    def _stays_on_host(self, name: str, curve: Curve) -> bool:
        source = self._source
        if table_size(curve) <= _LARGEST_FINAL_TABLE and not as_ramp(curve.expression):
            # The host has infinities, and keeps the small values of an Exp beside its large ones.
            size = source.proof.probes.size(curve.view, curve.expression)
            return not np.abs(values_of(curve)).max() <= _WIDEST_SPREAD * size
        return source.producers[name].op_type in {*POINTWISE, *RESHAPES, "Transpose"}

    def _open(self, name: str, output: str, value: Affine) -> None:
        source, host, view = self._source, self._host, value.view
        source.draft.origin = source.producers[name].name if name in source.producers else ""
        layout = _as_transposition(view)
        if layout is None:
            view = source.draft.in_order(view)
            layout = _as_transposition(view)
        assert layout is not None, "a stream in the order of some axes is a transposition"
        stream, wanted = view.stream, source.type(name)
        host.types[stream.name] = TensorType((1, stream.elements), element_type(stream.datatype))
        plain = (value.scale == 1).all() and not value.bias.any()
        reader = host.cast(stream.name, wanted.element_type if plain else TensorProto.DOUBLE)
        data = host.reshape(
            host.transpose(host.reshape(reader, layout[0]), layout[1]), wanted.shape
        )
        data = host.arithmetic("Add", host.arithmetic("Mul", data, value.scale), value.bias)
        host.cast(data, wanted.element_type, name)

        datatype, scale, bias = str(stream.datatype), value.scale, value.bias
        if datatype == "BINARY" and (scale == -2 * bias).all():
            datatype, scale, bias = "BIPOLAR", scale / 2, np.zeros(())
        counts, axes = layout
        port = HostPort(
            direction="output",
            number=len(self.ports),
            name=output,
            datatype=datatype,
            shape=streamed_shape(view),
            scale=along_stream(scale, view),
            bias=along_stream(bias, view),
            tensor=name,
            host_nodes=nodes_towards(source, output, name),
            order={"shape": [counts[axis] for axis in axes], "axes": np.argsort(axes).tolist()},
        )
        self.ports.append((stream, reader, port))


def _as_transposition(view: View) -> tuple[list[int], list[int]] | None:
    """A shape for the stream and an order of its axes that give the tensor, if the host may do so.

    An image leaves the fabric pixel by pixel, so only whole axes of one may change places.
    """
    if not view.is_whole:
        return None
    if (order := view.stream_order()) is not None:
        counts, rank = [view.shape[axis] for axis in order], np.argsort(order)
    else:
        nest, *more = read_patterns(view.index, view.stream.elements)
        if len(view.shape) > 2 or more or nest.table is not None or min(nest.strides) < 1:
            return None
        slowest_first = np.argsort(nest.strides)[::-1]
        counts, rank = [nest.counts[loop] for loop in slowest_first], np.argsort(slowest_first)
    return [1, *counts], [0, *(rank + 1).tolist()]
