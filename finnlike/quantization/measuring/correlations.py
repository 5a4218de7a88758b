"""How the inputs of a layer's weights move together."""

import math

import numpy as np

from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.kernels.windows import Windows
from finnlike.quantization.structure.layers import WeightedNode

# Only inputs within a block are related. Memory and work grow with the square of this.
_BLOCK = 1536
# A layer with few filters gets smaller blocks, which take about this many entries for each weight.
_ENTRIES_PER_WEIGHT, _LEAST_BLOCK = 32, 256
# Vectors that are drawn for each input of a block, and the limits on their number.
_VECTORS_PER_INPUT, _FEWEST_VECTORS, _MOST_VECTORS = 16, 2048, 8192
# Vectors wait until there are enough for an efficient matrix product.
_BATCH = 512


def has_correlations(layer: WeightedNode) -> bool:
    if layer.node.op_type.startswith("Conv"):
        return layer.node.op_type == "Conv"
    return layer.weights.ndim == 2 and layer.position == 1 and layer.input_axis == -1


class Correlations:
    """Sums of the products of two inputs, over a seeded sample of what the layer reads."""

    def __init__(self, layer: WeightedNode, frames: int) -> None:
        self._layer, self._groups = layer, attributes(layer.node).get("group", 1)
        inputs = layer.weights.size // layer.channels.size
        most = min(max(_ENTRIES_PER_WEIGHT * layer.channels.size, _LEAST_BLOCK), _BLOCK)
        size = math.ceil(inputs / math.ceil(inputs / most))
        self._spans = [slice(first, first + size) for first in range(0, inputs, size)]
        wanted = min(max(_VECTORS_PER_INPUT * size, _FEWEST_VECTORS), _MOST_VECTORS)
        self._per_frame = math.ceil(wanted / frames)
        self._random = np.random.default_rng(0)
        self._waiting: list[Array] = []
        self._sums: list[Array] = [np.zeros((), np.float32)] * len(self._spans)
        self.vectors = 0

    def add(self, frames: Array) -> None:
        vectors = self._drawn(frames)
        self._waiting.append(vectors.reshape(len(vectors), self._groups, -1))
        self.vectors += len(vectors)
        if sum(map(len, self._waiting)) >= _BATCH:
            self._sum_up()

    def blocks(self) -> list[tuple[slice, Array]]:
        """Spans of a filter's inputs, each with its sums as (groups, inputs, inputs)."""
        self._sum_up()
        return list(zip(self._spans, self._sums, strict=True))

    @np.errstate(over="ignore", invalid="ignore")
    def _sum_up(self) -> None:
        if self._waiting:
            for number, span in enumerate(self._spans):
                part = np.concatenate([x[..., span].swapaxes(0, 1) for x in self._waiting], axis=1)
                part = np.ascontiguousarray(part)
                self._sums[number] = self._sums[number] + part.swapaxes(1, 2) @ part
            self._waiting = []

    def _drawn(self, frames: Array) -> Array:
        """A random sample of the vectors that the layer reads, as (vectors, channels, *kernel)."""
        layer, wanted = self._layer, self._per_frame * len(frames)
        if layer.node.op_type == "Conv":
            images = frames.reshape(-1, *frames.shape[1 - layer.weights.ndim :])
            sizes, kernel = images.shape[2:], layer.weights.shape[2:]
            windows = Windows.of_conv(attributes(layer.node), sizes, kernel).view(images, 2)
            vectors, axes = np.moveaxis(windows, 1, len(sizes) + 1), len(sizes) + 1
        else:
            vectors, axes = frames.reshape(-1, frames.shape[-1]), 1
        count = math.prod(vectors.shape[:axes])
        chosen = np.sort(self._random.choice(count, min(count, wanted), replace=False))
        picked: Array = vectors[np.unravel_index(chosen, vectors.shape[:axes])]
        return picked
