"""The points of a sweep as a table, for a terminal and for a notebook."""

from collections.abc import Sequence
from html import escape

from finnlike.display.markup import printable
from finnlike.display.rates import rate
from finnlike.sweeps._points import Record


def best_figures(point: Record) -> Record:
    """The record with a point's `resources` and `fits`: its synthesis, or else its estimate."""
    figures: Record = point.get("synthesis", point)
    return figures


def is_too_large(point: Record) -> bool:
    """Whether the point is known not to fit. `fits` is None if some layer's cost is unknown."""
    return best_figures(point)["fits"] is False


def used_resources(points: Sequence[Record]) -> list[str]:
    counts = [best_figures(point)["resources"] for point in points if "resources" in point]
    return [key for key in (counts[0] if counts else ()) if any(each[key] for each in counts)]


def origin_of_counts(points: Sequence[Record]) -> str:
    tools = sorted({point["synthesis"]["tool"] for point in points if "synthesis" in point})
    if tools:
        return f"Resources measured by {', '.join(tools)}"
    unknown = any(point.get("unknown_resources") for point in points)
    return "Estimated resources" + (" without the layers of unknown cost" if unknown else "")


def text_table(points: Sequence[Record]) -> str:
    rows = _rows(points)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]).rstrip() for row in rows]
    return printable("\n".join([origin_of_counts(points), *lines]))


def html_table(points: Sequence[Record]) -> str:
    head, *rows = _rows(points)
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in head)]
    for (*cells, remark), point in zip(rows, points, strict=True):
        if "error" in point:
            remark = f"{remark}: {point['error']}"
        lines.append("".join(f"<td>{escape(printable(c))}</td>" for c in (*cells, remark)))
    body = "".join(f"<tr>{line}</tr>\n" for line in lines)
    return f"<table>\n<caption>{escape(origin_of_counts(points))}</caption>\n{body}</table>\n"


def _rows(points: Sequence[Record]) -> list[list[str]]:
    keys = used_resources(points)
    has_clocks = len({point["clock_mhz"] for point in points}) > 1
    place = ["Board", "MHz"] if has_clocks else ["Board"]
    rows = [["Point", *place, "Target", "Cycles", "Frames/s", "Latency, cycles", *keys, ""]]
    for point in points:
        numbers = [
            point.get(k) for k in ("cycles_per_frame", "frames_per_second", "latency_cycles")
        ]
        # The estimate of a point whose synthesis failed must not pass for a measurement.
        counts = {} if "error" in point else best_figures(point)["resources"]
        numbers += map(counts.get, keys)
        cells = ["" if number is None else f"{number:,.0f}" for number in numbers]
        cells[1] = cells[1] and rate(point["frames_per_second"])
        place = [point["board"], f"{point['clock_mhz']:g}"] if has_clocks else [point["board"]]
        rows.append([str(point["number"]), *place, _target(point), *cells, _remark(point)])
    return rows


def _target(point: Record) -> str:
    if point["target_fps"] is not None:
        return f"{point['target_fps']:,.10g} fps"
    return "fastest" if point["target_cycles"] is None else f"{point['target_cycles']:,} cycles"


def _remark(point: Record) -> str:
    if "error" in point:
        return "synthesis failed" if "resources" in point else "failed"
    if is_too_large(point):
        return "does not fit"
    return "front" if point["on_front"] else ""
