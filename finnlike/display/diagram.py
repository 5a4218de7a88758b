"""Draws a graph as SVG. It runs from left to right, and wraps into rows as text does."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from finnlike.display._graph_layout import Slot, lay_out
from finnlike.display.markup import Markup, printable, tag

INK, FAINT, WIRE, ALERT = "#1c2430", "#5b6675", "#8793a3", "#c2410c"

# A larger drawing would be of no use, and slow to show; Netron serves there.
MOST_BOXES = 600

_BOX_WIDTH, _BOX_HEIGHT, _GAP = 132, 62, 92
_BEND = 18  # of a gap, beside its label
_BOX_TRACK, _WIRE_TRACK = 76, 44
_RETURN = 8  # between wires that go back to the start of the next row


@dataclass(frozen=True, kw_only=True)
class Box:
    title: str
    lines: tuple[str, ...] = ()  # at most two
    colour: str = FAINT
    tooltip: str = ""
    share: float | None = None  # fills a bar along the lower edge
    marked: bool = False
    is_port: bool = False
    dashed: bool = False
    link: str | None = None


@dataclass(frozen=True, kw_only=True)
class Wire:
    source: int
    target: int
    above: str = ""
    below: str = ""
    badge: str = ""  # sits on the wire
    tooltip: str = ""
    width: float = 1.5
    link: str | None = None


def draw(boxes: Sequence[Box], wires: Sequence[Wire], *, across: int, label: str) -> Markup:
    """The graph as SVG, with `across` boxes in a row. Each wire must lead to a later box."""
    columns = lay_out(len(boxes), [(wire.source, wire.target) for wire in wires])
    return _Drawing(boxes, wires, columns, across).svg(label)


class _Drawing:
    def __init__(
        self, boxes: Sequence[Box], wires: Sequence[Wire], columns: list[list[Slot]], across: int
    ) -> None:
        self._boxes, self._wires = boxes, wires
        self._rows = [columns[first : first + across] for first in range(0, len(columns), across)]
        self._inputs = Counter(wire.target for wire in wires)
        self._labelled: set[int] = set()
        wrapped = max((len(_carried(row)) for row in self._rows), default=0)
        self._margin = _RETURN * (wrapped + 1)
        # A single row needs no room for wires that come from the row before.
        self._left = self._margin + _GAP * (len(self._rows) > 1)
        self._right = self._left + min(across, len(columns)) * (_BOX_WIDTH + _GAP) - _GAP

    def svg(self, label: str) -> Markup:
        parts: list[Markup] = []
        top, earlier = 4.0, dict[int, float]()
        for row in self._rows:
            carried = _carried(row)
            heights, bottom = _track_heights(row, top + _RETURN * len(carried))
            for depth, slot in enumerate(carried):
                parts.append(self._return(slot, depth, len(carried), earlier, top, heights))
            for number, column in enumerate(row):
                x = self._left + number * (_BOX_WIDTH + _GAP)
                for slot in column:
                    parts.extend(self._arrivals(slot, x, heights))
                    if slot.node is not None:
                        parts.append(_box(self._boxes[slot.node], x, heights[slot.track]))
            top, earlier = bottom + 4, heights
        width = self._right + self._margin + _RETURN
        return tag(
            "svg",
            tag("rect", width=width, height=top, fill="#fff"),
            parts,
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {top:.0f}",
            width=width,
            style=f"max-width:100%;height:auto;--natural:{width}px",
            font_family="system-ui, sans-serif",
            font_size=11,
            text_anchor="middle",
            aria_label=label,
        )

    def _return(
        self,
        slot: Slot,
        depth: int,
        count: int,
        earlier: dict[int, float],
        top: float,
        heights: dict[int, float],
    ) -> Markup:
        """A wire from the end of one row to the start of the next. Upper wires go outside."""
        right = self._right + _RETURN * (count - depth) + 4
        left = self._margin - _RETURN * depth - 4
        channel = top + _RETURN * (count - depth - 1)
        path = (
            f"M{self._right} {earlier[slot.track]:g}H{right - 4}q4 0 4 4V{channel - 4:g}q0 4 -4 4"
            f"H{left + 4}q-4 0 -4 4V{heights[slot.track] - 4:g}q0 4 4 4H{self._margin}"
        )
        return tag("path", d=path, fill="none", stroke="#bcc4cf", stroke_width=1.25)

    def _arrivals(self, slot: Slot, x: float, heights: dict[int, float]) -> Iterator[Markup]:
        start, end = x - _GAP, heights[slot.track]
        for source, number in slot.sources:
            wire, y = self._wires[number], heights[source.track]
            if slot.node is None:
                path = f"{_bend(start, y, end, 2 * _BEND)}H{x + _BOX_WIDTH}"
                spot = x + _BOX_WIDTH / 2, end
            elif self._inputs[slot.node] > 1:
                path = f"M{start} {y:g}H{x - _BEND - 6}{_bend(x - _BEND - 6, y, end, _BEND)}"
                spot = start + (_GAP - _BEND) / 2, y
            else:
                path = f"{_bend(start, y, end, _BEND)}H{x - 6}"
                spot = start + (_GAP + (_BEND if y != end else 0)) / 2 - 3, end
            yield tag("path", d=path, fill="none", stroke=WIRE, stroke_width=wire.width)
            if slot.node is not None:
                yield tag("path", d=f"M{x} {end:g}l-8 -5v10z", fill=WIRE)
            if number not in self._labelled:
                self._labelled.add(number)
                yield _label(wire, *spot)


def _carried(row: list[list[Slot]]) -> list[Slot]:
    """The slots of the row before that lead into this one, from top to bottom."""
    sources = {source for slot in row[0] for source, _ in slot.sources}
    return sorted(sources, key=lambda slot: slot.track)


def _track_heights(row: list[list[Slot]], top: float) -> tuple[dict[int, float], float]:
    """The middle of each track that the row uses, and the row's lower edge."""
    slots = [slot for column in row for slot in column]
    with_boxes = {slot.track for slot in slots if slot.node is not None}
    heights = {}
    for track in sorted({slot.track for slot in (*slots, *_carried(row))}):
        size = _BOX_TRACK if track in with_boxes else _WIRE_TRACK
        heights[track], top = top + size / 2, top + size
    return heights, top


