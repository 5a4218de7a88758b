"""Gives the handshake its own copy of each LUT that also enables a wide register.

nextpnr keeps a layer's control together, often far from its data, and draws an enable's LUT to the
register. Without the copy, a loop of the control would run all the way there and back.
"""

from copy import deepcopy
from typing import Any

from finnlike.devices.netlist import Bit, Wiring, wirings

# With so many loads, the placer moves a LUT to their middle, whatever else it serves.
_WIDE = 24
# The cells that make a function, with the inputs that only their own LUTs may drive.
_FUNCTIONS = {"LUT4": (), "PFUMX": ("ALUT", "BLUT"), "L6MUX21": ("D0", "D1")}


def part_enables(netlist: dict[str, Any]) -> None:
    """Makes those copies, in place, in a netlist in Yosys's JSON."""
    for wiring in wirings(netlist):
        _part(wiring)


def _part(wiring: Wiring) -> None:
    cells = wiring.cells
    given, copies, control = set(cells), dict[Bit, int](), set[str]()
    for bit, driver in wiring.drivers.items():
        readers = wiring.readers[bit]
        is_wide = sum(pin == "CE" for _, pin in readers) >= _WIDE
        if is_wide and cells[driver]["type"] in _FUNCTIONS:
            causes = _causes_of(wiring, driver)
            looping = {name for name, _ in readers if name in causes}
            if looping and len(readers) - len(looping) >= _WIDE:
                copies[bit] = _copied(wiring, driver)
                control |= looping
    for name in control | (cells.keys() - given):
        cell = cells[name]
        for pin, bits in cell["connections"].items():
            if cell["port_directions"][pin] != "output":
                cell["connections"][pin] = [copies.get(bit, bit) for bit in bits]


def _causes_of(wiring: Wiring, cell: str) -> set[str]:
    """The cells on which this one depends, in this cycle or an earlier one."""
    found, waiting = set[str](), [cell]
    while waiting:
        drivers = wiring.sources[waiting.pop()]
        waiting += drivers - found
        found |= drivers
    return found


def _copied(wiring: Wiring, name: str) -> int:
    """The output of a new cell that computes the same."""
    cell, output = deepcopy(wiring.cells[name]), wiring.new_wire()
    pins = cell["connections"]
    for pin in _FUNCTIONS[cell["type"]]:
        pins[pin] = [_copied(wiring, wiring.drivers[pins[pin][0]])]
    pins["Z"] = [output]
    wiring.cells[f"{name}_copy{output}"] = cell
    return output
