"""Brings a model, as any exporter wrote it, into the one form that the compiler reads."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from onnx import GraphProto, NodeProto, ValueInfoProto, helper

from finnlike.core.graph import edits
from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.nodes import describe
from finnlike.core.graph_tools import merge_common_subexpressions
from finnlike.core.kernels.standard import KERNEL_ERRORS
from finnlike.core.local_functions import inline_functions
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.transformation import Transformation
from finnlike.errors import InputError
from finnlike.transformation.cutting import Cut, HostStart, Outputs, end_at, output_names
from finnlike.transformation.importing import checks
from finnlike.transformation.importing.batch import shrink_batch
from finnlike.transformation.importing.branches import taken_branch
from finnlike.transformation.importing.channels_last import expand_channels_last
from finnlike.transformation.importing.classical import expand_classical
from finnlike.transformation.importing.einsum import expand_einsum
from finnlike.transformation.importing.group_norms import GROUP_NORMS, expand_group_norm
from finnlike.transformation.importing.identities import bypass_identities
from finnlike.transformation.importing.inputs import fix_input_shapes
from finnlike.transformation.importing.open_batch import (
    USUAL_ROWS,
    check_rows_stay_apart,
    keep_batch_in_squeezes,
    other_row_counts,
)
from finnlike.transformation.importing.opsets import settle_opsets, upgrade
from finnlike.transformation.importing.qoperators import expand_qoperator
from finnlike.transformation.importing.recurrent import expand_recurrent
from finnlike.transformation.importing.rewriter import Rewriter
from finnlike.transformation.importing.scatters import SCATTERS, expand_scatter
from finnlike.transformation.importing.selections import pad_selections
from finnlike.transformation.importing.spellings import expand_gemm, respell
from finnlike.transformation.type_walk import TypeWalk

__all__ = ["ImportModel"]

# Standard operators that the compiler takes only in the simpler ones that import makes of them.
REWRITTEN = frozenset({"Einsum", *GROUP_NORMS, *SCATTERS})
_EXPANSIONS = (expand_qoperator, expand_gemm, expand_channels_last, expand_einsum, expand_classical)


class ImportModel(Transformation):
    """Normalises a model without changing what it computes for a frame. Afterwards:

    1. Nodes are sorted, live and uniquely named. The model's own names and annotations are kept.
    2. Local functions are inlined, and Identity, Dropout and DebugMarker are gone where possible.
       So is a node that repeats an earlier one, and an If whose condition is constant.
    3. Whatever is constant is an initializer, except quantizers and what follows them.
    4. The batch axis is 1, and every tensor has its true, fixed shape and element type.
    5. Standard operators are at opset 13 or later. QONNX's are in `qonnx.custom_op.general`.
    6. Integer operators such as QLinearConv are float operators between quantizers.
    7. Einsum, group and instance normalization, scatters with constant indices, qonnx's
       channels-last nodes and scikit-learn's scalers and labels are written in simpler operators.

    A symbolic first axis must be a batch, whose rows no node mixes.
    `input_shapes` sets the shapes of inputs, by name, that have symbolic axes besides the batch.
    `outputs` names tensors to end the model at. `host_from` names the node from which the host is
    to run it. A NonMaxSuppression then fills the outputs up to a fixed size.
    A model that cannot be brought into this form raises InputError.
    """

    def __init__(
        self,
        input_shapes: Mapping[str, Sequence[int]] | None = None,
        *,
        outputs: Outputs = None,
        host_from: str | None = None,
    ) -> None:
        self._input_shapes = dict(input_shapes or {})
        self._outputs, self._host_from = outputs, host_from

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        graph = model.graph
        checks.check_stored_data(model.model)
        inline_functions(model.model)
        edits.remove_static_inputs(model.model)
        if outputs := output_names(graph, self._outputs):
            name_nodes_of_whole(graph, outputs)
            end_at(graph, outputs)
            Cut.of(model).ending_at(outputs, graph).store(model)
        edits.remove_dead_nodes(graph)
        checks.check_wiring(graph)
        edits.sort_nodes(graph)
        _name_nodes(graph)
        edits.remove_unused_tensors(graph)
        checks.check_initializers(graph)

        batch, open_inputs = fix_input_shapes(graph, self._input_shapes)
        start = None if self._host_from is None else HostStart(graph, self._host_from)
        if start:
            pad_selections(model, _rewrite_nodes)
        if open_inputs and batch == 1:
            walk = _rewrite_for_open_batch(model, open_inputs)
        else:
            walk = _rewrite_nodes(model)
        if batch > 1:
            shrink_batch(walk, batch)
        if batch > 1 or any(node.op_type in SCATTERS for node in graph.node):
            walk = _rewrite_nodes(model, one_frame=True)
        checks.check_parameters(walk)

        bypass_identities(model)
        merge_common_subexpressions(model)
        _drop_unused_domains(model)
        model.cleanup()
        graph.value_info.sort(key=lambda info: info.name)  # The same after a second import.
        checks.check_annotations(model)
        if start:
            starts = start.nodes_in(graph)
            replace(Cut.of(model), host_from=self._host_from, starts=starts).store(model)
        return model, False


def name_nodes_of_whole(graph: GraphProto, outputs: Sequence[str]) -> None:
    """Names the nodes before a cut at these tensors, so that they get the same names as uncut."""
    graph.output.extend(ValueInfoProto(name=name) for name in outputs)
    edits.remove_dead_nodes(graph)
    edits.sort_nodes(graph)
    _name_nodes(graph)
    del graph.output[len(graph.output) - len(outputs) :]


def _name_nodes(graph: GraphProto) -> None:
    names = edits.Names(node.name for node in graph.node)
    seen = set()
    for position, node in enumerate(graph.node):
        if not node.name or node.name in seen:
            node.name = names.fresh(node.name or f"{node.op_type}_{position}")
        seen.add(node.name)


def _rewrite_for_open_batch(model: ModelWrapper, inputs: list[str]) -> TypeWalk:
    """Runs `_rewrite_nodes`, and checks that these inputs' symbolic first axis is a batch."""
    many = _walk_with_rows(model, inputs, USUAL_ROWS)
    if many and keep_batch_in_squeezes(model, many):
        many = _walk_with_rows(model, inputs, USUAL_ROWS)
    source = model if many else ModelWrapper(model.model, make_deepcopy=True)
    one = _rewrite_nodes(model)
    # A model that takes no other size, as behind a Reshape to [1, -1], has no rows to mix.
    if many := many or _walk_with_rows(source, inputs, other_row_counts(one)):
        check_rows_stay_apart(one, many, inputs)
    return one


