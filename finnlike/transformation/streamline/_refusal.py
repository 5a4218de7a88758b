"""Traces a result that is too far off back to the nodes that round on the way to it."""

from onnx import NodeProto

from finnlike.core.graph.nodes import describe
from finnlike.core.recurrent.layer import is_recurrent
from finnlike.transformation.streamline.drafting.masks import is_fill
from finnlike.transformation.streamline.drafting.proof import Shortfall
from finnlike.transformation.streamline.nodes.mask_operands import small_mask_in
from finnlike.transformation.streamline.nodes.movement import is_move
from finnlike.transformation.streamline.nodes.recurrent import STATE_REMEDY
from finnlike.transformation.streamline.source import Source
from finnlike.transformation.streamline.values.forms import Affine, Curve
from finnlike.transformation.streamline.values.precision import MOST_BITS, REMEDY


def nodes_behind(source: Source, shortfall: Shortfall) -> list[NodeProto]:
    """The node whose result is too far off, and those before it back to the last quantizers.

    They come in the model's order.
    """
    wanted: set[str] = set()
    nodes = []
    for node in reversed(source.model.graph.node):
        if node.name == shortfall.node or not wanted.isdisjoint(node.output):
            nodes.append(node)
            wanted.update(
                name
                for name in node.input
                if name not in source.checkpoints and not source.executor.is_constant(name)
            )
    return nodes[::-1]


def refusal(source: Source, shortfall: Shortfall) -> str:
    nodes = nodes_behind(source, shortfall)
    if is_recurrent(nodes[-1]) and not any(_is_rounded(source, node) for node in nodes):
        return (
            f"{describe(nodes[-1])} cannot become hardware: the proven range of its state is too "
            f"wide for fixed point, or its values too faint. Even with up to {MOST_BITS} bits, a "
            f"step could leave it further off than is allowed; {STATE_REMEDY}"
        )
    first = next((node for node in nodes if _is_rounded(source, node)), nodes[-1])
    while is_move(first) and source.producers.get(first.input[0]) in nodes:
        first = source.producers[first.input[0]]
    where = "its result" if first is nodes[-1] else f"the result at {describe(nodes[-1])}"
    remedy = REMEDY
    if masking := next((node for node in nodes if _adds_wide_mask(source, node)), None):
        remedy = f"raise the mask that {describe(masking)} adds to 1e9 in size, or {REMEDY}"
    return (
        f"{describe(first)} cannot become hardware: no quantizer follows it, and the proven range "
        f"of its values is too wide for fixed point. Even with up to {MOST_BITS} bits, {where} "
        f"could be off by more than is allowed; {remedy}"
    )


def _adds_wide_mask(source: Source, node: NodeProto) -> bool:
    """Whether the node adds a mask that is too small to be a flag, but takes many bits."""
    value = source.values.get(node.output[0])
    if node.op_type not in ("Add", "Sub", "Sum") or not isinstance(value, Affine | Curve):
        return False
    terms = (value, *map(source.values.get, node.input))
    masks = (small_mask_in(term) for term in terms if isinstance(term, Affine | Curve))
    return any(
        is_fill(mask.fills).any()
        and (not mask.switch or mask.switch.stream.name in source.draft.showing)
        for mask in masks
        if mask
    )


def _is_rounded(source: Source, node: NodeProto) -> bool:
    value = source.values.get(node.output[0])
    return isinstance(value, Affine | Curve) and bool(value.view.stream.errors.any())
