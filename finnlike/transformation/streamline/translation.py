"""Walks over the source model once, and describes each tensor in terms of the fabric's integers."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from onnx import NodeProto, helper

from finnlike.core.graph.domains import HARDWARE_DOMAIN, QONNX_DOMAIN
from finnlike.core.graph.edits import remove_dead_nodes, remove_unused_tensors
from finnlike.core.graph.nodes import describe
from finnlike.core.integers import Range
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import RECURRENT, is_recurrent
from finnlike.dataflow.conversions import converter_for
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import (
    HARDWARE_OPSET,
    Partition,
    mark_port,
    partition_of,
    write_design,
)
from finnlike.errors import InputError
from finnlike.transformation.cutting import split
from finnlike.transformation.importing.scatters import SCATTERS
from finnlike.transformation.streamline._refusal import nodes_behind, refusal
from finnlike.transformation.streamline._sizes import check_sizes
from finnlike.transformation.streamline.host.embedding import translate_lookup
from finnlike.transformation.streamline.host.graph import HostGraph
from finnlike.transformation.streamline.host.inputs import InputSide
from finnlike.transformation.streamline.host.outputs import OutputSide
from finnlike.transformation.streamline.host.rest import with_rest
from finnlike.transformation.streamline.nodes import (
    concatenation,
    elementwise,
    linear,
    movement,
    quantizing,
    reductions,
    softmax,
)
from finnlike.transformation.streamline.nodes.bfloat16 import bfloat16_blocker
from finnlike.transformation.streamline.nodes.constants import translate_constant
from finnlike.transformation.streamline.nodes.division import translate_division
from finnlike.transformation.streamline.nodes.external import translate_external
from finnlike.transformation.streamline.nodes.masked_nodes import translate_masked
from finnlike.transformation.streamline.nodes.normalization import (
    NORMALIZATIONS,
    spelt_out_from,
    translate_normalization,
    translate_spelt_out,
)
from finnlike.transformation.streamline.nodes.recurrent import translate_recurrent
from finnlike.transformation.streamline.nodes.resizing import translate_resize
from finnlike.transformation.streamline.nodes.winners import (
    forks_of_differences,
    level_fork,
    level_operands,
)
from finnlike.transformation.streamline.nodes.writable import require_built, require_known
from finnlike.transformation.streamline.source import ALL, Checkpoint, Source
from finnlike.transformation.streamline.values.forms import (
    Affine,
    AfterFabric,
    BeforeFabric,
    Fixed,
    Stream,
    Unmappable,
    View,
)
from finnlike.transformation.streamline.values.pointwise import POINTWISE
from finnlike.transformation.streamline.values.precision import Precision
from finnlike.transformation.streamline.values.quantizers import QUANTIZERS

_SUMS = ("GlobalAveragePool", "ReduceMean", "ReduceSum")

TRANSLATORS: dict[str, Callable[[Source, NodeProto], None]] = {
    **dict.fromkeys(POINTWISE, elementwise.translate_pointwise),
    **dict.fromkeys(QUANTIZERS, quantizing.translate_quantizer),
    **dict.fromkeys(movement.MOVES, movement.translate_move),
    **dict.fromkeys(("Gemm", "MatMul", "XnorPopcountMatMul"), linear.translate_matmul),
    **dict.fromkeys(reductions.EXTREMES, reductions.translate_extreme),
    **dict.fromkeys(reductions.RANKINGS, reductions.translate_arg_max),
    **dict.fromkeys(_SUMS, reductions.translate_sum),
    **dict.fromkeys(NORMALIZATIONS, translate_normalization),
    **dict.fromkeys(RECURRENT, translate_recurrent),
    "AveragePool": reductions.translate_average_pool,
    "Concat": concatenation.translate_concat,
    "Conv": linear.translate_conv,
    "ConvTranspose": linear.translate_conv_transpose,
    "Div": translate_division,
    "Im2Col": movement.translate_im2col,
    "QuantAvgPool2d": reductions.translate_quant_avg_pool,
    "Resize": translate_resize,
    "Softmax": softmax.translate_softmax,
}
HOST_ONLY = frozenset({"LogSoftmax", "Softmax"})


@dataclass(frozen=True, eq=False)
class Translation:
    """The integer graph, and where its streams stand for the source's tensors."""

    model: ModelWrapper
    partition: Partition
    checkpoints: dict[str, Checkpoint]
    built_with: dict[str, str]  # for a node of a quantization, the node whose layers apply it


