"""The few lines that end a build on the console."""

from collections import defaultdict
from collections.abc import Mapping

from finnlike.display.console import Alarm
from finnlike.display.rates import rate
from finnlike.report.advice import advice
from finnlike.report.findings import (
    Findings,
    Record,
    counted,
    duration,
    label,
    listed,
    percent,
)

_ASSUMED = "that Vitis reaches II=1, with the pipeline depths and the logic of RTL"


def describe_resources(used: Mapping[str, int], available: Mapping[str, int]) -> str:
    return ", ".join(
        f"{count:,} {key} ({percent(count / available[key]) if available[key] else 'none there'})"
        for key, count in used.items()
        if count or available[key]
    )


def answers(summary: Record) -> dict[str, str]:
    """The rows of the table that ends a build, by their titles."""
    findings = Findings(summary)
    clock_mhz, latency = summary["clock_mhz"], summary["latency_cycles"]
    rows = {
        "Rate": f"{rate(summary['frames_per_second'])} frames/s at {clock_mhz:g} MHz "
        f"({counted(summary['cycles_per_frame'], 'cycle')} a frame), {findings.set_by}",
        "Latency": f"{duration(latency, clock_mhz)} ({counted(latency, 'cycle')})",
        "Fmax": findings.forecast,
        "Estimate": _estimate(findings),
        "Assumed": _ASSUMED if "timing_basis" in summary else "",
        "Shared": _shared(findings),
        "Largest": _largest(findings),
        "Verified" if findings.passed else "Unchecked": _verified(findings),
        "Expected": findings.expected,
        "On host": findings.host_work,
        "Advice": next((f"{each.finding} {each.remedy}" for each in advice(findings)), ""),
    }
    return {key: text for key, text in rows.items() if text}


def _estimate(findings: Findings) -> str:
    summary = findings.summary
    cells = describe_resources(summary["resources"], summary["available"])
    if findings.bandwidth:
        cells += ", {:.3g} of {:.3g} GB/s from external memory".format(*findings.bandwidth)
    if findings.is_rough:
        cells = f"roughly {cells}"
    if findings.uncounted:
        cells = (
            f"at least {cells}, with {counted(len(findings.uncounted), 'layer')} of unknown cost"
        )
    if findings.too_large:
        return Alarm(f"{cells}: DOES NOT FIT the {summary['board']}")
    return f"{cells}: {'may fit' if findings.uncounted else 'fits'} the {summary['board']}"


def _shared(findings: Findings) -> str:
    shared = (layer for layer in findings.layers if "blocks" in layer)
    return "; ".join(f"{layer['blocks']} blocks take turns on {label(layer)}" for layer in shared)


def _largest(findings: Findings) -> str:
    parts = defaultdict(list)
    for kind in findings.kinds:
        for layer, part in findings.largest(kind, 1) if kind != "FF" else ():
            parts[layer["name"]].append(f"{percent(part)} of the {kind}")
    return "; ".join(f"{name} with {listed(shares)}" for name, shares in parts.items())


def _verified(findings: Findings) -> str:
    parts = []
    if passed := findings.passed:
        frames = min(outcome["frames"] for outcome in passed.values())
        differences = f", with {findings.differences}" if findings.differences else ""
        parts.append(f"{listed([*passed])} on {counted(frames, 'frame')}{differences}")
    if findings.stand_in:
        parts.append(f"only {findings.stand_in}")
    reasons = {level: why.split(";")[0] for level, why in findings.skipped.items()}
    for reason in dict.fromkeys(reasons.values()):
        levels = [level for level, why in reasons.items() if why == reason]
        parts.append(f"{listed(levels)} skipped ({reason})")
    return "; ".join(parts)
