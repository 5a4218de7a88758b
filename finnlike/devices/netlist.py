"""Which cells each wire joins, in a netlist in Yosys's JSON."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

Cell = dict[str, Any]
Bit = int | str  # a wire's number, or a constant such as "0"


class Reader(NamedTuple):
    cell: str  # empty for a port of the module
    pin: str


class Wiring:
    """One module. Edit its `cells` in place; `drivers` and `readers` stay as they were."""

    def __init__(self, module: dict[str, Any]) -> None:
        self.cells: dict[str, Cell] = module["cells"]
        self.drivers: dict[Bit, str] = {}
        self.readers: dict[Bit, list[Reader]] = defaultdict(list)
        for name, cell in self.cells.items():
            for pin, bits in cell["connections"].items():
                for bit in bits:
                    if cell["port_directions"][pin] == "output":
                        self.drivers[bit] = name
                    else:
                        self.readers[bit].append(Reader(name, pin))
        for name, port in module["ports"].items():
            for bit in port["bits"]:
                self.readers[bit].append(Reader("", name))
        named = (bit for net in module["netnames"].values() for bit in net["bits"])
        wires = (x for x in (*named, *self.readers, *self.drivers) if isinstance(x, int))
        self._unused: Iterator[int] = count(1 + max(wires))

    @cached_property
    def sources(self) -> dict[str, set[str]]:
        """For each cell, those that drive its inputs."""
        sources = defaultdict(set)
        for bit, driver in self.drivers.items():
            for reader in self.readers.get(bit, ()):
                sources[reader.cell].add(driver)
        return sources

    def new_wire(self) -> int:
        return next(self._unused)


def wirings(netlist: dict[str, Any]) -> Iterator[Wiring]:
    """Those of the design's own modules, without the library's."""
    for module in netlist["modules"].values():
        if module.get("cells") and "blackbox" not in module["attributes"]:
            yield Wiring(module)
