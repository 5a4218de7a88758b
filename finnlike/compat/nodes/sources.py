"""The model that a script's graph is compiled from.

FINN's rewrites round in float32, and lower convolutions to forms that say less. So a rewritten
graph keeps the one from before the rewrites, and is compiled from that until the script edits it.
"""

from collections.abc import Callable
from contextvars import ContextVar

from finnlike.compat.nodes import carried
from finnlike.compat.nodes.carried import SOURCE, is_converted
from finnlike.compat.nodes.kinds import PARTITION
from finnlike.core.graph import edits
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.partition import is_streamlined
from finnlike.transformation.import_model import ImportModel

Edit = Callable[[ModelWrapper], ModelWrapper]

# Only the outermost of the passes that call each other looks after the source.
_is_rewriting = ContextVar("is_rewriting", default=False)


def is_compiled(model: ModelWrapper) -> bool:
    return is_streamlined(model) or is_converted(model) or is_parent(model)


def is_parent(model: ModelWrapper) -> bool:
    return bool(model.get_nodes_by_op_type(PARTITION))


def imported(model: ModelWrapper) -> ModelWrapper:
    return model if is_compiled(model) else model.transform(ImportModel())


def has_source(model: ModelWrapper) -> bool:
    return carried.has(model, SOURCE) and carried.is_intact(model)


def rewritten(model: ModelWrapper, rewrite: Edit, *, is_exact: bool = False) -> ModelWrapper:
    """The model after a rewrite that keeps what it computes, with its source looked after.

    A model that has no source yet becomes its own, unless the rewrite `is_exact`.
    """
    if is_streamlined(model):  # An integer graph has had all that a rewrite could do.
        return model
    if _is_rewriting.get() or (is_exact and not carried.has(model, SOURCE)):
        return rewrite(model)
    before, ports = carried.digest(model.cleanup()), _ports(model)
    was_intact = before == carried.sealed_digest(model)
    if is_converted(model) and not was_intact:
        return rewrite(model)
    cargo = carried.unload(model)
    original = None if was_intact or is_parent(model) else ModelWrapper(model.model, True)
    token = _is_rewriting.set(True)
    try:
        model = rewrite(model).cleanup()
    except BaseException:
        carried.load(model, cargo)
        raise
    finally:
        _is_rewriting.reset(token)
    if was_intact:
        carried.load(model, cargo)
    if _ports(model) != ports:
        return model
    if original is not None and carried.digest(model) != before:
        carried.embed(model, SOURCE, carried.as_text(original))
    if carried.has(model, SOURCE):
        carried.seal(model)
    return model


def _ports(model: ModelWrapper) -> list[object]:
    """The inputs' types and shapes, without the batch, which import may shrink in the source."""
    names = [port.name for port in model.graph.input]
    shapes = (model.get_tensor_shape(name) or [] for name in names)
    return [*map(model.get_tensor_datatype, names), *(shape[1:] for shape in shapes)]


def source_of(model: ModelWrapper) -> ModelWrapper:
    """A copy of what there is to compile, with the model's ports, input types and metadata."""
    if not has_source(model):
        return carried.without_cargo(model)
    return like(carried.from_text(model.get_metadata_prop(SOURCE) or ""), model)


def like(source: ModelWrapper, model: ModelWrapper) -> ModelWrapper:
    """Gives the source the model's port names, input types and metadata, in place."""
    name_ports(source, model)
    carried.take_over_metadata(source, model)
    for port in source.graph.input:
        datatype = model.get_tensor_datatype(port.name)
        if datatype != source.get_tensor_datatype(port.name):
            source.set_tensor_datatype(port.name, datatype)
    return source


def name_ports(model: ModelWrapper, other: ModelWrapper) -> None:
    constants = {tensor.name for tensor in other.graph.initializer}
    inputs = (port for port in other.graph.input if port.name not in constants)
    pairs = zip(
        (*model.graph.input, *model.graph.output), (*inputs, *other.graph.output), strict=True
    )
    wanted = {ours.name: theirs.name for ours, theirs in pairs}
    taken = set(edits.tensor_names(model.graph))
    free = edits.Names((*taken, *wanted.values()))
    in_the_way = sorted(taken.intersection(wanted.values()).difference(wanted))
    edits.rename_tensors(model.graph, wanted | {name: free.fresh(name) for name in in_the_way})
    model.cleanup()