def translate(model: ModelWrapper, writable: Collection[str] = ()) -> Translation:
    """Streamlines a model that `ImportModel` has prepared.

    `writable` names the nodes whose constants the host may rewrite, or has "all".
    """
    if parts := split(model):
        for node in (node for node in parts.rest if node.name in writable):
            raise InputError(f"writable: {describe(node)} runs on the host; leave it out")
        front = translate(parts.front, writable)
        return replace(front, partition=with_rest(front.partition, model, parts.rest))
    walk, named = _Walk(model, writable, Precision()), set(writable) - {ALL}
    require_known(walk.source, named)
    if blocker := next(walk.blockers(), None):
        raise InputError(blocker)
    walk = _precise_enough(walk)
    require_built(walk.source, named, walk.source.draft.layers)
    return _assemble(walk.source, walk.host, walk.inputs, walk.outputs)


def blockers(model: ModelWrapper) -> list[str]:
    """Every reason why `translate` would refuse the model, and none that follows from another."""
    parts = split(model)
    walk = _Walk(parts.front if parts else model, (), Precision())
    if found := list(dict.fromkeys(walk.blockers())):
        return found
    try:
        _precise_enough(walk)
    except InputError as error:
        return [str(error)]
    return []


def _precise_enough(walk: "_Walk") -> "_Walk":
    """Walks again with more bits before each result that is not proven, until all are."""
    while shortfalls := walk.source.proof.shortfalls:
        source, precision = walk.source, walk.precision
        wishes = [
            ([node.name for node in nodes_behind(source, each)], each.missing_bits)
            for each in shortfalls
        ]
        for shortfall, wish in zip(shortfalls, wishes, strict=True):
            if precision.widened([wish]) == precision:
                raise InputError(refusal(source, shortfall))
        walk = _Walk(source.model, source.writable, precision.widened(wishes))
        if any(walk.blockers()):  # The wider integers do not fit.
            raise InputError(refusal(source, shortfalls[0]))
    return walk


class _Walk:
    def __init__(
        self, model: ModelWrapper, writable: Collection[str], precision: Precision
    ) -> None:
        self.precision = precision
        self.source = Source(model, writable, precision)
        check_sizes(self.source)
        self.host = HostGraph(self.source)
        self.inputs = InputSide(self.source, self.host)
        self.outputs = OutputSide(self.source, self.host)

    def blockers(self) -> Iterator[str]:
        """Translates the whole model, and carries on past what it cannot map."""
        source, blocked = self.source, False
        if blocker := bfloat16_blocker(source):
            yield blocker
            return
        is_constant = source.executor.is_constant
        forks = set(forks_of_differences(source.model.graph.node, is_constant).values())
        for node in sorted(source.model.graph.node, key=lambda n: not is_constant(n.output[0])):
            # A quantizer that went ahead of its pool or join has taken the nodes on the way along.
            if node.output[0] in source.absorbed:
                continue
            source.draft.origin = node.name
            try:
                if node.op_type in ("Max", "Min") and forks.intersection(node.input):
                    level_operands(source, node)
                _translate_node(source, self.inputs, node)
                for name in forks.intersection(node.output):
                    level_fork(source, name)
            except Unmappable as reason:
                yield f"{describe(node)} cannot become hardware: {reason}"
                self._step_over(node)
                blocked = True
        for name in source.outputs:
            try:
                self.outputs.provide(name, name)
            except Unmappable as reason:
                yield f"the output {name!r} cannot become hardware: {reason}"
                blocked = True
        ports = {stream.name for stream, _, _ in self.outputs.ports}
        if not blocked and all(ports.isdisjoint(layer.outputs) for layer in source.draft.layers):
            yield (
                "the model has no work for hardware: it is not quantized, or has no layer "
                "between its quantizers and its outputs (or its cut). "
                "For a float model, run `finnlike quantize`; if you cut it, name a later node"
            )

    def _step_over(self, node: NodeProto) -> None:
        """Lets the walk go on past a node that has no hardware.

        Harmless integers stand in for the node's results, and for its inputs on the host.
        """
        source = self.source
        if source.executor.is_constant(node.output[0]):
            constants = source.executor.constants
            source.values.update((name, Fixed(constants[name], True)) for name in node.output)
            return
        on_host = BeforeFabric | AfterFabric
        missed = [name for name in node.input if isinstance(source.values.get(name), on_host)]
        for name in filter(None, (*missed, *node.output)):
            reach, tensor = Range.of(1, 2), source.type(name)
            stream = Stream(self.host.fresh("stand_in"), reach.datatype, tensor.size, reach)
            source.values[name] = Affine.of(View.of(stream, tensor.shape))


