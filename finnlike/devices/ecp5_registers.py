"""Moves the flip-flops behind an ECP5's block RAM or DSP into it, which Yosys never does.

A block's word then comes 1 ns after the clock rather than 5.8 ns. The netlist does the same as
before in every cycle: the register inside has an enable of its own.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from finnlike.devices.netlist import Bit, Cell, Reader, Wiring, wirings


class _Register(NamedTuple):
    """An optional output register of a cell, with the pins and settings that switch it on."""

    outputs: str  # how their pins begin
    clock: str
    enables: tuple[str, ...]
    reset: str
    settings: dict[str, str]


def take_in_registers(netlist: dict[str, Any]) -> None:
    """Makes that move wherever it can, in place, in a netlist in Yosys's JSON."""
    for wiring in wirings(netlist):
        for cell in [*wiring.cells.values()]:
            for register in _registers_of(cell):
                _take_in(wiring, cell, register)


def _registers_of(cell: Cell) -> Iterator[_Register]:
    if cell["type"] == "MULT18X18D":
        settings = {f"REG_OUTPUT_{pin}": f"{pin}0" for pin in ("CLK", "CE", "RST")}
        yield _Register("P", "CLK0", ("CE0",), "RST0", settings)
    elif cell["type"] == "DP16KD" and int(cell["parameters"]["DATA_WIDTH_B"], 2) == 36:
        settings = dict.fromkeys(("REGMODE_A", "REGMODE_B"), "OUTREG")  # One word takes both ports.
        yield _Register("DO", "CLKB", ("OCEA", "OCEB"), "RSTB", settings)
    elif cell["type"] == "DP16KD":
        for x in "AB":
            yield _Register(
                f"DO{x}", f"CLK{x}", (f"OCE{x}",), f"RST{x}", {f"REGMODE_{x}": "OUTREG"}
            )


def _take_in(wiring: Wiring, cell: Cell, register: _Register) -> None:
    """Replaces the flip-flops behind a cell by its own register.

    It does nothing unless every output that is read goes to one flip-flop, and those are all
    alike.
    """
    pins = cell["connections"]
    outputs = (pin for pin in pins if pin.startswith(register.outputs) and pins[pin])
    read = {pin: readers for pin in outputs if (readers := wiring.readers[pins[pin][0]])}
    kinds = {_kind(wiring, readers) for readers in read.values()}
    if len(kinds) != 1 or (kind := kinds.pop()) is None:
        return
    clock, enable, polarity = kind
    if pins.get(register.reset, ["0"]) != ["0"] or pins.get(register.clock, [clock]) != [clock]:
        return
    for pin, ((name, _),) in read.items():
        pins[pin] = wiring.cells.pop(name)["connections"]["Q"]
    enable = _inverted(wiring, enable) if polarity == "INV" else enable
    inputs = {
        register.clock: clock,
        register.reset: "0",
        **dict.fromkeys(register.enables, enable),
    }
    for pin, bit in inputs.items():
        pins[pin], cell["port_directions"][pin] = [bit], "input"
    cell["parameters"] |= register.settings


def _kind(wiring: Wiring, readers: list[Reader]) -> tuple[int, Bit, str] | None:
    """The clock, enable and its polarity, if the one reader is a flip-flop without a reset."""
    name, pin = readers[0]
    if len(readers) > 1 or not name or pin != "DI" or wiring.cells[name]["type"] != "TRELLIS_FF":
        return None
    pins = wiring.cells[name]["connections"]
    settings = {key: value.strip() for key, value in wiring.cells[name]["parameters"].items()}
    if pins["LSR"] != ["0"] or (settings["CLKMUX"], settings["LSRMUX"]) != ("CLK", "LSR"):
        return None
    polarity = settings["CEMUX"]
    return pins["CLK"][0], pins["CE"][0] if polarity in ("CE", "INV") else polarity, polarity


def _inverted(wiring: Wiring, bit: Bit) -> int:
    result = wiring.new_wire()
    wiring.cells[f"$inverted${result}"] = {
        "type": "LUT4",
        "parameters": {"INIT": "0" * 8 + "1" * 8},
        "attributes": {},
        "port_directions": {**dict.fromkeys("ABCD", "input"), "Z": "output"},
        "connections": {"A": ["0"], "B": ["0"], "C": ["0"], "D": [bit], "Z": [result]},
    }
    return result
