"""Cuts a model: at tensors that become its outputs, and at a node from which the host goes on."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches

from onnx import GraphProto, NodeProto, ValueInfoProto

from finnlike.core.graph import edits, op_groups
from finnlike.core.graph.nodes import describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import is_recurrent
from finnlike.dataflow.conversions import converter_for
from finnlike.errors import InputError
from finnlike.transformation.type_walk import QUANTIZERS
from finnlike.transformation.weight_axes import WEIGHTED

Outputs = str | Iterable[str] | None

_KEY = "finnlike.cut"
_QUANTIZING = QUANTIZERS | {"MultiThreshold", "Trunc"}
_ELEMENTWISE = op_groups.POINTWISE | op_groups.BROADCASTING | _QUANTIZING | {"BatchNormalization"}


@dataclass(frozen=True)
class Cut:
    """Where a model is cut. Its metadata keeps this, so that every later step cuts it alike."""

    outputs: list[str] = field(default_factory=list)
    host_from: str | None = None
    starts: list[str] = field(default_factory=list)  # what import has made of that node

    @staticmethod
    def of(model: ModelWrapper) -> "Cut":
        try:
            return Cut(**json.loads(model.get_metadata_prop(_KEY) or "{}"))
        except (TypeError, ValueError):
            raise InputError(f"the model's metadata {_KEY!r} is damaged; remove it") from None

    def store(self, model: ModelWrapper) -> None:
        model.set_metadata_prop(_KEY, json.dumps(asdict(self)))

    def ending_at(self, outputs: list[str], graph: GraphProto) -> "Cut":
        """The cut of a graph that ends at these outputs, and may have lost the host's part."""
        starts = [node.name for node in graph.node if node.name in self.starts]
        return Cut(outputs, self.host_from if starts else None, starts)

    def keywords(self) -> dict[str, str | list[str]]:
        """The keywords of `build` that make this cut."""
        given = {"outputs": self.outputs, "host_from": self.host_from}
        return {key: value for key, value in given.items() if value}


@dataclass(frozen=True, eq=False)
class Split:
    """A model in two parts: the `front` for hardware, and the `rest` for the host.

    The outputs of `front` are all that `rest` and the whole model's outputs need of it.
    """

    front: ModelWrapper
    rest: list[NodeProto]


def output_names(graph: GraphProto, given: Outputs) -> list[str]:
    """The tensors that the user has named, each of which must be a node's result.

    A text is one name, or several between commas.
    """
    made = [name for node in graph.node for name in node.output if name]
    if isinstance(given, str):
        given = [given] if given in made else [word.strip() for word in given.split(",")]
    names = list(dict.fromkeys(given or ()))
    for name in (name for name in names if name not in made):
        results = [node.output[0] for node in graph.node if node.name == name and name]
        hint = (
            f"that is a node, whose result is {results[0]!r}" if results else _nearest(name, made)
        )
        raise InputError(f"no node of the model gives a tensor {name!r}; {hint}")
    return names


def end_at(graph: GraphProto, outputs: Sequence[str]) -> None:
    """Drops all that these tensors do not need, inputs included."""
    infos = (*graph.value_info, *graph.output)
    declared = {info.name: info for info in infos if info.HasField("type")}
    ports = GraphProto(output=[declared.get(name, ValueInfoProto(name=name)) for name in outputs])
    del graph.output[:]
    graph.output.extend(ports.output)
    edits.remove_dead_nodes(graph)
    read = {name for node in graph.node for name in edits.tensors_read(node)}
    edits.keep_only(graph.input, lambda port: port.name in read or port.name in outputs)


class HostStart:
    """The node from which the host goes on. It is looked up before import, which may replace it."""

    def __init__(self, graph: GraphProto, name: str) -> None:
        self._name, self._own = name, {node.name for node in graph.node}
        self._readers = [node.name for node in graph.node if name in node.input]
        self._later = _dependents(_computing(graph), {name})

    def nodes_in(self, imported: GraphProto) -> list[str]:
        """The imported nodes that stand for this one, or else the first that followed it."""
        name, nodes = self._name, _computing(imported)

        new = [node.name for node in nodes if node.name not in self._own]
        parts = {other for other in new if name in self._later and other.startswith(f"{name}_")}
        for wanted in ({name, *parts}, self._later):
            if found := [node.name for node in nodes if node.name in wanted]:
                results = {x for node in nodes if node.name in wanted for x in node.output if x}
                readers = [node.name for node in nodes if not results.isdisjoint(node.input)]
                behind = _dependents(nodes, readers)
                return [other for other in found if other not in behind]
        if name in self._own:
            raise InputError(f"node {name!r} does no work on a frame; start the host at another")
        hint = _nearest(name, [node.name for node in nodes])
        if self._readers:
            hint = f"that is a tensor, which the node {self._readers[0]!r} reads"
        raise InputError(f"no node {name!r} leads to the model's outputs; {hint}")


