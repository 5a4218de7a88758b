"""Says which layers the slowest path of a routed design runs through.

Yosys names a cell after any wire near it, so a cell's name may point to the wrong layer. The names
that the sources gave to its output do not.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

SHELL = "shell"

_DESIGN = "u_shell.u_design."
_IN_LAYER = re.compile(r"u_(\w+)\.(.+)")
_FROM_LAYER = re.compile(r"(\w+_\d+)_(out\w*_(data|valid).*)")  # the top's wires of a stream
_LAYER_INPUTS = {"clk", "rst", "in_data", "in_valid", "out_ready"}


@dataclass(frozen=True)
class Place:
    layer: str
    signal: str


@dataclass(frozen=True)
class CriticalPath:
    start: Place
    end: Place
    layers: list[str]  # in the order in which it crosses them
    logic_ns: float
    routing_ns: float


def trace(
    steps: Sequence[Mapping[str, Any]], netlist: Mapping[str, Any], namesakes: str
) -> CriticalPath:
    """Finds the layers and signals on a path of nextpnr's report.

    `netlist` is what Yosys gave to nextpnr, and `namesakes` is that of the family's `OpenFlow`.
    """
    modules, made_up = netlist["modules"], re.compile(rf"\$|_({namesakes})")
    design = next(each for each in modules.values() if "ap_rst_n" in each["netnames"])
    names = _Names(design, made_up)
    first, *between, last = (step["to"]["cell"] for step in steps)
    start, end = (names.driven_by(cell) or _by_name(cell, made_up) for cell in (first, last))
    places = [start, *filter(None, map(names.driven_by, between)), end]
    routing = sum(step["delay"] for step in steps if step["type"] == "routing")
    return CriticalPath(
        start,
        end,
        [layer for layer, _ in groupby(place.layer for place in places)],
        round(sum(step["delay"] for step in steps) - routing, 2),
        round(routing, 2),
    )


class _Names:
    def __init__(self, module: Mapping[str, Any], made_up: re.Pattern[str]) -> None:
        self._cells = module["cells"]
        self._places: dict[int, list[Place]] = defaultdict(list)
        for name, net in module["netnames"].items():
            if (match := _IN_LAYER.fullmatch(name)) and not made_up.search(name):
                for bit in net["bits"]:
                    if isinstance(bit, int):  # Constants are strings.
                        self._places[bit].append(Place(match[1], match[2]))

    def driven_by(self, name: str) -> Place | None:
        """What the layer that holds this cell calls its output, if the sources name it at all."""
        cell = self._cells.get(name.removeprefix(_DESIGN)) if name.startswith(_DESIGN) else None
        if cell is None:
            return None
        outputs = (port for port, way in cell["port_directions"].items() if way == "output")
        places = [
            place
            for port in outputs
            for bit in cell["connections"][port]
            for place in self._places.get(bit, ())
        ]
        readers = {place.layer for place in places if place.signal in _LAYER_INPUTS}
        own = (place for place in places if place.layer not in readers)
        return min(own, key=lambda place: (place.signal.count("."), place.signal), default=None)


def _by_name(cell: str, made_up: re.Pattern[str]) -> Place:
    """Places a cell by its own name, which for memories and tables is their instance's.

    Any other cell counts as the shell's.
    """
    name = made_up.split(cell)[0]
    inner = name.removeprefix(_DESIGN)
    if inner != name and (match := _IN_LAYER.fullmatch(inner) or _FROM_LAYER.fullmatch(inner)):
        return Place(match[1], match[2])
    return Place(SHELL, inner.removeprefix("u_shell."))
