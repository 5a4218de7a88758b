"""A design without its forks, seen as a skeleton with elementwise functions between its bones.

A *bone* is any other layer, such as a matrix, a window or a sum of two independent streams.
Blocks of one structure have the same skeleton. Their functions differ in form, since each took
the cheapest hardware for its own scales.
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_product import MatrixProduct
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.ratio import Ratio
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.custom_ops.pointwise.square_root import SquareRoot
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.concat import Concat
from finnlike.custom_ops.streams.fork import Fork
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.design import Design, Layer
from finnlike.transformation.lower import forked

_BONES = (
    *(MatrixVector, MatrixProduct, Depthwise, Reduce, Elementwise, Ratio, SquareRoot),
    *(Reorder, Window, Concat),
)
_FUNCTIONS = (Requantize, Threshold, Lookup, Spline)
# Fields in which bones of one shape may differ, besides types and the values of weights.
_FREE = ("pad_value", "bits", "factors", "input_types")


class Flow:
    def __init__(self, design: Design) -> None:
        self._design, self.ports = design, design.streams
        self.layers: list[Layer] = []
        # For the result of a function: the nearest stream that it is a function of.
        self.argument: dict[str, str] = {}
        source: dict[str, str] = {}
        for layer in design.layers:
            inputs = tuple(source.get(name, name) for name in layer.inputs)
            if isinstance(layer.op, Fork) and not layer.pinned:
                source |= dict.fromkeys(layer.outputs, inputs[0])
                continue
            self.layers.append(layer if inputs == layer.inputs else replace(layer, inputs=inputs))
            if (argument := self._argument_of(self.layers[-1])) is not None:
                self.argument[layer.outputs[0]] = argument
        self.outputs = tuple(source.get(name, name) for name in design.outputs)
        self.writers = {name: layer for layer in self.layers for name in layer.outputs}
        self.places = {name: n for n, layer in enumerate(self.layers) for name in layer.outputs}

    def _argument_of(self, layer: Layer) -> str | None:
        op = layer.op
        if layer.pinned:
            return None
        if type(op) in _FUNCTIONS and op.inputs[0].elements == op.outputs[0].elements:
            return layer.inputs[0]
        if type(op) is Elementwise:
            first, second = map(self.trail, layer.inputs)
            return next((name for name in reversed(first) if name in second), None)
        return None

    def trail(self, stream: str, start: str | None = None) -> list[str]:
        """The streams that lead to this one, each a function of the last. Not beyond `start`."""
        names = [stream]
        while names[-1] != start and names[-1] in self.argument:
            names.append(self.argument[names[-1]])
        return names[::-1]

    def between(self, starts: Iterable[str], ends: Iterable[str]) -> list[Layer]:
        """The layers that compute `ends` from `starts`, in order."""
        seen, pending, places = set(starts), list(ends), set()
        while pending:
            if (name := pending.pop()) not in seen and name in self.writers:
                seen.add(name)
                places.add(self.places[name])
                pending += self.writers[name].inputs
        return [self.layers[place] for place in sorted(places)]

    @cached_property
    def ranges(self) -> dict[str, Range]:
        """Proven bounds of each stream. They may be wider than its layer was built for."""
        ranges = {name: Range.of_type(port.datatype) for name, port in self.ports.items()}
        for layer in self.layers:
            if type(layer.op) in (*_BONES, *_FUNCTIONS):
                found = layer.op.output_range(*(ranges[name] for name in layer.inputs))
                limits = ranges[layer.outputs[0]]
                ends = np.clip([found.low, found.high], limits.least, limits.most)
                ranges[layer.outputs[0]] = Range(*ends)
        return ranges

    def with_writers(self, writers: Mapping[str, Layer]) -> Design:
        """The design with other layers for these streams, and without what is then unused."""
        layers, wanted = [], set(self.outputs)
        for old in reversed(self.layers):
            if not wanted.isdisjoint(old.outputs):
                layers.append(writers.get(old.outputs[0], old))
                wanted.update(layers[-1].inputs)
        design = replace(self._design, layers=tuple(layers[::-1]), outputs=self.outputs)
        return forked(design, self.ports.__getitem__)


def shape_of(layer: Layer) -> Hashable:
    """A key that is equal for bones that one operator can stand in for."""
    op = layer.op
    if type(op) not in _BONES or layer.pinned:
        return layer.name
    parts: list[Hashable] = [type(op)]
    for field in fields(op):
        value = getattr(op, field.name)
        if field.name in _FREE or isinstance(value, DataType):
            continue
        if isinstance(value, np.ndarray):
            value = value.shape if field.name == "weights" else tuple(value.ravel().tolist())
        parts.append(value)
    return tuple(parts)