def split(model: ModelWrapper) -> Split | None:
    """The two parts of an imported model; None if it has no `host_from`."""
    cut, nodes = Cut.of(model), model.graph.node
    if not cut.starts:
        return None
    position = {node.name: number for number, node in enumerate(nodes)}
    if lost := [name for name in cut.starts if name not in position]:
        raise InputError(
            f"the host was to start at node {lost[0]!r}, which the model has lost since; "
            "give --host-from again"
        )
    hosted, first = _dependents(nodes, cut.starts), position[cut.starts[0]]
    hosted |= {node.name for node in weightless_tail(model, hosted) if position[node.name] > first}
    rest = [node for node in nodes if node.name in hosted]
    wanted = {port.name for port in model.graph.output}.union(*(node.input for node in rest))
    constants = edits.constant_names(model.graph)
    crossing = [x for node in nodes if node.name not in hosted for x in node.output if x in wanted]
    if not (crossing := [name for name in crossing if name and name not in constants]):
        raise InputError(
            f"from {describe(rest[0])} on, the host would run the whole model; name a later node"
        )
    front = ModelWrapper(model.model, make_deepcopy=True)
    end_at(front.graph, crossing)
    del front.graph.input[:]
    front.graph.input.extend(model.graph.input)
    # With all the names of the whole, so that no new tensor takes one.
    front.graph.value_info.extend(port for port in model.graph.output if port.name not in crossing)
    edits.keep_only(front.graph.value_info, lambda info: info.name not in crossing)
    Cut().store(front)
    return Split(front, rest)


def weightless_tail(model: ModelWrapper, hosted: Collection[str] = ()) -> list[NodeProto]:
    """The nodes that no layer with weights needs, and that are not its quantized activation.

    Nodes that are `hosted` do not count as layers.
    """
    constants = edits.constant_names(model.graph)
    nodes = [node for node in _computing(model.graph) if node.name not in hosted]
    roots: dict[str, str] = {}  # For a tensor, the layer of which it is an elementwise function.
    needed: set[str] = set()
    layers = {node.name for node in nodes if _has_weights(node, constants)}
    # A table that a layer's results select from, as of anchors, is no embedding.
    tables = {n.name for n in nodes if n.op_type == "Gather" and n.input[0] in constants}
    layers |= tables - _dependents(nodes, layers)
    for node in nodes:
        origins = {roots.get(name) for name in node.input if name and name not in constants}
        if node.name in layers:
            roots[node.output[0]] = node.name
            needed.update(node.output)
        elif node.op_type in _ELEMENTWISE and len(origins) == 1 and (root := origins.pop()):
            roots[node.output[0]] = root
            needed.update(node.output if node.op_type in _QUANTIZING else ())
    tail = []
    for node in reversed(nodes):
        if needed.isdisjoint(filter(None, node.output)):
            tail.append(node)
        else:
            needed.update(node.input)
    return tail[::-1]


def with_their_functions(model: ModelWrapper, names: Collection[str]) -> set[str]:
    """These nodes, and the elementwise ones since the last quantizer, whose work they take over."""
    found, wanted = set(names), set[str]()
    for node in reversed(model.graph.node):
        if node.op_type in _ELEMENTWISE - _QUANTIZING and wanted.intersection(node.output):
            found.add(node.name)
        if node.name in found:
            wanted.update(node.input)
    return found


def _has_weights(node: NodeProto, constants: Collection[str]) -> bool:
    if node.op_type in (*WEIGHTED, "XnorPopcountMatMul"):
        return any(name in constants for name in node.input[:2])
    return is_recurrent(node) or converter_for(node) is not None


def _dependents(nodes: Iterable[NodeProto], starts: Collection[str]) -> set[str]:
    """The names of these nodes, and of all that depend on them."""
    found: set[str] = set()
    reached: set[str] = set()
    for node in nodes:
        if node.name in starts or not reached.isdisjoint(edits.tensors_read(node)):
            found.add(node.name)
            reached.update(filter(None, node.output))
    return found


def _computing(graph: GraphProto) -> list[NodeProto]:
    constants = edits.constant_names(graph)
    return [node for node in graph.node if not constants.issuperset(filter(None, node.output))]


def _nearest(name: str, known: Sequence[str]) -> str:
    near = get_close_matches(name, known, n=1, cutoff=0.5)
    return f"did you mean {near[0]!r}?" if near else f"the last ones are {list(known[-5:])}"
