"""What follows from a build's reports, in the words that the console and the page share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from finnlike.devices.board import Board
from finnlike.devices.catalogue import stored_board

Record = Mapping[str, Any]

LEVELS = {"python": "Python", "cppsim": "C simulation", "rtlsim": "RTL simulation"}
_SUPPLIED = {"external": "in external memory", "internal_decoupled": "to load after each reset"}
_RESCALING = {"Add", "Sub", "Mul", "Div", "BatchNormalization", "DequantizeLinear"}


@dataclass(frozen=True)
class Findings:
    """A build's summary and any synthesis report, and what follows from them.

    Older folders lack some keys of the summary, so those are read with a default.
    """

    summary: Record
    synthesis: Record | None = None

    @cached_property
    def layers(self) -> list[Record]:
        """The summary's layers. One of unknown cost has zeros, and the key `uncounted`."""
        nothing = {"resources": dict.fromkeys(self.summary["resources"], 0), "uncounted": True}
        return [each if each["resources"] else each | nothing for each in self.summary["layers"]]

    @cached_property
    def board(self) -> Board:
        return stored_board(self.summary)

    @property
    def is_rough(self) -> bool:
        """Whether the estimates are borrowed from another family."""
        return self.board.family.synthesis.stand_in is not None

    @property
    def used(self) -> Mapping[str, int]:
        """Measured cells if there are any, and otherwise the estimate."""
        used: Mapping[str, int] = (self.synthesis or self.summary)["resources"]
        return used

    @property
    def too_large(self) -> bool:
        """Whether it is known not to fit. A layer of unknown cost may leave that open."""
        return (self.synthesis or self.summary)["fits"] is False

    @property
    def kinds(self) -> list[str]:
        """The resources that the board has, or that the design wants all the same."""
        return [key for key, have in self.summary["available"].items() if have or self.used[key]]

    def share(self, kind: str) -> float:
        return float(self.used[kind] / max(self.summary["available"][kind], 1e-9))

    @property
    def scarcest(self) -> str:
        return max(self.kinds, key=self.share)

    def largest(self, kind: str, count: int = 3) -> list[tuple[Record, float]]:
        """The layers that take the most, each with its part of the design's estimate."""
        users = [layer for layer in self.layers if layer["resources"][kind]]
        total = sum(layer["resources"][kind] for layer in users)
        users.sort(key=lambda layer: -layer["resources"][kind])
        return [(layer, layer["resources"][kind] / total) for layer in users[:count]]

    @property
    def uncounted(self) -> list[Record]:
        return [layer for layer in self.layers if "uncounted" in layer]

    @property
    def bandwidth(self) -> tuple[float, float] | None:
        """GB/s from external memory: what the design takes, and what it can count on."""
        if (bits := self.summary.get("bandwidth")) is None:
            return None
        unit = self.summary["clock_mhz"] / 8000
        return bits["used"] * unit, bits["available"] * unit

    @property
    def limiting_layer(self) -> Record:
        name = self.summary.get("limit", {}).get("layer")
        return max(self.layers, key=lambda x: (x["cycles"], x["name"] == name, bool(x["source"])))

    @property
    def limit_reason(self) -> str | None:
        reason: str | None = self.summary.get("limit", {}).get("reason")
        return reason

    @property
    def set_by(self) -> str:
        if self.limit_reason == "lanes":
            return "set by the lanes of a port"
        slowest = self.limiting_layer
        # Plumbing is only as slow as its neighbours.
        rest = (layer for layer in self.layers if layer["source"] and layer is not slowest)
        others = sum(layer["cycles"] == slowest["cycles"] for layer in rest)
        alike = f" and {counted(others, 'other layer')}" if others else ""
        return f"set by {label(slowest)}{alike}"

    @property
    def fmax_mhz(self) -> float | None:
        fmax: float | None = (self.synthesis or {}).get("fmax_mhz")
        return fmax

    @property
    def forecast(self) -> str:
        """The predicted highest clock and its cause. Empty for a first-release summary."""
        if (path := self.summary.get("critical_path")) is None:
            return ""
        labels = {layer["name"]: label(layer) for layer in self.layers}
        left_out = self.summary.get("untimed")
        without = (
            f", without {counted(len(left_out), 'layer')} of unknown delay" if left_out else ""
        )
        cause = f"{path['work']} in {labels[path['layer']]}"
        if "behind" in path:
            cause += f", behind {labels.get(path['behind'], 'an input port')}"
        return f"forecast as {self.summary['fmax_mhz']:g} MHz, set by {cause}{without}"

    @property
    def misses_timing(self) -> bool:
        # A PLL may give a little less than was asked for.
        clock_mhz = (self.synthesis or {}).get("clock_mhz", self.summary["clock_mhz"])
        return self.fmax_mhz is not None and self.fmax_mhz < clock_mhz

    @property
    def passed(self) -> dict[str, Record]:
        outcomes = self.summary["verification"].items()
        return {level: outcome for level, outcome in outcomes if "skipped" not in outcome}

    @property
    def skipped(self) -> dict[str, str]:
        outcomes = self.summary["verification"].items()
        return {level: outcome["skipped"] for level, outcome in outcomes if "skipped" in outcome}

    @property
    def differences(self) -> str:
        """How often the design's levels differed from the model's, for a reason that is allowed."""
        outcome = self.passed.get("python", {})
        # Only the summaries of earlier releases count approximations.
        counts = ((outcome.get(f"{noun}s", 0), noun) for noun in ("tie", "approximation"))
        return " and ".join(counted(count, noun) for count, noun in counts if count)

    @property
    def stand_in(self) -> str:
        """What took the place of the design in verification, or of the model."""
        if inputs := next(iter(self.passed.values()), {}).get("smaller_inputs"):
            return f"with the same layers and foldings built for smaller frames, of {inputs}"
        against = self.passed.get("python", {}).get("against")
        return f"against the {against}, not the model" if against else ""

    @property
    def expected(self) -> str:
        """How many frames were compared with expected outputs. Empty if none were given."""
        outcome = self.passed.get("python", {})
        if "expected_compared" not in outcome:
            return ""
        compared, frames = outcome["expected_compared"], counted(outcome["frames"], "frame")
        tied = compared - outcome["expected_equal"]
        others = f", {tied:,} within what ties or onnxruntime's optimizations change" * (tied > 0)
        return f"{compared:,} of {frames} compared, {outcome['expected_equal']:,} equal{others}"

    def host_nodes(self, place: str) -> list[Record]:
        return [node for node in self.summary.get("source_nodes", ()) if node["place"] == place]

    def hosted(self, mem_mode: str) -> list[Record]:
        def mode_of(layer: Record) -> object:
            loaded = layer["op"] == "WritableThreshold"
            return "internal_decoupled" if loaded else layer["folding"].get("mem_mode")

        return [layer for layer in self.layers if mode_of(layer) == mem_mode]

    @property
    def host_work(self) -> str:
        supplies = (
            f"the constants of {counted(count, 'layer')} {how}"
            for mode, how in _SUPPLIED.items()
            if (count := len(self.hosted(mode)))
        )
        return "; ".join(filter(None, (self._host_ops, *supplies))) or "only the packing of streams"

    @property
    def _host_ops(self) -> str:
        if "source_nodes" not in self.summary:
            return ", ".join(self.summary["host_ops"])
        scaled = any(port["scale"] != 1 or port["bias"] != 0 for port in self.summary["outputs"])
        before, after = ([n["op"] for n in self.host_nodes(side)] for side in ("before", "after"))
        if scaled:
            after = ["rescaling", *(op for op in after if op not in _RESCALING)]
        sides = {"before the fabric": before, "after it" if before else "after the fabric": after}
        work = (f"{', '.join(dict.fromkeys(ops))} {side}" for side, ops in sides.items() if ops)
        return "; ".join(work)


def label(layer: Record) -> str:
    return f"{layer['name']} (node {layer['source']!r})" if layer["source"] else f"{layer['name']}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def percent(share: float) -> str:
    """A share as a percentage, never rounded to 0% or to 100%."""
    if 0 < share < 0.005:
        return "<1%"
    return f"{share:.1%}" if share != 1 and abs(share - 1) < 0.005 else f"{share:,.0%}"


def duration(cycles: int, clock_mhz: float, micro: str = "u") -> str:
    time = cycles * 1000 / clock_mhz
    for prefix in ("n", micro, "m"):
        if time < 999.5:
            return f"{time:.3g} {prefix}s"
        time /= 1000
    return f"{time:,.2f} s"
