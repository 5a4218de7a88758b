"""What to change about a build, the most pressing first."""

import math
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from finnlike.dataflow.hardware_op import MAX_BEAT_BITS
from finnlike.devices.board import Board
from finnlike.devices.catalogue import known_boards
from finnlike.display.rates import rate
from finnlike.folding.sizing import BOARD_SHARE
from finnlike.report.findings import LEVELS, Findings, label, listed, percent

# One layer, or all FIFOs together, are worth a remark once they take this part of the design.
_DOMINANT, _BUFFERS = 0.4, 0.25
# An end without weights that takes this part is better left to the host.
_TAIL = 0.2
# Below this share of the board, nobody needs a smaller design.
_NEGLIGIBLE = 0.1
_MEMORIES = ("BRAM_18K", "URAM")


class Advice(NamedTuple):
    finding: str
    remedy: str
    is_fault: bool = False


def advice(findings: Findings) -> list[Advice]:
    faults = (_tail, _bandwidth, _room, _timing)
    rules = (*faults, _unknown_costs, _speed, _size, _verification, _host, _synthesis)
    found = [each for rule in rules for each in rule(findings)]
    return sorted(found, key=lambda each: not each.is_fault)


def _is_needlessly_fast(findings: Findings) -> bool:
    """Whether it is far faster than its target, so that no slower folding is cheaper."""
    summary = findings.summary
    if summary.get("target_latency_cycles") or findings.limit_reason == "pinned":
        return False
    return bool(10 * summary["cycles_per_frame"] < (summary["target_cycles"] or 0))


def _room(findings: Findings) -> Iterator[Advice]:
    kind, board = findings.scarcest, findings.summary["board"]
    share = findings.share(kind)
    if share > 1:
        excess = findings.used[kind] - findings.summary["available"][kind]
        remedy, shrink = "Lower the target rate", "use fewer channels or narrower quantizers"
        if kind in _MEMORIES:
            remedy = f"A lower rate saves little memory, so {shrink}"
        elif _is_needlessly_fast(findings):
            remedy = f"It would be no smaller at a lower rate, so {shrink}"
        if findings.board.definition and not findings.summary["available"][kind]:
            remedy = f"The device file gives no {kind}: add it there if the chip has any"
        elif kind in _MEMORIES and not findings.board.dram.port_bits:
            remedy += ", or describe the board's external memory in a device file"
        larger = _larger_board(findings)
        yield Advice(
            f"It needs {excess:,} {kind} more than the {board} has.",
            f"{remedy}, or " + (f"try --board {larger}." if larger else "split the network."),
            is_fault=True,
        )
    elif findings.too_large and findings.synthesis:
        yield Advice(
            f"By synthesis, with any shell around it, it does not fit the {board}.",
            "Lower the target rate, or choose a larger board.",
            is_fault=True,
        )
    elif findings.share("LUT") > BOARD_SHARE and findings.fmax_mhz is None:
        remedy = (
            "choose a larger board" if _is_needlessly_fast(findings) else "lower the target rate"
        )
        yield Advice(
            f"It takes {percent(findings.share('LUT'))} of the LUTs, and the logic that connects "
            "it to the board needs some too.",
            f"If it does not route or misses timing, {remedy}.",
        )


def _larger_board(findings: Findings) -> str | None:
    """The smallest board with room for the design, whose LUTs have no fewer inputs.

    If the present board has a shell, boards with one come first.
    """

    def has_room(board: Board) -> bool:
        have = board.capacity.as_report()
        fits = all(count <= BOARD_SHARE * have[kind] for kind, count in findings.used.items())
        return fits and board.family.lut_inputs >= findings.board.family.lut_inputs

    def rank(board: Board) -> tuple[bool, float]:
        return findings.board.has_shell and not board.has_shell, board.capacity.lut

    best = min(filter(has_room, known_boards()), key=rank, default=None)
    return best.name if best else None


def _bandwidth(findings: Findings) -> Iterator[Advice]:
    used, available = findings.bandwidth or (0, 1)
    if used <= BOARD_SHARE * available:
        return
    finding = f"External memory must deliver {used:.3g} GB/s, and sustains about {available:.3g}."
    remedy = "Use narrower weights, a lower rate, or a board with more memory on the chip."
    if used > available and (bits := findings.summary["bandwidth"].get("a_frame")):
        finding += (
            f" A frame takes {bits / 8e6:.3g} MB from it, which allows at most "
            f"{rate(available * 8e9 / bits)} frames/s."
        )
        remedy += " Without a target, the build finds the best rate that fits."
    yield Advice(finding, remedy, is_fault=used > available)


def _timing(findings: Findings) -> Iterator[Advice]:
    if findings.fmax_mhz and findings.misses_timing:
        yield Advice(
            f"It reaches {findings.fmax_mhz:g} MHz, which is below its clock.",
            f"Build with a --clock-mhz below {math.floor(findings.fmax_mhz)}.",
            is_fault=True,
        )


