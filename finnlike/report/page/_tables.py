"""The report's tables."""

from collections import defaultdict
from collections.abc import Iterator

from finnlike.display.diagram import ALERT, FAINT, colour_of, group_of
from finnlike.display.markup import Content, Markup, markup, tag
from finnlike.folding.sizing import BOARD_SHARE
from finnlike.report.findings import LEVELS, Findings, Record, counted, percent
from finnlike.report.page._parts import (
    anchor,
    bar,
    folding_of,
    layer_name,
    legend,
    note,
    number,
    swatch,
    table,
)

_CHECKS = {
    "python": "Every integer tensor and the outputs, against the source model",
    "cppsim": "Every stream of the HLS source, bit for bit, and its stream depths",
    "rtlsim": "Every stream of the RTL, bit for bit; random stalls; the rate and the latency",
}
_STAND_IN = "The outputs, against the streamlined graph. This build never saw the source model"
_PLACES = {"before": "The host, before the fabric", "after": "The host, after the fabric"}


def resources(findings: Findings, *, linked: bool) -> Markup:
    measured = [">Synthesis"] if findings.synthesis else []
    heads = ["", ">Estimate", *measured, ">Board", "Of the board", "", "By kind", "Largest layers"]
    rows = [_resource(findings, kind, linked) for kind in findings.kinds]
    if findings.bandwidth:
        rows.append(_bandwidth(findings, *findings.bandwidth))
    bases = (findings.summary.get(key) for key in ("resources_basis", "timing_basis"))
    remark = (
        f"The line is at {BOARD_SHARE:.0%}, above which a shell and the router may lack room. "
        + " ".join(filter(None, bases))
    )
    return markup([table(heads, rows, "resources"), legend(findings.layers), note(remark)])


def _resource(findings: Findings, kind: str, linked: bool) -> Markup:
    summary = findings.summary
    parts, colours = defaultdict[str, float](float), {}
    for layer, part in findings.largest(kind, len(findings.layers)):
        parts[group_of(layer["op"])] += part
        colours[group_of(layer["op"])] = colour_of(layer["op"])
    largest = (
        tag("span", layer_name(layer["name"], linked=linked), f" {percent(part)}", class_="item")
        for layer, part in findings.largest(kind)
    )
    return tag(
        "tr",
        tag("th", kind),
        number("≥ " if findings.uncounted else "", f"{summary['resources'][kind]:,}"),
        number(f"{findings.used[kind]:,}") if findings.synthesis else None,
        number(f"{summary['available'][kind]:,}"),
        _of_the_board(findings.used[kind], summary["available"][kind]),
        tag(
            "td",
            bar((p, colours[name], f"{name}: {percent(p)}") for name, p in parts.items()),
            class_="wide",
        ),
        tag("td", largest),
    )


def _bandwidth(findings: Findings, used: float, available: float) -> Markup:
    return tag(
        "tr",
        tag("th", "External memory"),
        number(f"{used:.3g} GB/s"),
        number() if findings.synthesis else None,
        number(f"{available:.3g} GB/s"),
        _of_the_board(used, available),
        tag("td", colspan=2),
    )


def _of_the_board(used: float, available: float) -> list[Markup]:
    share = used / max(available, 1e-9)
    filled = bar([(share, ALERT if share > 1 else FAINT, None)], BOARD_SHARE)
    return [tag("td", filled, class_="wide"), number(percent(share) if available else "none")]


def layers(findings: Findings, *, linked: bool) -> Markup:
    summary, limiting = findings.summary, findings.limiting_layer
    goal = summary["target_cycles"] or summary["cycles_per_frame"]
    longest = max(goal, summary["cycles_per_frame"])
    kinds = [kind for kind in findings.kinds if summary["resources"][kind]]
    most = {kind: max(layer["resources"][kind] for layer in findings.layers) for kind in kinds}

    def cells(layer: Record, kind: str) -> Markup:
        count, have = layer["resources"][kind], summary["available"][kind]
        if not count:
            return number("?" if "uncounted" in layer else "")
        share = tag("small", percent(count / have) if 0 < have <= 100 * count else "")
        return number(
            share, f"{count:,}", bar([(count / most[kind], colour_of(layer["op"]), None)])
        )

    rows = (
        tag(
            "tr",
            tag("th", swatch(layer["op"]), layer["name"]),
            tag("td", folding_of(layer), class_="faint"),
            number(f"{layer['cycles']:,}"),
            tag(
                "td",
                bar([(layer["cycles"] / longest, colour_of(layer["op"]), None)], goal / longest),
                class_="wide",
            ),
            (cells(layer, kind) for kind in kinds),
            id=anchor(layer["name"]) if linked else None,
            title=layer["source"] or None,
            class_="limiting" if layer is limiting else None,
        )
        for layer in findings.layers
    )
    against = "Against the target" if summary["target_cycles"] else "Against the slowest"
    heads = ["Layer", "Folding", ">Cycles", against, *(f">{kind}" for kind in kinds)]
    remark = (
        "Cycles are for one frame. Percentages are of the board, and their bars are relative to "
        f"the largest layer. FIFOs and rings hold {counted(summary['fifo_bits'], 'bit')} of slack."
    )
    return markup([table(heads, rows, "layers"), note(remark)])


