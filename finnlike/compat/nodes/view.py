"""Shows a dataflow graph as FINN would: its layers gathered into nodes under FINN's names."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper

from finnlike.compat.build_directory.nodes import Network, Node, Release
from finnlike.compat.build_directory.pinning import attributes_of
from finnlike.compat.nodes._described import described
from finnlike.compat.nodes._stream_shapes import stream_shapes
from finnlike.compat.nodes.carried import FACTS
from finnlike.compat.nodes.facts import Facts, StreamTensor
from finnlike.compat.nodes.kinds import DOMAIN, OLD_TYPES, OTHER
from finnlike.core.datatype import DataType
from finnlike.core.graph import edits
from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.integers import container, type_of
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_node import element_type
from finnlike.dataflow.partition import HostPort, read_partition
from finnlike.transformation.general import GiveUniqueNodeNames

# These do the work of the layer that they stand at, though their attributes do not fold it.
_UNFOLDED = ("StreamingMaxPool", "UpsampleNearestNeighbour")
_LAYOUTS = {2: "NC", 3: "NWC", 4: "NHWC"}


@dataclass(eq=False)
class _Group:
    node: Node
    layers: list[Layer] = field(default_factory=list)


def finn_view(network: Network, release: Release, old_names: bool) -> ModelWrapper:
    view = _View(network.dataflow.frame, network.imported, old_names)
    waiting: list[Node] = []
    for group in _groups(view.design, network.nodes(release, {}), network.layers(release)):
        if group.layers:
            view.add(group, waiting)
            waiting = []
        else:
            waiting.append(group.node)
    return view.finished()


def hardware_node(
    facts: Facts, inputs: list[str], outputs: list[str], old_names: bool, **stated: Any
) -> NodeProto:
    op_type = OLD_TYPES[facts.kind] if old_names else facts.kind
    stated |= {"backend": "fpgadataflow", FACTS: facts.as_json()}
    return helper.make_node(op_type, inputs, outputs, domain=DOMAIN, **stated)


def _groups(design: Design, nodes: list[Node], order: list[Layer]) -> list[_Group]:
    """The layers of each node. One that FINN has no node for joins the writer of its only input."""
    groups = [_Group(node) for node in nodes]
    owners = {
        group.node.layer or group.node.place: group
        for group in groups
        if group.node.layer or group.node.kind in _UNFOLDED
    }
    for layer in design.layers:
        if layer.name not in owners:
            writer = design.writers.get(layer.inputs[0])
            if writer is None or len(layer.inputs) > 1:
                groups.append(_Group(Node(OTHER, 0, "rtl", 0, None, layer.name)))
                owners[layer.name] = groups[-1]
            else:
                owners[layer.name] = owners[writer.name]
        owners[layer.name].layers.append(layer)
    position = {layer.name: number for number, layer in enumerate(order)}
    return sorted(groups, key=lambda group: position[group.node.place])


class _View:
    def __init__(self, dataflow: ModelWrapper, source: ModelWrapper, old_names: bool) -> None:
        self._source, self._old_names = source, old_names
        self._model = model = ModelWrapper(dataflow.model, make_deepcopy=True)
        partition = read_partition(model)
        self.design, shapes = partition.design, stream_shapes(partition)
        self._names = edits.Names(model.get_all_tensor_names())
        self._links = {
            name: StreamTensor(name, str(port.datatype), list(shapes[name]))
            for name, port in self.design.streams.items()
        }
        self._tensors = {name: name for name in self._links}
        self._before = [_copy(node) for node in partition.before]
        self._after = [_copy(node) for node in partition.after]
        self._hardware: list[NodeProto] = []
        for name in self.design.inputs:
            self._open_input(name)
        for name, port in zip(self.design.outputs, partition.outputs, strict=True):
            self._open_output(name, port)

    def add(self, group: _Group, passing: list[Node]) -> None:
        """Adds the group's node, behind the `passing` ones, which only hand its first input on."""
        reads = group.layers[0].inputs
        inner = {name for layer in group.layers for name in layer.inputs}
        writes = [name for layer in group.layers for name in layer.outputs if name not in inner]
        inputs = [self._tensors[name] for name in reads]
        for node in passing:
            link, output = self._links[reads[0]], self._names.fresh(f"{node.kind}_out")
            facts = Facts(node.kind, [link], [link], style=node.style)
            stated = described(facts, group.layers, self.design, self._source)
            self._hardware.append(
                hardware_node(facts, inputs[:1], [output], self._old_names, **stated)
            )
            self._declare(output, link)
            inputs[0] = output
        for name in writes:
            if self._tensors[name] == name:
                self._declare(name, self._links[name])
        head, op = group.layers[0], group.layers[0].op
        facts = Facts(
            group.node.kind,
            [self._links[name] for name in reads],
            [self._links[name] for name in writes],
            [layer.name for layer in group.layers],
            group.node.layer,
            group.node.style,
            _choices(head, group.node) if group.node.layer else {},
            _products(head),
        )
        stated = described(facts, group.layers, self.design, self._source)
        if isinstance(op, Lookup) and facts.kind == "Lookup":
            inputs.append(self._table(head, op))
            stated["EmbeddingType"] = str(self._model.get_tensor_datatype(inputs[-1]))
        inputs += (self._constant(f"{head.name}_{x}", y, z) for x, y, z in _arrays(group))
        outputs = [self._tensors[name] for name in writes]
        self._hardware.append(hardware_node(facts, inputs, outputs, self._old_names, **stated))

    def finished(self) -> ModelWrapper:
        model, graph = self._model, self._model.graph
        del graph.node[:]
        graph.node.extend((*self._before, *self._hardware, *self._after))
        edits.remove_dead_nodes(graph)
        for note in graph.quantization_annotation:
            entries = note.quant_parameter_tensor_names
            edits.keep_only(entries, lambda entry: not entry.key.startswith("finnlike_"))
        edits.keep_only(model.model.opset_import, lambda entry: entry.domain != HARDWARE_DOMAIN)
        for domain in (DOMAIN, f"{DOMAIN}.hls", f"{DOMAIN}.rtl"):
            model.set_opset_import(domain, 1)
        return GiveUniqueNodeNames().apply(model.cleanup())[0]

    def _open_input(self, stream: str) -> None:
        """Drops the host's casts and flattening before a port, since FINN's node does those itself.

        That leaves the host a Transpose or a Reshape.
        """
        model, link = self._model, self._links[stream]
        made = {node.output[0]: node for node in self._before}

        def before(name: str, op_type: str) -> str:
            while (node := made.get(name)) and _is_glue(node, op_type):
                name = node.input[0]
            return name

        name = before(before(stream, "Reshape"), "Cast")
        if (node := made.get(name)) and _is_glue(node, "Transpose"):
            node.input[0] = before(node.input[0], "Cast")
            kept = declared_type(model, node.input[0]).element_type
            model.set_tensor_shape(name, declared_type(model, name).shape, kept)
        if list((given := declared_type(model, name)).shape) != link.shape:
            shape, reshaped = self._names.fresh("shape"), self._names.fresh("reshaped")
            model.set_initializer(shape, np.array(link.shape, np.int64))
            model.set_tensor_shape(reshaped, link.shape, given.element_type)
            self._before.append(helper.make_node("Reshape", [name, shape], [reshaped]))
            name = reshaped
        if name not in (port.name for port in model.graph.input):
            model.set_tensor_datatype(name, link.type)
        self._tensors[stream] = name

    def _open_output(self, stream: str, port: HostPort) -> None:
        """Drops the host's casts, reshapes and fixed-point scaling, which FINN's node does."""
        model, link = self._model, self._links[stream]
        readers = {node.input[0]: node for node in self._after if _is_glue(node)}
        chain = [stream]
        while node := readers.get(chain[-1]):
            chain.append(node.output[0])
            if node.output[0] in (each.name for each in model.graph.output):
                break
        steps = [readers[name].op_type for name in chain[:-1]]
        datatype = model.get_tensor_datatype(chain[-1])
        if (
            datatype.is_fixed_point()
            and len(port.scale) == 1
            and not {"Add", "Transpose"} & {*steps}
        ):
            link = replace(link, datatype=str(datatype), scale=port.scale[0])
            taken = len(steps)
        else:
            others = (at for at, each in enumerate(steps) if each not in ("Cast", "Reshape"))
            taken = next(others, len(steps))
        name = chain[taken]
        self._after = [node for node in self._after if node.output[0] not in chain[: taken + 1]]
        self._links[stream] = replace(link, shape=list(declared_type(model, name).shape))
        self._tensors[stream] = name
        model.set_tensor_datatype(name, link.type)

    def _declare(self, name: str, link: StreamTensor) -> None:
        self._model.set_tensor_shape(name, link.shape, element_type(link.type))
        self._model.set_tensor_datatype(name, link.type)
        self._model.set_tensor_layout(name, _LAYOUTS.get(len(link.shape)))

    def _table(self, layer: Layer, op: Lookup) -> str:
        """The model's own table, under its own name, where that is a plain constant."""
        gather = self._source.get_node_from_name(layer.origin)
        name = gather.input[0] if gather else ""
        values = self._source.get_initializer(name)
        if values is not None and values.shape == op.table.shape[1:]:
            return self._constant(name, values, self._source.get_tensor_datatype(name))
        return self._constant(f"{layer.name}_table", op.table[0], op.output_type)

    def _constant(self, name: str, values: NDArray[Any], datatype: DataType) -> str:
        name = self._names.fresh(name)
        narrow = values if values.dtype.kind == "f" else values.astype(container(type_of(values)))
        self._model.set_initializer(name, narrow)
        self._model.set_tensor_datatype(name, datatype)
        return name