def _walk_with_rows(
    model: ModelWrapper, inputs: list[str], counts: Iterable[int]
) -> TypeWalk | None:
    """The walk over a copy of the model, with the first of these row counts that it takes."""
    for rows in counts:
        wider = ModelWrapper(model.model, make_deepcopy=True)
        for port in wider.graph.input:
            if port.name in inputs:
                port.type.tensor_type.shape.dim[0].dim_value = rows
        with suppress(InputError, AssertionError):  # The latter is how FINN's operators refuse.
            return _rewrite_nodes(wider)
    return None


def _rewrite_nodes(model: ModelWrapper, *, one_frame: bool = False) -> TypeWalk:
    """Rewrite each node knowing the shapes and constants before it, and trust no declared shape.

    Rewrites that lose track of the batch axis wait until the model is known to be for `one_frame`.
    """
    graph = model.graph
    del graph.value_info[:]
    for port in graph.output:
        port.ClearField("type")
    source_opset = settle_opsets(model)
    walk = TypeWalk(model, fold=True)
    nodes = list(graph.node)
    used = {name for node in nodes for name in edits.tensors_read(node)} | {
        port.name for port in graph.output
    }
    rewriter = Rewriter(walk, edits.Names(node.name for node in nodes))
    del graph.node[:]
    for node in nodes:
        if not (one_frame and expand_scatter(node, rewriter)):
            _rewrite(node, rewriter, source_opset, used)
    walk.drop_folded()
    edits.remove_dead_nodes(graph)
    for port in graph.output:
        tensor = walk.type_of(port.name)
        port.type.CopyFrom(helper.make_tensor_type_proto(tensor.element_type, tensor.shape))
    return walk


def _rewrite(node: NodeProto, rewriter: Rewriter, source_opset: int, used: set[str]) -> None:
    if node.domain or domain_of(node):  # An absent field stays so, as the file has it.
        node.domain = domain_of(node)
    try:
        checks.check_operator(node, source_opset)
        if checks.is_if(node):
            branch = taken_branch(node, rewriter)
            used.update(name for inner in branch for name in edits.tensors_read(inner))
            for inner in branch:
                _rewrite(inner, rewriter, source_opset, used)
            return
        respell(node, rewriter, used)
        expanded = any(expand(node, rewriter) for expand in _EXPANSIONS)
        expanded = expanded or expand_group_norm(node, rewriter, source_opset)
        expanded = expanded or expand_recurrent(node, rewriter)
        if not (expanded or upgrade(node, rewriter, source_opset)):
            rewriter.emit(node)
    except InputError:
        raise
    except KERNEL_ERRORS as error:
        raise InputError(
            f"{describe(node)} has the wrong inputs or attributes ({error}); export the model again"
        ) from error


def _drop_unused_domains(model: ModelWrapper) -> None:
    used = {"", *(node.domain for node in model.graph.node)}
    edits.keep_only(model.model.opset_import, lambda entry: entry.domain in used)
