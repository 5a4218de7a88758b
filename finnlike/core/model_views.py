"""Ways to look at a model: a drawing for notebooks, and Netron."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from onnx import GraphProto, ModelProto, NodeProto

from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.graph.edits import sort_nodes
from finnlike.core.graph.nodes import attribute_value
from finnlike.display.diagram import MOST_BOXES, Box, Wire, colour_of, draw
from finnlike.display.markup import tag
from finnlike.display.notebook import in_notebook
from finnlike.errors import InputError, ToolError

_FOLDING = ("PE", "SIMD")


def model_svg(graph: GraphProto, labels: Callable[[str], tuple[str, str]]) -> str | None:
    """A drawing of the nodes that depend on an input, or None if there are none or too many."""
    constants = {tensor.name for tensor in graph.initializer}
    boxes: list[Box] = []
    wires: list[Wire] = []
    writers: dict[str, int] = {}
    streamlined = any(node.domain == HARDWARE_DOMAIN for node in graph.node)

    def add(box: Box, inputs: list[str], outputs: list[str]) -> None:
        for name in dict.fromkeys(filter(writers.__contains__, inputs)):
            above, below = labels(name)
            source, target = writers[name], len(boxes)
            wires.append(Wire(source=source, target=target, above=above, below=below, tooltip=name))
        writers.update(dict.fromkeys(filter(None, outputs), len(boxes)))
        boxes.append(box)

    for name in (info.name for info in graph.input if info.name not in constants):
        add(Box(title=name, lines=("input",), tooltip=name, is_port=True), [], [name])
    for node in _computed_nodes(graph, set(writers)):
        if len(boxes) > MOST_BOXES:
            return None
        add(_box(node, streamlined), list(node.input), list(node.output))
    for name in (info.name for info in graph.output):
        add(Box(title=name, lines=("output",), tooltip=name, is_port=True), [name], [])
    return str(draw(boxes, wires, across=4, label="The model's graph")) if boxes else None


def _computed_nodes(given: GraphProto, live: set[str]) -> list[NodeProto]:
    """The nodes that depend on the `live` tensors, in an order in which they can run."""
    graph = GraphProto(node=given.node)
    try:
        sort_nodes(graph)
    except InputError:
        return []
    nodes = []
    for node in graph.node:
        if not live.isdisjoint(node.input):
            live.update(filter(None, node.output))
            nodes.append(node)
    return nodes


def _box(node: NodeProto, streamlined: bool) -> Box:
    if streamlined and node.domain != HARDWARE_DOMAIN:
        return Box(title=node.op_type, lines=("on the host",), tooltip=node.name, dashed=True)
    settings = {each.name: each for each in node.attribute}
    folding = [f"{key} {attribute_value(settings[key])}" for key in _FOLDING if key in settings]
    lines = [node.name, ", ".join(folding) if streamlined else ""]
    return Box(
        title=node.op_type,
        lines=tuple(filter(None, lines)),
        colour=colour_of(node.op_type),
        tooltip="\n".join(filter(None, (node.name, node.doc_string if streamlined else ""))),
    )


@dataclass(frozen=True)
class NetronView:
    """A Netron server at `url`. It shows itself in a notebook."""

    url: str
    _address: tuple[str, int]

    def close(self) -> None:
        import netron

        netron.stop(self._address)

    def wait(self) -> None:
        """Serves until Ctrl+C. Without it, the server ends with the script."""
        import netron

        netron.wait()

    def __repr__(self) -> str:
        return f"<Netron at {self.url}>"

    def _repr_html_(self) -> str:
        frame = tag("iframe", src=self.url, width="100%", height=480, style="border:0")
        return str(tag("div", frame, tag("a", self.url, href=self.url, target="_blank")))


def open_in_netron(model: ModelProto, port: int, browse: bool | None) -> NetronView:
    try:
        import netron
    except ImportError:
        raise ToolError("netron was not found; install it with `pip install netron`") from None

    data = bytearray(model.SerializeToString())
    browse = not in_notebook() if browse is None else browse
    # All servers in a process show the last model, so an earlier one would show the wrong one.
    netron.stop()
    # Netron sets up logging for the whole process, unless it finds a handler.
    logging.getLogger().addHandler(silence := logging.NullHandler())
    try:
        host, port = netron.serve("model.onnx", data, ("127.0.0.1", port), browse)
    except OSError as error:
        raise InputError(f"Netron cannot use port {port} ({error}); choose another") from None
    finally:
        logging.getLogger().removeHandler(silence)
    return NetronView(f"http://{host}:{port}", (host, port))
