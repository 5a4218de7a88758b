"""The report for people: `report/index.html`, and its shorter form in a notebook.

It is drawn from `summary.json` and `synth.json` alone, and needs no script and no other file.
"""

from importlib.resources import files

from finnlike.display.markup import Markup, tag
from finnlike.report.findings import Findings, Record, counted
from finnlike.report.page import _answers, _dataflow, _tables

__all__ = ["html_fragment", "html_page"]


def html_page(summary: Record, synthesis: Record | None = None) -> str:
    findings = Findings(summary, synthesis)
    sections = [
        tag("section", tag("h2", title), content, id=anchor)
        for anchor, title, content in _sections(findings, on_page=True)
    ]
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{tag("title", f"finnlike: {summary['board']}")}
{_style()}
</head>
<body style="margin:0">
{tag("main", _header(summary), _answers.cards(findings), sections, class_="finnlike")}
</body>
</html>
"""


def html_fragment(summary: Record, synthesis: Record | None = None) -> str:
    """The report for a notebook. It has no links, since one notebook may hold several."""
    findings = Findings(summary, synthesis)
    sections = [
        tag("details", tag("summary", title), content, open="" if anchor == "dataflow" else None)
        for anchor, title, content in _sections(findings, on_page=False)
    ]
    return str(_style() + tag("div", _answers.cards(findings), sections, class_="finnlike inline"))


def _sections(findings: Findings, *, on_page: bool) -> list[tuple[str, str, Markup]]:
    sections = [
        ("advice", "What to change", _answers.advice_list(findings)),
        ("resources", "Where the resources go", _tables.resources(findings, linked=on_page)),
        ("dataflow", "Dataflow", _dataflow.graph(findings, on_page=on_page)),
        ("layers", "Layers", _tables.layers(findings, linked=on_page)),
        ("nodes", "From the model to hardware", _tables.nodes(findings, linked=on_page)),
        ("ports", "Ports and host", _tables.ports(findings)),
        ("verification", "Verification", _tables.verification(findings)),
        ("synthesis", "Synthesis", _tables.synthesis(findings, linked=on_page)),
    ]
    return [(anchor, title, content) for anchor, title, content in sections if content]


def _header(summary: Record) -> Markup:
    target, latency = summary["target_cycles"], summary.get("target_latency_cycles")
    facts = (
        summary["part"],
        f"{summary['clock_mhz']:g} MHz",
        f"target {counted(target, 'cycle')} a frame" if target else "no target rate",
        f"latency target {counted(latency, 'cycle')}" if latency else "",
        counted(len(summary["layers"]), "layer"),
    )
    title = tag("h1", f"Accelerator for the {summary['board']}")
    return tag("header", title, tag("p", " · ".join(filter(None, facts))))


def _style() -> Markup:
    return tag("style", Markup(files(__name__).joinpath("report.css").read_text(encoding="utf-8")))
