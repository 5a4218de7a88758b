"""Which axis of a MultiThreshold's input holds the channels."""

from onnx import GraphProto, helper

from finnlike.core.graph.edits import keep_only


def channel_axis(layout: str, rank: int) -> int:
    """The axis of the channels, as qonnx reads `data_layout`.

    Without a layout, that is the last of three axes, and else axis 1.
    """
    if not layout and rank == 3:
        return 2
    return min(layout.index("C") if "C" in layout else 1, rank - 1)


def layout_with_channels_at(axis: int, rank: int) -> str:
    spatial = "DHW".rjust(rank, "D")[2 - rank :] if rank > 2 else ""
    others = "N" + spatial
    return (others[:axis] + "C" + others[axis:])[:rank]


def keep_layouts_as_built(graph: GraphProto) -> None:
    """States NCHW in each MultiThreshold of a stored integer graph that has no layout.

    The hardware of such a graph was built with the channels on axis 1.
    """
    for node in graph.node:
        if node.op_type == "MultiThreshold" and not any(
            attribute.name == "data_layout" and attribute.s for attribute in node.attribute
        ):
            keep_only(node.attribute, lambda attribute: attribute.name != "data_layout")
            node.attribute.append(helper.make_attribute("data_layout", "NCHW"))
