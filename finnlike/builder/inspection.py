"""What a model consists of, and everything that would stop its build."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from finnlike.builder.source_model import Datatypes, Shapes, import_source
from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.edits import remove_dead_nodes, subgraphs
from finnlike.core.graph.nodes import describe
from finnlike.core.graph.op_groups import RESHAPING
from finnlike.core.kernels.standard import unknown_operator
from finnlike.core.modelwrapper import ModelWrapper, load_model
from finnlike.core.registry import is_custom_op
from finnlike.core.tensor_types import standard_opset
from finnlike.dataflow.partition import Partition, is_streamlined, read_partition
from finnlike.errors import InputError
from finnlike.runtime.host import edge_types
from finnlike.transformation.cutting import Outputs, end_at, output_names
from finnlike.transformation.importing.checks import check_operator
from finnlike.transformation.importing.classical import is_classical
from finnlike.transformation.lower import LowerToDataflow
from finnlike.transformation.streamline.translation import blockers

# They compute nothing, and stand at every port.
_FREE = {"Cast", *RESHAPING}


@dataclass(frozen=True)
class Inspection:
    facts: dict[str, str]
    blockers: list[str]


def inspect_model(
    path: Path,
    datatypes: Datatypes,
    shapes: Shapes,
    outputs: Outputs = None,
    host_from: str | None = None,
) -> Inspection:
    as_stored = load_model(path)
    facts = {"Nodes": _counted(node.op_type for node in as_stored.graph.node)}
    try:
        model = import_source(as_stored, datatypes, shapes, outputs, host_from)
    except InputError as error:
        if ends := output_names(as_stored.graph, outputs):
            end_at(as_stored.graph, ends)
        # Shapes are unknown past such a node, so only faults of the same kind can be listed.
        others = (fault for name, fault in _unreadable(as_stored) if name not in str(error))
        return Inspection(facts, [str(error), *others])
    for key, tensors in zip(("Inputs", "Outputs"), edge_types(model), strict=True):
        facts[key] = "; ".join(
            f"{name!r} {tensor.dtype}{list(tensor.shape)}{_annotation(model, name)}"
            for name, tensor in tensors.items()
        )
    try:
        partition = read_partition(model.transform(LowerToDataflow()))
    except InputError as error:
        found = [] if is_streamlined(model) else blockers(model)
        return Inspection(facts, found or [str(error)])
    facts["Layers"] = "\n".join(
        f"{layer.name:<18}{layer.op.outputs[0].elements:>10,} x {layer.op.outputs[0].datatype!s:<8}"
        + (f"from {layer.origin!r}" if layer.origin else "")
        for layer in partition.design.layers
    )
    facts["On host"] = _host_work(partition)
    return Inspection(facts, [])


def _host_work(partition: Partition) -> str:
    sides = {"before the fabric": partition.before, "after the fabric": partition.after}
    work = {
        side: _counted(node.op_type for node in nodes if node.op_type not in _FREE)
        for side, nodes in sides.items()
    }
    named = (f"{ops} {side}" for side, ops in work.items() if ops)
    return "; ".join(named) or "only the packing of streams"


def _unreadable(model: ModelWrapper) -> Iterator[tuple[str, str]]:
    """How messages name each node that the importer would refuse on sight, and why it would."""
    remove_dead_nodes(model.graph)
    functions = {(function.domain, function.name) for function in model.model.functions}
    for node in model.graph.node:
        name = describe(node)
        is_expanded = domain_of(node) == "com.microsoft" or is_classical(node)
        if is_expanded or (node.domain, node.op_type) in functions:
            continue
        node.domain = domain_of(node)
        if any(subgraphs(node)):
            yield name, f"{name} is control flow; export the model by tracing"
        elif node.domain and not is_custom_op(node):
            yield name, str(unknown_operator(node))
        try:
            check_operator(node, standard_opset(model))
        except InputError as error:
            yield name, str(error)


def _annotation(model: ModelWrapper, name: str) -> str:
    datatype = model.get_tensor_datatype(name)
    return f" holding {datatype}" if datatype.is_integer() or datatype.is_fixed_point() else ""


def _counted(kinds: Iterable[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in Counter(kinds).most_common())