def _translate_node(source: Source, inputs: InputSide, node: NodeProto) -> None:
    if source.executor.is_constant(node.output[0]):
        return translate_constant(source, node)
    if _has_computed_indices(source, node):
        raise Unmappable(
            "its indices must be constants; export the model for one fixed graph or pattern. "
            "Only Gather takes computed indices, into a constant table"
        )
    if is_recurrent(node):
        return translate_recurrent(source, node)
    is_foreign = node.op_type not in TRANSLATORS and node.op_type not in HOST_ONLY
    if is_foreign and (converter_for(node) or not spelt_out_from(source, node)):
        return translate_external(source, node)
    if node.op_type == "Gather" and isinstance(source.value(node.input[0]), Fixed):
        return translate_lookup(source, inputs, node)
    on_host = None if node.op_type in softmax.WEIGHTED else _host_value(source, node)
    if on_host is None and (normalization := spelt_out_from(source, node)):
        return translate_spelt_out(source, normalization)
    if on_host is None:
        if not translate_masked(source, node):
            TRANSLATORS[node.op_type](source, node)
    elif isinstance(on_host, BeforeFabric) and node.op_type in QUANTIZERS:
        inputs.quantize(node)
    else:
        source.values.update(dict.fromkeys(node.output, on_host))
    return None


def _has_computed_indices(source: Source, node: NodeProto) -> bool:
    if node.domain or node.op_type not in ("GatherElements", "GatherND", *SCATTERS):
        return False
    return not (source.executor.is_constant(node.input[1]) or converter_for(node))


def _host_value(source: Source, node: NodeProto) -> BeforeFabric | AfterFabric | None:
    """What is known of the node's results, if it has to run on the host."""
    ranks = node.op_type in reductions.RANKINGS
    names = [reductions.scores_of(source, node)] if ranks else node.input
    values = [source.value(name) for name in names if name]
    before = [value for value in values if isinstance(value, BeforeFabric)]
    if all(isinstance(value, BeforeFabric | Fixed) for value in values):
        return before[0]
    for value in values:
        if isinstance(value, BeforeFabric | AfterFabric):
            return AfterFabric(value.refusal)
    last = node.op_type in HOST_ONLY and not softmax.is_inner_softmax(source, node)
    if last or reductions.ranks_several(source, node):
        return AfterFabric(
            f"it follows {describe(node)}, which can only run on the host, at the model's end; "
            "cut the model there, with --outputs or --host-from"
        )
    return None


def _assemble(
    source: Source, host: HostGraph, inputs: InputSide, outputs: OutputSide
) -> Translation:
    results = tuple(stream.name for stream, _, _ in outputs.ports)
    layers = source.draft.layers_behind(results)
    needed = set(results).union(*(layer.inputs for layer in layers))
    order = source.executor.input_names
    ports = [port for port in inputs.ports if port.stream.name in needed]
    ports.sort(key=lambda port: order.index(port.description.name))

    graph = host.graph
    graph.input.extend(source.model.graph.input)
    graph.output.extend(source.model.graph.output)
    edge = {info.name for info in (*graph.input, *graph.output)}
    streams = {name for layer in layers for name in layer.outputs}
    for name, (shape, element_type) in host.types.items():
        if name not in edge and name not in streams:
            graph.value_info.append(helper.make_tensor_value_info(name, element_type, shape))
    for number, port in enumerate(ports):
        mark_port(graph, port.stream.name, replace(port.description, number=number))
    for _, reader, description in outputs.ports:
        mark_port(graph, reader, description)
    versions = {"": source.opset, QONNX_DOMAIN: 2, HARDWARE_DOMAIN: HARDWARE_OPSET}
    opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
    frame = helper.make_model(graph, opset_imports=opsets, ir_version=source.model.model.ir_version)
    design = Design(layers, tuple(port.stream.name for port in ports), results)
    result = write_design(ModelWrapper(frame), design)
    remove_dead_nodes(result.graph)
    remove_unused_tensors(result.graph)
    for name, datatype in inputs.declared.items():
        result.set_tensor_datatype(name, datatype)
    for port in ports:
        result.set_tensor_datatype(port.stream.name, port.stream.datatype)
    for name in source.outputs:
        if (annotated := source.model.get_tensor_datatype(name)) != "FLOAT32":
            result.set_tensor_datatype(name, annotated)
    partition = partition_of(result, design.layers)
    return Translation(result, partition, _checkpoints(source, needed), source.built_with)


def _checkpoints(source: Source, streams: set[str]) -> dict[str, Checkpoint]:
    """Every quantizer, and the first tensor that each other stream stands for."""
    found: dict[str, Checkpoint] = {}
    unseen = set(streams)
    for name in (*source.executor.input_names, *source.producers):
        value = source.values.get(name)
        if not isinstance(value, Affine) or value.view.stream.name not in streams:
            continue
        if name in source.checkpoints or value.view.stream.name in unseen:
            found[name] = source.checkpoints.get(name, Checkpoint(value))
            unseen.discard(value.view.stream.name)
    return found
