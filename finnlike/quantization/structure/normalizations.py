"""Normalizations that are spelt out in primitives. A quantizer inside would hide them."""

from finnlike.quantization.structure.flow import Flow
from finnlike.transformation.streamline.nodes.normalization import spelt_out_from
from finnlike.transformation.streamline.source import Source


def spelt_out_normalizations(flow: Flow) -> dict[str, str]:
    """The tensor that is normalized, by the name of each node of such a normalization."""
    source, found = Source(flow.model), {}
    for node in flow.nodes:
        if normalization := spelt_out_from(source, node):
            nodes, x = list(normalization.nodes), node.input[0]
            centring = flow.producers.get(x)
            if centring is not None and centring.op_type == "Sub":
                mean = flow.producers.get(centring.input[1])
                if mean and mean.op_type == "ReduceMean" and mean.input[0] == centring.input[0]:
                    nodes, x = [mean, centring, *nodes], mean.input[0]
            found.update({each.name: x for each in nodes})
    return found
