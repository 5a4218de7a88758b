"""The end of a design that has no weights, and the node from which the host could take it over."""

from collections import defaultdict
from typing import Any

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.report.findings import Findings, Record
from finnlike.transformation.cutting import weightless_tail, with_their_functions

# A later cut has fewer ports and less work for the host, so it may save a little less.
_OF_THE_WHOLE_TAIL = 0.9


def movable_tail(source: ModelWrapper, summary: Record) -> dict[str, Any] | None:
    """The cut that would leave the design's weightless end to the host, if there is one.

    `host_from` names a node, and `layers` those that the design would then lose.
    """
    tail, findings = [node.name for node in weightless_tail(source)], Findings(summary)
    readers: dict[str, list[str]] = defaultdict(list)
    for stream in summary["streams"]:
        readers[stream["writer"]].append(stream["reader"])
    # For each layer, the last node of the tail at which a cut takes it away.
    last: dict[str, int] = {}
    position = {name: number for number, name in enumerate(tail)}
    for layer in reversed(findings.layers):
        after = min((last.get(name, -1) for name in readers[layer["name"]]), default=-1)
        last[layer["name"]] = position.get(layer["source"], -1) if layer["source"] else after
    if all(last[layer["name"]] >= 0 for layer in findings.layers if layer["source"]):
        return None

    def size(start: int) -> float:
        moved = [layer["resources"] for layer in findings.layers if last[layer["name"]] >= start]
        available = summary["available"]
        return float(sum(x[kind] / max(available[kind], 1) for x in moved for kind in available))

    if not (whole := size(0)):
        return None
    starts = sorted(set(last.values()) - {-1}, reverse=True)
    start = next(start for start in starts if size(start) >= _OF_THE_WHOLE_TAIL * whole)
    origins = [tail[each] for each in starts if each >= start]
    # A cut between a function and its quantizer would leave a wider form of it in the fabric.
    start = min(position.get(name, start) for name in with_their_functions(source, origins))
    layers = [layer["name"] for layer in findings.layers if last[layer["name"]] >= start]
    return {"host_from": tail[start], "layers": layers}
