"""The nodes that FINN would make of a model, and which of our layers does the work of each."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.custom_ops.hosted import is_writable
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.concat import Concat
from finnlike.custom_ops.streams.fork import Fork
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.design import Layer
from finnlike.dataflow.partition import Partition
from finnlike.devices.family import Family

_WINDOWS = "ConvolutionInputGenerator"
_DENSE = ("MatMul", "Gemm", "XnorPopcountMatMul")
_AVERAGES = ("AveragePool", "QuantAvgPool2d")
_RTL_BY_DEFAULT = ("Thresholding", _WINDOWS, "FMPadding")
_QUANTIZERS = ("Quant", "IntQuant", "BipolarQuant", "MultiThreshold", "QuantizeLinear")

# Besides these, v0.9 ends most types in "_Batch".
_OTHER_SPELLINGS = {
    "MVAU": ("MatrixVectorActivation",),
    "VVAU": ("VectorVectorActivation",),
    _WINDOWS: (f"{_WINDOWS}1D",),
    "AddStreams": ("ElementwiseAdd", "ElementwiseAdd_hls"),
}
_RENAMED = {"LabelSelect": {"PE": "SIMD"}, "StreamingConcat": {"SIMD": "PE"}}


@dataclass(frozen=True, eq=False)
class Node:
    """One of FINN's hardware nodes, and the layer of ours that its attributes fold.

    `layer` is None where the work is the host's, or is folded along with another layer.
    """

    kind: str
    number: int  # among its kind
    style: str
    styled_number: int  # among its kind and style
    layer: str | None
    place: str = ""  # the layer that it stands at, or ahead of

    @property
    def renamed(self) -> Mapping[str, str]:
        """FINN's name for a folding attribute to ours, where they differ."""
        return _RENAMED.get(self.kind, {})

    def takes_default(self, attribute: str) -> bool:
        """Whether a default for this attribute applies to the node.

        Our layer may have a PE or SIMD where FINN's node has none, and means another thing.
        """
        if attribute == "SIMD":
            return self.kind in ("MVAU", "VVAU", _WINDOWS, "DownSampler", "StreamingConcat")
        return attribute != "PE" or self.kind not in ("Lookup", "StreamingConcat")

    @property
    def name(self) -> str:
        return f"{self.kind}_{self.style}_{self.styled_number}"

    @property
    def unspecialized_name(self) -> str:
        return f"{self.kind}_{self.number}"

    @property
    def unspecialized_types(self) -> tuple[str, ...]:
        return (self.kind, f"{self.kind}_Batch", *_OTHER_SPELLINGS.get(self.kind, ()))

    @property
    def types(self) -> tuple[str, ...]:
        return (f"{self.kind}_{self.style}", *self.unspecialized_types)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *(f"{kind}_{self.number}" for kind in self.unspecialized_types))


def numbered(found: Iterable[tuple[str, str, str | None, str]]) -> list[Node]:
    """Numbers nodes as FINN does, from each one's kind, style, layer and place, in graph order."""
    counts: Counter[str] = Counter()
    nodes = []
    for kind, style, layer, place in found:
        styled = f"{kind}_{style}"
        nodes.append(Node(kind, counts[kind], style, counts[styled], layer, place))
        counts.update((kind, styled))
    return nodes


@dataclass(frozen=True)
class Release:
    """Where FINN's releases make different nodes of one model, and so number them differently."""

    pools_through_windows: bool
    strides_through_windows: bool
    input_thresholds: bool
    # FINN takes the branches side by side. The files of our first release take each to its end.
    branches_abreast: bool


