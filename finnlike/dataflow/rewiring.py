"""Putting layers into a design's streams."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp


class LayerNames:
    """Hands out names like `Fifo_3` for layers, and `Fifo_3_out` for their streams."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()

    @staticmethod
    def beside(design: Design) -> "LayerNames":
        return LayerNames([*design.streams, *(layer.name for layer in design.layers)])

    def layer(self, op: HardwareOp, inputs: Sequence[str], origin: str = "") -> Layer:
        suffixes = [f"_out{n}" for n in range(len(op.outputs))] if len(op.outputs) > 1 else ["_out"]
        while True:
            name = f"{op.op_type}_{self._counts[op.op_type]}"
            self._counts[op.op_type] += 1
            outputs = tuple(name + suffix for suffix in suffixes)
            if self._taken.isdisjoint((name, *outputs)):
                return Layer(name, op, tuple(inputs), outputs, origin)


def insert(design: Design, chains: Mapping[str, Sequence[HardwareOp]]) -> Design:
    """Puts a chain of operators between each named stream and its reader."""
    names, layers = LayerNames.beside(design), []

    def through_chain(stream: str) -> str:
        for op in chains.get(stream, ()):
            layers.append(names.layer(op, [stream]))
            stream = layers[-1].outputs[0]
        return stream

    for layer in design.layers:
        rewired = replace(layer, inputs=tuple(map(through_chain, layer.inputs)))
        layers.append(rewired)
    outputs = tuple(map(through_chain, design.outputs))
    return replace(design, layers=tuple(layers), outputs=outputs)


def remove(design: Design, names: Iterable[str]) -> Design:
    """Takes out layers that have one input and one output, and change no value."""
    doomed, layers = set(names), []
    source: dict[str, str] = {}
    for layer in design.layers:
        inputs = tuple(source.get(stream, stream) for stream in layer.inputs)
        if layer.name in doomed:
            source[layer.outputs[0]] = inputs[0]
        else:
            layers.append(replace(layer, inputs=inputs))
    outputs = tuple(source.get(stream, stream) for stream in design.outputs)
    return replace(design, layers=tuple(layers), outputs=outputs)


def renamed(design: Design, rename: Callable[[str], str]) -> Design:
    """A composite's body with other names for its layers and streams. Ports' codes are lost."""

    def each(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(map(rename, names))

    layers = (
        replace(x, name=rename(x.name), inputs=each(x.inputs), outputs=each(x.outputs))
        for x in design.layers
    )
    return Design(tuple(layers), each(design.inputs), each(design.outputs))


def body_of(layer: Layer) -> Design | None:
    """A composite's body, with names that can stand beside those of the layer's own design."""
    if not isinstance(layer.op, Composite):
        return None
    return renamed(layer.op.body, lambda name: f"{layer.name}_{name}")
