"""Decides which activations get a quantizer, and which of them share one range.

A tensor is quantized only if hardware needs it narrow: as an operand of a layer, a sum or a join.
Its quantizer goes as early as it can without changing the result. That is ahead of pools,
reshapes and concatenations, which then move few bits, and behind all elementwise work, which the
compiler turns into one step with the rounding. What is narrow already gets none.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial, reduce

from onnx import NodeProto, TensorProto

from finnlike.core.recurrent.layer import RECURRENT
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.structure.curves import Curves, find_curves
from finnlike.quantization.structure.existing import Existing
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.masks import Masks
from finnlike.quantization.structure.normalizations import spelt_out_normalizations
from finnlike.quantization.structure.operators import (
    CHOOSING,
    DECIDING,
    EXTREMES,
    LINEAR,
    RANKING,
    ROUNDING,
    STRAIGHT,
    selects,
)
from finnlike.transformation.weight_axes import WEIGHTED

_LAYERS = (*WEIGHTED, *RECURRENT)
# Near zero these magnify a Softmax's error in fixed point beyond any bound, unless it is rounded.
_STEEP = frozenset({"Log", "Pow", "Reciprocal", "Sqrt"})
_BITS_BEFORE_STEEP = 16
# Fewer curves do as well with their own thresholds as with a table.
_FEWEST_TO_SHARE = 64


@dataclass(eq=False)
class Group:
    """Tensors that hold the same kind of integers."""

    sources: list[str] = field(default_factory=list)  # each gets a quantizer
    observed: list[str] = field(default_factory=list)  # whose values the range must cover
    readers: list[str] = field(default_factory=list)  # the nodes that need the integers
    moves: list[NodeProto] = field(default_factory=list)  # between its tensors, in order
    may_be_on_grid: bool = True  # as whole or fixed-point numbers, or as pixels
    least_bits: int = 0  # whatever width is asked for
    curves: Curves = field(default_factory=Curves)  # the functions just before its quantizers
    entry: "Group | None" = None  # If this is rounded too, the curves share one table.
    is_factor: bool = False  # of a layer, or of a product
    is_raw: bool = True  # No layer or embedding comes before it.


def place_quantizers(
    flow: Flow, existing: Existing, masks: Masks, heads: set[str]
) -> dict[str, Group]:
    """The group of each tensor that will be quantized. The Concats in `heads` share no range."""
    graph = flow.model.graph
    group_of = {
        name: Group()
        for name in (*flow.inputs, *flow.producers)
        if declared_type(flow.model, name).element_type == TensorProto.FLOAT
        and name not in existing.narrow
    }
    moves = {
        node.name: node
        for node in flow.nodes
        if node.name not in heads and _only_moves(flow, existing, masks, node)
    }
    _join_groups(group_of, list(moves.values()))

    curves, curve_ends = find_curves(flow)
    for name, reader in _needs(flow, existing, masks, moves, heads, curve_ends):
        if name in group_of:
            group_of[name].readers.append(reader)
    for node in moves.values():
        if node.output[0] in group_of:
            group_of[node.output[0]].moves.append(node)
    moved = {name for node in moves.values() for name in node.output}
    used = {name for node in graph.node if node.name not in moves for name in node.input}
    used.update(port.name for port in graph.output)
    after_layers = _behind(graph.node, lambda node: node.op_type in _LAYERS)
    after_tables = _behind(flow.nodes, partial(_is_lookup, flow))
    steep = {n.name for n in flow.nodes if n.op_type in _STEEP and n.output[0] not in masks.masked}
    divisions = {node.output[0]: node.name for node in flow.nodes if node.op_type == "Div"}
    products = {node.name for node in flow.nodes if node.op_type in (*_LAYERS, "Mul")}
    for name, group in group_of.items():
        group.is_factor = not products.isdisjoint(group.readers)
        is_last_quotient = group.readers == [divisions.get(name)]
        if steep.issuperset(group.readers) or is_last_quotient:
            group.least_bits = _BITS_BEFORE_STEEP
        group.may_be_on_grid &= existing.partly or name not in after_layers
        group.is_raw &= name not in after_layers and name not in after_tables
        if name not in moved:
            group.sources.append(name)
        if name in used:
            group.observed.append(name)
    group_of = {name: group for name, group in group_of.items() if group.readers}
    _note_curves(curves, group_of, {*group_of, *existing.narrow, *existing.on_host, *masks.masked})
    return group_of


def _behind(nodes: Iterable[NodeProto], is_start: Callable[[NodeProto], bool]) -> set[str]:
    """The tensors that depend on such a node."""
    found: set[str] = set()
    for node in nodes:
        if is_start(node) or not found.isdisjoint(node.input):
            found.update(node.output)
    return found


def _is_lookup(flow: Flow, node: NodeProto) -> bool:
    return node.op_type == "Gather" and node.input[0] not in flow.operands(node)


def _note_curves(curves: dict[str, Curves], group_of: dict[str, Group], taken: set[str]) -> None:
    """Gives each group its curves, and an entry where they can share a table.

    No tensor in `taken` becomes an entry.
    """
    for group in dict.fromkeys(group_of.values()):
        own = [curves.get(name, Curves()) for name in group.sources]
        group.curves = reduce(Curves.beside, own)
        entry, worthwhile = group.curves.entry, group.curves.number >= _FEWEST_TO_SHARE
        if entry and entry not in taken and worthwhile and not group.curves.polynomial:
            group.entry = Group(sources=[entry], observed=[entry], may_be_on_grid=False)
            taken.add(entry)


def _only_moves(flow: Flow, existing: Existing, masks: Masks, node: NodeProto) -> bool:
    """Whether quantizing before the node gives the same as quantizing after it."""
    data, result = node.input if node.op_type == "Concat" else node.input[:1], node.output[0]
    if node.op_type in CHOOSING and flow.is_root(result):
        plain = set(flow.operands(node)) - existing.narrow - masks.masked
        return plain.issuperset(node.input)
    if not selects(node) or result in existing.narrow or set(data) - set(flow.operands(node)):
        return False
    if result in masks.masked and (node.op_type in EXTREMES or not masks.masked.issuperset(data)):
        return False
    if node.op_type == "Pad" and len(node.input) > 2 and node.input[2]:
        filler = flow.model.get_initializer(node.input[2])
        return filler is not None and (not filler.any() or masks.may_be_in(result))
    return True


def _join_groups(group_of: dict[str, Group], moves: list[NodeProto]) -> None:
    members = {group: [name] for name, group in group_of.items()}
    for node in moves:
        joined = dict.fromkeys(group_of[n] for n in (*node.input, *node.output) if n in group_of)
        by_size = sorted(joined, key=lambda group: len(members[group]))
        for smaller in by_size[:-1]:
            group_of.update(dict.fromkeys(members[smaller], by_size[-1]))
            members[by_size[-1]] += members.pop(smaller)


def _needs(
    flow: Flow,
    existing: Existing,
    masks: Masks,
    moves: dict[str, NodeProto],
    heads: set[str],
    curve_ends: set[str],
) -> list[tuple[str, str]]:
    """The tensors that must be integers, each with a node that makes it so."""
    before_layers = flow.ahead_of(lambda node: node.op_type in _LAYERS, lambda node: True)
    normalizations = spelt_out_normalizations(flow)
    before_ranks = flow.ahead_of(lambda node: node.op_type in RANKING, lambda node: True)
    bent: set[str] = set()  # Tensors that are no linear function of their root.
    curved: set[str] = set()  # Those that are not made of straight pieces either.
    shares: set[str] = set()  # The results of a Softmax, perhaps moved.
    needs = []
    for node in flow.nodes:
        operands, result, kind = flow.operands(node), node.output[0], node.op_type
        is_bent, is_masking = not bent.isdisjoint(operands), result in masks.masked
        is_curved = not curved.isdisjoint(operands)
        ordinary = [name for name in operands if name not in masks.masked]
        wanted: list[str] = []
        if kind in ROUNDING:
            continue
        if kind == "Softmax" or (node.name in moves and not shares.isdisjoint(operands)):
            shares.update(node.output)
        if node.name in normalizations:
            wanted = [normalizations[node.name]]
        elif is_masking:
            wanted = [name for name in ordinary if name not in masks.switches]
            if len(wanted) == 1 and not (is_bent or result in before_layers):
                wanted = [name for name in wanted if name in existing.on_host]
        elif node.name in curve_ends and not (existing.partly or result in existing.on_host):
            wanted = operands
        elif not flow.is_root(result):
            if kind in _STEEP and flow.root(result) in shares and result in before_layers:
                wanted = [flow.root(result)]
            if is_bent or kind not in LINEAR or len(operands) > 1:
                bent.add(result)
            if is_curved or kind not in STRAIGHT or len(operands) > 1:
                curved.add(result)
        elif _is_lookup(flow, node):
            wanted = [result]  # The compiler applies this quantizer to the table.
        elif kind == "Div" and len(operands) > 1:
            # Rounding a divisor would undo what keeps it from zero. A curve needs few inputs.
            dividend, divisor = node.input
            is_wide = divisor in curved or divisor in existing.on_host
            wanted = [dividend, flow.root(divisor)] if is_wide else [dividend]
            # Only a quantizer behind it bounds a quotient whose divisor may be tiny.
            if result not in before_layers:
                wanted.append(result)
        elif kind in DECIDING and result in before_layers:
            wanted = ordinary
        elif kind in DECIDING:
            # A table of the curve needs few inputs. Rounding its results would make more ties.
            wanted = [flow.root(name) for name in ordinary if is_curved and name in before_ranks]
        elif kind in EXTREMES:
            wanted = ordinary if is_bent else []
        elif node.name in heads:
            wanted = [name for name in operands if name in bent]
        elif kind in {"Concat", *CHOOSING} or not (node.name in moves or result in existing.narrow):
            wanted = operands
        elif is_bent:
            bent.update(node.output)
            curved.update(node.output if is_curved else ())
        if result not in masks.switches:
            missing = (x for x in wanted if not existing.spares(x, node, masks=is_masking))
            needs += [(name, node.name) for name in missing]
    return needs
