"""Places the nodes of a directed graph in columns and on horizontal tracks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Slot:
    """A place in a column, for a node or, if that is None, for an edge that passes through."""

    node: int | None
    track: int = 0
    # The slots of the column before that lead here, each with the number of its edge.
    sources: list[tuple["Slot", int]] = field(default_factory=list)


def lay_out(nodes: int, edges: Sequence[tuple[int, int]]) -> list[list[Slot]]:
    """The slots in columns from left to right, each from top to bottom.

    Every edge must lead to a later node.
    """
    column_of = _columns_of(nodes, edges)
    columns: list[list[Slot]] = [[] for _ in range(max(column_of, default=-1) + 1)]
    slots = [Slot(node) for node in range(nodes)]
    for slot, column in zip(slots, column_of, strict=True):
        columns[column].append(slot)
    for number, (source, target) in enumerate(edges):
        before = slots[source]
        for column in range(column_of[source] + 1, column_of[target]):
            before = Slot(None, sources=[(before, number)])
            columns[column].append(before)
        slots[target].sources.append((before, number))

    # Branches that meet again sooner stay closer together, so that they nest and do not cross.
    meeting = _next_joins(nodes, edges, column_of)

    def order(slot: Slot) -> tuple[float, int, bool]:
        if not slot.sources:
            return float("inf"), 0, False
        wanted = min(source.track for source, _ in slot.sources)
        return wanted, meeting[edges[slot.sources[0][1]][1]], slot.node is None

    for places in columns:
        places.sort(key=order)
        free = 0
        for slot in places:
            slot.track = max(free, min((source.track for source, _ in slot.sources), default=0))
            free = slot.track + 1
    return columns


def _columns_of(nodes: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Each node's column: the earliest, but a source stands just before its first reader."""
    column, readers = [0] * nodes, defaultdict(list)
    for (source, target), count in sorted(Counter(edges).items()):
        # Edges between the same two nodes need a column in which to run apart.
        column[target] = max(column[target], column[source] + min(count, 2))
        readers[source].append(target)
    for source in readers.keys() - {target for _, target in edges}:
        column[source] = min(column[target] for target in readers[source]) - 1
    return column


def _next_joins(nodes: int, edges: Sequence[tuple[int, int]], column: list[int]) -> list[int]:
    """For each node, the column of the first node from there on that has several inputs."""
    inputs = [0] * nodes
    for _, target in edges:
        inputs[target] += 1
    joins = [column[node] if inputs[node] > 1 else nodes for node in range(nodes)]
    for source, target in sorted(edges, reverse=True):
        joins[source] = min(joins[source], joins[target])
    return joins