def _bend(x: float, start: float, end: float, length: float) -> str:
    middle = x + length / 2
    return f"M{x:g} {start:g}C{middle:g} {start:g} {middle:g} {end:g} {x + length:g} {end:g}"


def _label(wire: Wire, x: float, y: float) -> Markup:
    clear = 5 if wire.badge else 0
    parts = [
        _text(wire.above, 11, 10, x=x, y=y - 6 - clear, fill=INK),
        _text(wire.below, 13, 10, x=x, y=y + 13 + clear, fill=FAINT),
    ]
    if wire.badge:
        width = 5.6 * len(wire.badge) + 9
        place = {"x": x - width / 2, "y": y - 7.5, "width": width, "height": 15}
        parts += [
            tag("rect", **place, rx=7.5, fill="#fff7e0", stroke="#c99a1e", class_="outline"),
            tag("text", wire.badge, x=x, y=y + 3.3, fill=INK, font_size=9.5),
        ]
    label = tag("g", tag("title", wire.tooltip), parts, class_="wire")
    return tag("a", label, href=wire.link) if wire.link else label


def _box(box: Box, x: float, middle: float) -> Markup:
    y, centre = middle - _BOX_HEIGHT / 2, x + _BOX_WIDTH / 2
    place = {"x": x, "y": y, "width": _BOX_WIDTH, "height": _BOX_HEIGHT}
    first = middle + 3 - 7 * len(box.lines)
    parts = [
        tag(
            "rect",
            **place,
            rx=22 if box.is_port else 6,
            fill=box.colour,
            fill_opacity=0 if box.dashed else 0.09,
            stroke_dasharray="4 3" if box.dashed else None,
            stroke=ALERT if box.marked else box.colour,
            stroke_width=2.5 if box.marked else 1,
            class_="outline",
        ),
        _text(box.title, 16, 11, x=centre, y=first, fill=INK, font_weight=600),
        *(
            _text(line, 20, 10, x=centre, y=first + 14 * row, fill=FAINT)
            for row, line in enumerate(box.lines, 1)
        ),
    ]
    if box.share is not None:
        bar = {"x": x + 8, "y": y + _BOX_HEIGHT - 8, "height": 3, "rx": 1.5}
        parts += [
            tag("rect", **bar, width=_BOX_WIDTH - 16, fill="#d9dee5"),
            tag("rect", **bar, width=(_BOX_WIDTH - 16) * box.share, fill=box.colour),
        ]
    group = tag("g", tag("title", box.tooltip), parts, class_="box")
    return tag("a", group, href=box.link) if box.link else group


def _text(text: str, room: int, size: float, **attributes: str | float) -> Markup:
    """SVG text, fitted to `room` characters by a smaller font and then by losing its middle."""
    text, most = printable(text), room + 4
    if len(text) > most:
        # Names from exporters differ at their ends.
        text = f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"
    return tag("text", text, font_size=size * room / max(len(text), room), **attributes)


_GROUPS = {
    "Products": (
        "#2563eb",
        "MatrixVector StreamedMatrixVector TiledMatrixVector LoadedMatrixVector Depthwise "
        "MatrixProduct Conv ConvTranspose Gemm MatMul",
    ),
    "Activations and tables": (
        "#0d9488",
        "Threshold Requantize Lookup Quant IntQuant BipolarQuant MultiThreshold Trunc "
        "WritableThreshold ExternalLookup QuantizeLinear DequantizeLinear Gather",
    ),
    "Windows and reordering": (
        "#9333ea",
        "Reorder Window Shuffle Im2Col Transpose Reshape Flatten Resize Pad Slice",
    ),
    "FIFOs": ("#c99a1e", "Fifo"),
    "Forks, joins and converters": ("#7b8696", "Fork Concat Clamp WidthConverter Split Cast"),
    "Other arithmetic": ("#db2777", ""),
}
_GROUP_OF = {op: group for group, (_, ops) in _GROUPS.items() for op in ops.split()}


def group_of(op_type: str) -> str:
    return _GROUP_OF.get(op_type, "Other arithmetic")


def colour_of(op_type: str) -> str:
    return _GROUPS[group_of(op_type)][0]
