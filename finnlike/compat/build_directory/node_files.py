"""Folding and specialize files: attributes by node name, and defaults by type."""

import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from finnlike.compat.build_directory.config import COMPUTED_FIFOS
from finnlike.compat.build_directory.json_files import (
    Parser,
    count,
    flag,
    list_of,
    mapping,
    one_of,
    read_object,
    require_known,
    text,
    wrong_type,
)
from finnlike.compat.build_directory.no_effect import NoEffect

Attributes = dict[str, Any]

_STYLE = "preferred_impl_style"
WRITABLE = "runtime_writeable_weights"
MEM_MODES = ("internal_embedded", "internal_decoupled", "external", "const", "decoupled")

FOLDING_ATTRIBUTES: dict[str, Parser] = {
    "PE": count,
    "SIMD": count,
    "parallel_window": flag,
    "ram_style": one_of("auto", "block", "distributed", "ultra"),
    "resType": one_of("auto", "lut", "dsp"),
    "mem_mode": one_of(*MEM_MODES),
    WRITABLE: flag,
    # FINN's nodes have no counterpart of these.
    "tile": count,
    "sums_style": one_of("block", "distributed", "ultra"),
    "ports": count,
    "shuffle": flag,
    "depth": count,
}
SPECIALIZE_ATTRIBUTES: dict[str, Parser] = {_STYLE: one_of("", "hls", "rtl")}

_WITHOUT_EFFECT = {
    COMPUTED_FIFOS: ("inFIFODepths", "outFIFODepths", "impl_style"),
    "each layer chooses its own inner structure": (
        *("depth_trigger_bram", "depth_trigger_uram", "ram_style_thresholds", "deep_pipeline"),
        *("pumpedMemory", "pumpedCompute", "M", "ext_mem_width"),
    ),
    "the design is not floorplanned": ("slr", "partition_id", "mem_port", "device_id"),
    "only a specialize file sets it": (_STYLE,),
    "only a folding file sets it": tuple(FOLDING_ATTRIBUTES),
}
_REASONS = {name: reason for reason, names in _WITHOUT_EFFECT.items() for name in names}

# Nodes that FINN adds after folding, and our own plumbing.
_ADDED_NODES = {
    r"StreamingFIFO(_rtl)?|Fifo": COMPUTED_FIFOS,
    r"StreamingDataWidthConverter(_rtl|_hls|_Batch)?|WidthConverter": (
        "width converters follow from the folding"
    ),
    r"(IODMA|TLastMarker)(_hls)?": "the shell brings its own DMA and TLAST",
}


@dataclass(frozen=True)
class NodeFile:
    name: str = ""
    entries: dict[str, Attributes] = field(default_factory=dict)
    defaults: dict[str, Attributes] = field(default_factory=dict)  # by type, or for "all"

    @property
    def preferred_styles(self) -> dict[str, str]:
        given = self.defaults | self.entries
        return {name: values[_STYLE] for name, values in given.items() if _STYLE in values}

    def warn_of_strangers(self, shown: list[str], names: Collection[str], types: set[str]) -> None:
        """Warns of entries that are not among the `names`, and defaults not among the `types`.

        Each warning suggests the nearest of the names that are `shown`.
        """
        for name in self.entries:
            if name not in names:
                self._warn(f"the entry {name!r}", name, shown)
        for kind in self.defaults:
            if kind not in types and kind != "all":
                shown_types = [each.rpartition("_")[0] for each in shown]
                self._warn(f"the type {kind!r} under Defaults", kind, shown_types)

    def _warn(self, what: str, word: str, known: list[str]) -> None:
        near = get_close_matches(word, known, n=1, cutoff=0)
        hint = f"; did you mean {near[0]!r}?" if near else ""
        warnings.warn(f"in {self.name}, {what} matches no node and is ignored{hint}", stacklevel=2)


def read_node_file(path: Path, parsers: Mapping[str, Parser]) -> NodeFile:
    return parse_node_file(read_object(path), path.name, parsers)


def parse_node_file(
    content: Mapping[str, Any], file: str, parsers: Mapping[str, Parser]
) -> NodeFile:
    result, no_effect = NodeFile(file), NoEffect(file)

    def parsed(given: Mapping[str, Any], place: str) -> Attributes:
        values = {}
        for key, value in given.items():
            require_known(key, [*parsers, *_REASONS], f"{place} has the unknown attribute")
            if key in parsers:
                values[key] = parsers[key](value, f"{place}: {key}")
            else:
                no_effect.add(key, _REASONS[key])
        return values

    for name, entry in content.items():
        place = f"in {file}, {name}"
        if name == "Defaults":
            for kind, given in by_type(mapping(entry, place), place):
                values = parsed(given, place)
                if not _is_added(f"{kind}_0", no_effect):
                    result.defaults.setdefault(kind, {}).update(values)
        elif not _is_added(name, no_effect):
            result.entries[name] = parsed(mapping(entry, place), place)
    no_effect.report()
    return result


def _is_added(name: str, no_effect: NoEffect) -> bool:
    for pattern, reason in _ADDED_NODES.items():
        if match := re.fullmatch(rf"({pattern})_\d+", name):
            no_effect.add(f"{match[1]}_*", reason)
            return True
    return False


def by_type(defaults: Mapping[str, Any], place: str) -> Iterator[tuple[str, Attributes]]:
    for key, pairs in defaults.items():
        if not isinstance(pairs, list) or len(pairs) % 2:
            example = 'a list of values, each followed by its node types, like [4, ["MVAU_hls"]]'
            raise wrong_type(pairs, f"{place}: {key}", example)
        for value, kinds in zip(pairs[::2], pairs[1::2], strict=True):
            listed = [kinds] if isinstance(kinds, str) else kinds
            for kind in list_of(text)(listed, f"{place}: each node type of {key}"):
                yield kind, {key: value}
