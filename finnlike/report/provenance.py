"""What has become of each node of the source model."""

from collections import defaultdict
from typing import Any

from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.custom_ops.streams.repeated_blocks import RepeatedBlocks
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import Partition
from finnlike.transformation.repeats.flow import Flow
from finnlike.transformation.streamline.translation import Translation


def source_nodes(
    source: ModelWrapper, translation: Translation, dataflow: Partition, design: Design
) -> list[dict[str, Any]]:
    """For each node of the source, where it runs and the layers that it has become.

    A node without layers of its own goes with the next ones that have some, or to the host.
    """
    own: dict[str, list[str]] = defaultdict(list)
    before: set[str] = set()
    serving = _serving_layers(dataflow.design, design)
    # The host's first nodes keep the source's tensor names, and stand ahead of all layers.
    for node in dataflow.model.graph.node:
        if node.domain == HARDWARE_DOMAIN:
            if (name := serving.get(node.name)) and name not in own[node.doc_string]:
                own[node.doc_string].append(name)
        elif not own:
            before.update(node.output)
    # For each tensor, the layers that its readers have become.
    served_by: dict[str, dict[str, None]] = defaultdict(dict)
    entries = []
    for node in reversed(source.graph.node):
        later = [layer for name in node.output for layer in served_by[name]]
        if before.intersection(node.output):
            layers, place = [], "before"
        else:
            builder = translation.built_with.get(node.name, node.name)
            layers = own[node.name] or own[builder] or list(dict.fromkeys(later))
            place = "fabric" if layers else "after"
        for name in filter(None, node.input):
            served_by[name].update(dict.fromkeys(layers))
        entries.append({"name": node.name, "op": node.op_type, "place": place, "layers": layers})
    return entries[::-1]


def _serving_layers(dataflow: Design, design: Design) -> dict[str, str]:
    """For each layer, the folded one that does its work: itself, or its block's composite."""
    names, flow = {layer.name for layer in design.layers}, Flow(dataflow)
    serving = {layer.name: layer.name for layer in dataflow.layers if layer.name in names}
    own = [layer.outputs[0] for layer in flow.layers if layer.name in names]
    for shared in (layer for layer in design.layers if isinstance(layer.op, RepeatedBlocks)):
        serving |= {layer.name: shared.name for layer in flow.between(own, shared.outputs)}
        own += shared.outputs
    return serving
