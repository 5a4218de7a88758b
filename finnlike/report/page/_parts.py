"""The small pieces that the report's sections are made of."""

from collections.abc import Iterable, Sequence

from finnlike.display.diagram import colour_of, group_of
from finnlike.display.markup import Content, Markup, tag
from finnlike.report.findings import Record, counted

_PLAIN = (0, "internal_embedded")


def anchor(layer: str) -> str:
    return f"layer-{layer}"


def layer_name(name: str, *, linked: bool) -> Markup:
    return tag("a", name, href=f"#{anchor(name)}") if linked else tag("span", name)


def swatch(op_type: str) -> Markup:
    return tag("i", class_="swatch", style=f"background:{colour_of(op_type)}")


def legend(layers: Iterable[Record]) -> Markup:
    groups = {group_of(layer["op"]): layer["op"] for layer in layers}
    entries = (tag("span", swatch(op), group) for group, op in groups.items())
    return tag("p", entries, class_="legend")


def note(text: str) -> Markup:
    return tag("p", text, class_="note")


def folding_of(layer: Record) -> str:
    """A layer's folding in words, without the settings that are plain."""
    if "blocks" in layer:
        return f"{layer['blocks']} blocks on one copy"
    settings = layer["folding"].items()
    return ", ".join(f"{key} {value}" for key, value in settings if value not in _PLAIN)


def stream_width(stream: Record) -> str:
    elements = f"{stream['lanes']} \N{MULTIPLICATION SIGN} {stream['datatype']}"
    return f"{elements}, {counted(stream['bits'], 'bit')}"


def bar(parts: Iterable[tuple[float, str, str | None]], mark: float | None = None) -> Markup:
    """A bar of parts, each with its share, colour and tooltip. `mark` draws a line on it."""
    pieces = [
        tag("i", style=f"width:{min(share, 1):.2%};background:{colour}", title=tooltip)
        for share, colour, tooltip in parts
        if share
    ]
    return tag(
        "div", pieces, None if mark is None else tag("u", style=f"left:{mark:.2%}"), class_="bar"
    )


def number(*content: Content) -> Markup:
    return tag("td", content, class_="number")


def table(heads: Sequence[str], rows: Iterable[Markup], name: str) -> Markup:
    """A table that scrolls. A head that starts with ">" is aligned for numbers."""
    cells = (tag("th", h.lstrip(">"), class_="number" if h[:1] == ">" else None) for h in heads)
    whole = tag("table", tag("thead", tag("tr", cells)), tag("tbody", rows), class_=name)
    return tag("div", whole, class_="scroll")