@dataclass(frozen=True, eq=False)
class Network:
    imported: ModelWrapper
    dataflow: Partition
    standalone_thresholds: bool
    family: Family

    def nodes(self, release: Release, preferred: Mapping[str, str]) -> list[Node]:
        """The nodes that this release would make.

        `preferred` gives "hls" or "rtl" by unspecialized name, by type, or for "all".
        """
        return numbered(_Walk(self, release).styled(preferred))

    def layers(self, release: Release) -> list[Layer]:
        """Our layers, in the order of their nodes."""
        return _Walk(self, release).ordered()

    def release_for(self, mentioned: Sequence[str], preferred: Mapping[str, str]) -> Release:
        """The release whose nodes explain most of these names, and then most of their order."""

        def explained(release: Release) -> tuple[int, int]:
            nodes = enumerate(self.nodes(release, preferred))
            places = {name: place for place, node in nodes for name in node.names}
            found = [places[name] for name in mentioned if name in places]
            return len({*found}), sum(first < second for first, second in pairwise(found))

        return max((Release(*each) for each in product((False, True), repeat=4)), key=explained)


class _Walk:
    def __init__(self, network: Network, release: Release) -> None:
        self._network, self._release = network, release
        self._design = network.dataflow.design
        self._sources = {node.name: node for node in network.imported.graph.node}

    def ordered(self) -> list[Layer]:
        layers = self._design.layers
        if not self._release.branches_abreast:
            return list(layers)
        depths: dict[str, int] = {}  # The most nodes on a way to each stream.
        for layer in layers:
            before = max(depths.get(name, 0) for name in layer.inputs)
            depths |= dict.fromkeys(layer.outputs, before + len([*self._kinds_at(layer)]))
        return sorted(layers, key=lambda layer: depths[layer.outputs[0]])

    def styled(self, preferred: Mapping[str, str]) -> Iterator[tuple[str, str, str | None, str]]:
        counts: Counter[str] = Counter()
        for place in self.ordered():
            for kind, layer in self._kinds_at(place):
                keys = (f"{kind}_{counts[kind]}", kind, "all")
                wish = next((preferred[key] for key in keys if key in preferred), "")
                counts[kind] += 1
                style = self._style(kind, layer, wish)
                yield kind, style, layer.name if layer else None, place.name

    def _kinds_at(self, layer: Layer) -> Iterator[tuple[str, Layer | None]]:
        if self._release.input_thresholds and layer is self._design.layers[0]:
            before = self._network.dataflow.before
            # The host's own Quant only rounds what the model's quantizer has given.
            own = (node for node in before if node.name in self._sources)
            yield from (("Thresholding", None) for node in own if node.op_type in _QUANTIZERS)
        op, source = layer.op, self._source_type(layer)
        if isinstance(op, MatrixVector | Depthwise):
            yield from self._windows(layer)
            # A depthwise layer that is writable has become a matrix for each channel.
            dense = isinstance(op, MatrixVector) and (
                len(op.weights) == 1 or op.weights.shape[2] > 1 or not is_writable(op)
            )
            yield "MVAU" if dense else "VVAU", layer
        elif isinstance(op, Reduce):
            yield from self._reduction(layer, op)
        elif isinstance(op, Lookup) and (source == "Gather" or op.table.shape[2] > 1):
            yield "Lookup", layer
        elif isinstance(op, Threshold | Requantize | Lookup):
            is_of_a_pool = source in ("Trunc", "QuantAvgPool2d")
            if not (is_of_a_pool or self._continues(layer) or self._is_fused(layer)):
                yield "Thresholding", layer
        elif isinstance(op, Elementwise):
            yield "AddStreams" if op.function == "add" else "ElementwiseMul", layer
        elif isinstance(op, Fork):
            yield "DuplicateStreams", layer
        elif isinstance(op, Concat):
            yield "StreamingConcat", layer
        elif isinstance(op, Reorder) and source in ("Resize", "Upsample"):
            yield "UpsampleNearestNeighbour", None

    def _reduction(self, layer: Layer, op: Reduce) -> Iterator[tuple[str, Layer | None]]:
        if op.function == "argmax":
            if op.channels == 1:
                yield "LabelSelect", layer
        elif self._continues(layer):
            return
        elif op.function == "sum" and self._source_type(layer) not in _AVERAGES:
            yield "GlobalAccPool", layer
        elif op.function == "sum" or self._window(layer) or self._release.pools_through_windows:
            yield from self._windows(layer, needed=True)
            yield "Pool", layer
        else:
            # It takes a whole pixel a cycle, whatever its PE says.
            yield "StreamingMaxPool", None

    def _windows(self, layer: Layer, *, needed: bool = False) -> Iterator[tuple[str, Layer | None]]:
        window = self._window(layer)
        if window is None:
            # We need no windows where they tile the image, or where one covers it.
            if needed or self._kernel_size(layer) > 1:
                yield _WINDOWS, None
            return
        if isinstance(op := window.op, Window):
            sides = zip(op.windows, op.stride, op.size, op.dilation, op.image, strict=True)
            if any(op.padding) or any((n - 1) * s + (k - 1) * d >= x for n, s, k, d, x in sides):
                yield "FMPadding", None
            if math.prod(op.size) == 1 and not self._release.strides_through_windows:
                yield "DownSampler", window
                return
        yield _WINDOWS, window

    def _window(self, layer: Layer) -> Layer | None:
        writer = self._design.writers.get(layer.inputs[0])
        if writer and isinstance(writer.op, Reorder):
            own = writer.origin == layer.origin and self._source_type(layer) not in _DENSE
            return writer if own else None
        return writer if writer and isinstance(writer.op, Window) else None

    def _kernel_size(self, layer: Layer) -> int:
        if self._source_type(layer) in _DENSE:  # It may be a lowered convolution.
            windows = self._network.imported.find_producer(self._sources[layer.origin].input[0])
            return math.prod(attributes(windows).get("kernel_size", ())) if windows else 1
        if self._source_type(layer) != "Conv":
            return 1
        weights = self._sources[layer.origin].input[1]
        return math.prod((self._network.imported.get_tensor_shape(weights) or ())[2:])

    def _source_type(self, layer: Layer) -> str:
        return str(self._sources[layer.origin].op_type) if layer.origin in self._sources else ""

    def _continues(self, layer: Layer) -> bool:
        """Whether the layer does the second half of a node: a pool's columns, or a tail's table."""
        writer = self._design.writers.get(layer.inputs[0])
        first_half = Reduce if isinstance(layer.op, Reduce) else Threshold
        return bool(writer and writer.origin == layer.origin and isinstance(writer.op, first_half))

    def _is_fused(self, layer: Layer) -> bool:
        writer = self._design.writers.get(layer.inputs[0])
        return (
            not self._network.standalone_thresholds
            and isinstance(layer.op, Threshold | Requantize | Lookup)
            and writer is not None
            and isinstance(writer.op, MatrixVector | Depthwise)
        )

    def _style(self, kind: str, layer: Layer | None, wish: str) -> str:
        if wish == "hls":
            return "hls"
        if layer and isinstance(layer.op, MatrixVector | Depthwise):
            reader = self._design.readers.get(layer.outputs[0])
            fused = reader is not None and self._is_fused(reader)
            return "rtl" if not fused and self._suits_dsps(layer.op, wish) else "hls"
        return "rtl" if kind in _RTL_BY_DEFAULT else "hls"

    def _suits_dsps(self, op: MatrixVector | Depthwise, wish: str) -> bool:
        """Whether FINN would allow the RTL form of this MVAU or VVAU."""
        if isinstance(op, Depthwise) and self._network.family.dsp.name != "DSP58":
            return False
        fewest, inputs, weights = 2 if wish == "rtl" else 4, op.input_type, op.weight_type
        narrow = int(op.weights.min()) > weights.min()
        return (
            weights.signed()
            and fewest <= weights.bitwidth() <= 8
            and fewest <= inputs.bitwidth() <= 8 + inputs.signed()
            and (narrow or self._network.family.dsp.name != "DSP48E1")
        )