def _unknown_costs(findings: Findings) -> Iterator[Advice]:
    if findings.uncounted and findings.synthesis is None:
        operators = listed(sorted({layer["op"] for layer in findings.uncounted}))
        yield Advice(
            f"The estimate leaves out {operators}, whose cost is unknown.",
            "Run `finnlike synth` on this folder, or give the operator a `resources` method.",
        )


def _tail(findings: Findings) -> Iterator[Advice]:
    if not (tail := findings.summary.get("tail")):
        return
    parts = {
        kind: sum(part for layer, part in ranked if layer["name"] in tail["layers"])
        for kind in dict.fromkeys((findings.scarcest, "LUT"))
        if (ranked := findings.largest(kind, len(findings.layers)))
    }
    for kind in [kind for kind, part in parts.items() if part >= _TAIL][:1]:
        node = tail["host_from"]
        option = f"--host-from{'=' if node.startswith('-') else ' '}{shlex.quote(node)}"
        yield Advice(
            f"The end of the model has no weights, and takes {percent(parts[kind])} of the "
            f"design's {kind}.",
            f"Build with {option} to leave it to the host.",
            is_fault=findings.too_large,
        )


def _speed(findings: Findings) -> Iterator[Advice]:
    layer, kind = label(findings.limiting_layer), findings.scarcest
    share, reason = findings.share(kind), findings.limit_reason
    if findings.too_large or findings.summary["cycles_per_frame"] == 1:
        return
    if reason == "pinned":
        yield Advice(
            f"The folding that was set for {layer} limits the rate.",
            "For a higher rate, raise its PE or SIMD, or leave them unset.",
        )
    elif reason == "lanes":
        yield Advice(
            "The width of an input or output port limits the rate.",
            "For a higher rate, raise --input-lanes or --output-lanes.",
        )
    elif reason == "beats":
        yield Advice(
            f"To be faster, {layer} needs a stream of more than {MAX_BEAT_BITS:,} bits a cycle.",
            "A build takes one only to meet a target, so give a higher --target-fps.",
        )
    elif reason == "layer":
        yield Advice(
            f"{layer} cannot be made more parallel.",
            "For a higher rate, make that layer smaller in the model, or sweep over --clock-mhz.",
        )
    elif findings.uncounted:
        return
    elif reason == "board":
        yield Advice(
            f"At {findings.summary['clock_mhz']:g} MHz, this is the fastest design that leaves "
            f"room on the {findings.summary['board']}.",
            "For a smaller one, give a --target-fps; `finnlike sweep` shows what each rate costs.",
        )
    elif reason == "target" and share < BOARD_SHARE:
        yield Advice(
            f"It meets the target with {percent(share)} of the board.",
            "For a higher rate, tighten the target or leave it out; "
            "`finnlike sweep` shows what that costs.",
        )


def _size(findings: Findings) -> Iterator[Advice]:
    kind = findings.scarcest
    ranked = findings.largest(kind, len(findings.layers))
    if findings.share(kind) < _NEGLIGIBLE or not ranked:
        return
    layer, part = ranked[0]
    if part >= _DOMINANT and layer["source"]:
        yield Advice(
            f"{label(layer)} takes {percent(part)} of the design's {kind}.",
            "Fewer channels or narrower quantizers there save the most.",
        )
    fifos = [(layer, part) for layer, part in ranked if layer["op"] == "Fifo"]
    if (total := sum(part for _, part in fifos)) >= _BUFFERS:
        yield Advice(
            f"FIFOs take {percent(total)} of the design's {kind}, {fifos[0][0]['name']} the most.",
            "They hold the data of one branch of the model while a slower branch catches up. "
            "Give that data fewer bits, or put fewer layers between the fork and the join.",
        )


def _verification(findings: Findings) -> Iterator[Advice]:
    if findings.summary["estimate_only"]:
        yield Advice("This is an estimate.", "For verified code, build without --estimate-only.")
        return
    for reason in dict.fromkeys(findings.skipped.values()):
        levels = [LEVELS[level] for level, why in findings.skipped.items() if why == reason]
        remedy = "Build without --verify" if reason == "not asked for" else reason.rstrip(".")
        yield Advice(f"It was not verified in {listed(levels)}.", f"{remedy}.")


def _host(findings: Findings) -> Iterator[Advice]:
    if any("Quant" in node["op"] for node in findings.host_nodes("before")):
        yield Advice(
            "The host quantizes the input.",
            "If your data arrives as integers, --input-datatype moves that into the fabric.",
        )


def _synthesis(findings: Findings) -> Iterator[Advice]:
    if "timing_basis" in findings.summary:
        remedy = "`make ip` in hls/ has Vitis report its own; `finnlike synth` counts the RTL."
        yield Advice("The figures predict what Vitis makes of the C++.", remedy)
    elif findings.is_rough:
        remedy = "For true counts, synthesise rtl/ with the vendor's tools."
        yield Advice("The estimates for this family are rough.", remedy)
    elif findings.synthesis is None and not (
        findings.summary["estimate_only"] or findings.uncounted
    ):
        is_routed = findings.board.wiring is not None
        gives = (
            "counts them, and finds the highest clock" if is_routed else "counts them with Yosys"
        )
        yield Advice("The resources are estimates.", f"`finnlike synth` on this folder {gives}.")