def _copy(node: NodeProto) -> NodeProto:
    return NodeProto.FromString(node.SerializeToString())


def _is_glue(node: NodeProto, op_type: str | None = None) -> bool:
    """Whether streamlining added the node, to join the host and a port."""
    return bool(node.name.startswith(f"host_{op_type or node.op_type}"))


def _choices(layer: Layer, node: Node) -> dict[str, list[int]]:
    theirs = {ours: name for name, ours in node.renamed.items()}
    foldings = [op.folding for op in layer.op.foldings()]
    choices = {}
    for ours in sorted(attributes_of(layer.op) - node.renamed.keys()):
        counted = ours in ("PE", "SIMD")
        legal = {int(each[ours]) for each in foldings if counted and ours in each}
        choices[theirs.get(ours, ours)] = sorted(legal)
    return choices


def _products(layer: Layer) -> int:
    op = layer.op
    if isinstance(op, MatrixVector):
        return int(op.inputs[0].elements * op.weights.shape[2])
    return op.inputs[0].elements if isinstance(op, Depthwise) else 0


def _arrays(group: _Group) -> Iterator[tuple[str, NDArray[Any], DataType]]:
    """The weights and thresholds that a node shows, for scripts to read.

    FINN has no form for a falling channel's thresholds, so those are left out.
    """
    for op in (layer.op for layer in group.layers):
        if isinstance(op, MatrixVector | Depthwise):
            weights = op.weights
            yield (
                "weights",
                weights[0] if weights.ndim == 3 and len(weights) == 1 else weights,
                op.weight_type,
            )
        elif isinstance(op, Threshold) and not op.falling.any():
            yield "thresholds", op.thresholds, op.threshold_type