def nodes(findings: Findings, *, linked: bool) -> Markup:
    ops = {layer["name"]: layer["op"] for layer in findings.layers}
    rows = (
        tag(
            "tr",
            tag("td", (tag("div", tag("b", op), " ", tag("span", name)) for op, name in members)),
            tag("td", "→", class_="faint"),
            tag(
                "td",
                _PLACES.get(place),
                (
                    tag("span", swatch(ops[name]), layer_name(name, linked=linked), class_="item")
                    for name in names
                ),
            ),
        )
        for (place, names), members in _node_groups(findings)
    )
    remark = (
        "A node that needs no hardware of its own, such as a scale, a reshape or the quantizer of "
        "a weight, stands with the next one that does."
    )
    return markup([table(["Nodes of the model", "", "Became"], rows, "nodes"), note(remark)])


def _node_groups(
    findings: Findings,
) -> Iterator[tuple[tuple[str, tuple[str, ...]], list[tuple[str, str]]]]:
    """The nodes that have the same fate, in the order of the data."""
    groups = defaultdict(list)
    for node in findings.summary.get("source_nodes") or _nodes_of_layers(findings):
        groups[node["place"], tuple(node["layers"])].append((node["op"], node["name"]))
    positions = {layer["name"]: position for position, layer in enumerate(findings.layers)}

    def order(fate: tuple[str, tuple[str, ...]]) -> int:
        host = -1 if fate[0] == "before" else len(positions)
        return min((positions[name] for name in fate[1]), default=host)

    return ((fate, groups[fate]) for fate in sorted(groups, key=order))


def _nodes_of_layers(findings: Findings) -> list[Record]:
    """The nodes that the layers came from, for a build that never saw the source model."""
    own = defaultdict(list)
    for layer in findings.layers:
        own[layer["source"]].append(layer["name"])
    return [
        {"name": name, "op": "", "place": "fabric", "layers": names}
        for name, names in own.items()
        if name
    ]


def ports(findings: Findings) -> Markup:
    rows = (
        tag(
            "tr",
            tag("th", f"{prefix}_axis_{position}"),
            tag("td", port["name"], class_="name"),
            tag("td", port["datatype"]),
            tag("td", " \N{MULTIPLICATION SIGN} ".join(map(str, port["shape"]))),
            number(f"{port['lanes']:,}"),
            number(_factor(port["scale"])),
            number(_factor(port["bias"])),
        )
        for prefix, key in (("s", "inputs"), ("m", "outputs"))
        for position, port in enumerate(findings.summary[key])
    )
    heads = ["Port", "Tensor", "Type", "Shape as streamed", ">Elements a beat", ">Scale", ">Bias"]
    return markup(
        [
            tag("p", tag("b", "On the host: "), findings.host_work, "."),
            table(heads, rows, "ports"),
            note("An element stands for scale \N{MULTIPLICATION SIGN} element + bias."),
        ]
    )


def _factor(value: float | list[float] | None) -> str:
    if value is None:
        return "unknown"
    return f"{len(value):,} values" if isinstance(value, list) else f"{value + 0:.6g}"


def verification(findings: Findings) -> Markup:
    checks = _CHECKS | ({"python": _STAND_IN} if findings.stand_in else {})
    rows = (
        tag("tr", tag("th", LEVELS[level]), _outcome(findings, level), tag("td", checks[level]))
        for level in findings.summary["verification"]
    )
    remarks = []
    if findings.passed.get("python", {}).get("ties"):
        remarks.append("A tie is a value so close to a step that rounding decides its level.")
    if findings.expected:
        remarks.append(
            f"Expected outputs: {findings.expected}. Another executor's ties and rounding explain "
            "the frames that are not equal. Where they move a frame far, it is not compared."
        )
    levels = table(["Level", "Result", "Checks"], rows, "checks")
    return markup([levels, note(" ".join(remarks)) if remarks else None])


def _outcome(findings: Findings, level: str) -> Markup:
    outcome = findings.summary["verification"][level]
    if "skipped" in outcome:
        return tag("td", f"Skipped: {outcome['skipped']}", class_="unsure")
    counts = [counted(outcome["frames"], "frame"), f"{outcome['mismatches']:,} mismatches"]
    if level == "python" and findings.differences:
        counts.append(findings.differences)
    return tag("td", f"Passed: {', '.join(counts)}", class_="good")


def synthesis(findings: Findings, *, linked: bool) -> Markup:
    if (report := findings.synthesis) is None:
        return Markup()
    facts: dict[str, Content] = {"Tool": report["tool"]}
    if shell := report.get("shell_resources"):
        facts["Shell"] = ", ".join(f"{n:,} {kind}" for kind, n in shell.items() if n)
    if findings.fmax_mhz:
        clock_mhz = report.get("clock_mhz", findings.summary["clock_mhz"])
        facts["Fmax"] = f"{findings.fmax_mhz:g} MHz, for a clock of {clock_mhz:g} MHz"
    if path := report.get("critical_path"):
        known = {layer["name"] for layer in findings.layers}
        facts["Critical path"] = [
            f"{path['logic_ns']:.1f} ns of logic and {path['routing_ns']:.1f} ns of routing, in ",
            (
                tag("span", layer_name(name, linked=linked and name in known), class_="item")
                for name in path["layers"]
            ),
        ]
    if "bitstream" in report:
        facts["Bitstream"] = report["bitstream"] or "None"
    return tag("dl", ([tag("dt", key), tag("dd", text)] for key, text in facts.items()))
