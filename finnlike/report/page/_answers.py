"""The top of the report: four answers at a glance, and what to change."""

import re

from finnlike.display.markup import Content, Markup, markup, tag
from finnlike.display.rates import rate
from finnlike.report.advice import advice
from finnlike.report.findings import LEVELS, Findings, counted, duration, listed, percent


def cards(findings: Findings) -> Markup:
    summary = findings.summary
    latency = summary["latency_cycles"]
    speed = f"{counted(summary['cycles_per_frame'], 'cycle')} a frame, {findings.set_by}"
    if findings.fmax_mhz:
        speed += f". Fmax is {findings.fmax_mhz:g} MHz"
    elif findings.forecast:
        speed += f". Fmax is {findings.forecast}. {summary['fmax_basis']}"
    return tag(
        "div",
        _fit(findings),
        _card(
            "Rate",
            [rate(summary["frames_per_second"]), " ", tag("small", "frames/s")],
            speed,
            "bad" if findings.misses_timing else "",
        ),
        _card(
            "Latency",
            duration(latency, summary["clock_mhz"], "\N{MICRO SIGN}"),
            f"{counted(latency, 'cycle')} from the first input beat to the last output beat",
        ),
        _verified(findings),
        class_="cards",
    )


def advice_list(findings: Findings) -> Markup:
    items = [
        tag("li", tag("b", finding), " ", _with_code(remedy), class_="bad" if is_fault else None)
        for finding, remedy, is_fault in advice(findings)
    ]
    return tag("ul", items, class_="advice") if items else Markup()


def _with_code(text: str) -> Markup:
    """The text with its options, and what stands between backticks, marked as code."""
    parts = re.split(r"(`[^`]*`|--[a-z-]+)", text)
    return markup(tag("code", part.strip("`")) if n % 2 else part for n, part in enumerate(parts))


def _card(question: str, answer: Content, detail: str, tone: str = "") -> Markup:
    parts = tag("h3", question), tag("strong", answer), tag("p", detail)
    return tag("div", parts, class_=f"card {tone}".strip())


def _fit(findings: Findings) -> Markup:
    kind, have = findings.scarcest, findings.summary["available"]
    basis = "by the estimate" if findings.synthesis is None else "in synthesis"
    basis = "by a rough estimate" if findings.is_rough else basis
    detail = f"{findings.used[kind]:,} of {have[kind]:,} {kind}, the scarcest on the chip, {basis}"
    used, available = findings.bandwidth or (0, 1)
    if used > available and findings.share(kind) <= 1:
        detail = f"{used:.3g} GB/s from external memory, which gives about {available:.3g}"
    if findings.too_large:
        return _card("Board", "Does not fit", detail, "bad")
    if findings.uncounted and findings.synthesis is None:
        unknown = counted(len(findings.uncounted), "layer")
        return _card("Board", "May fit", f"{detail}, without {unknown} of unknown cost", "unsure")
    return _card("Board", f"Fits, at {percent(findings.share(kind))}", detail, "good")


def _verified(findings: Findings) -> Markup:
    if not (passed := findings.passed):
        reason = next(iter(findings.skipped.values())).split(";")[0]
        return _card("Verification", "Not verified", f"Skipped: {reason}", "unsure")
    frames = min(outcome["frames"] for outcome in passed.values())
    detail = f"{counted(frames, 'frame')} in {listed([LEVELS[level] for level in passed])}"
    if findings.differences:
        detail += f", with {findings.differences}"
    if findings.stand_in:
        detail += f", {findings.stand_in}"
    if findings.expected:
        detail += f". Expected outputs: {findings.expected}"
    if findings.skipped or findings.stand_in:
        return _card("Verification", "Partly verified", detail, "unsure")
    return _card("Verification", "Verified", detail, "good")
