"""Moves the flip-flops behind an ECP5's block RAM or DSP into it, which Yosys never does.

A block's word then comes 1 ns after the clock rather than 5.8 ns. The netlist does the same as
before in every cycle: the register inside has an enable of its own.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

Cell = dict[str, Any]


class _Register(NamedTuple):
    """An optional output register of a cell, with the pins and settings that switch it on."""

    outputs: str  # how their pins begin
    clock: str
    enables: tuple[str, ...]
    reset: str
    settings: dict[str, str]


def take_in_registers(netlist: dict[str, Any]) -> None:
    """Makes that move wherever it can, in place, in a netlist in Yosys's JSON."""
    for module in netlist["modules"].values():
        if module.get("cells") and "blackbox" not in module["attributes"]:
            editor = _Editor(module)
            for cell in [*module["cells"].values()]:
                for register in _registers_of(cell):
                    editor.take_in(cell, register)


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


class _Editor:
    def __init__(self, module: dict[str, Any]) -> None:
        self._cells = module["cells"]
        self._readers: dict[int | str, list[tuple[str, str]]] = defaultdict(list)
        for name, cell in self._cells.items():
            for pin, bits in cell["connections"].items():
                for bit in bits if cell["port_directions"][pin] != "output" else ():
                    self._readers[bit].append((name, pin))
        for port in module["ports"].values():
            for bit in port["bits"]:
                self._readers[bit].append(("", ""))
        named = (bit for net in module["netnames"].values() for bit in net["bits"])
        self._fresh = count(1 + max(x for x in (*named, *self._readers) if isinstance(x, int)))

    def take_in(self, cell: Cell, register: _Register) -> None:
        """Replaces the flip-flops behind a cell by its own register.

        It does nothing unless every output that is read goes to one flip-flop, and those are all
        alike.
        """
        pins = cell["connections"]
        outputs = (pin for pin in pins if pin.startswith(register.outputs) and pins[pin])
        read = {pin: readers for pin in outputs if (readers := self._readers[pins[pin][0]])}
        kinds = {self._kind(readers) for readers in read.values()}
        if len(kinds) != 1 or (kind := kinds.pop()) is None:
            return
        clock, enable, polarity = kind
        if pins.get(register.reset, ["0"]) != ["0"] or pins.get(register.clock, [clock]) != [clock]:
            return
        for pin, ((name, _),) in read.items():
            pins[pin] = self._cells.pop(name)["connections"]["Q"]
        enable = self._inverted(enable) if polarity == "INV" else enable
        inputs = {
            register.clock: clock,
            register.reset: "0",
            **dict.fromkeys(register.enables, enable),
        }
        for pin, bit in inputs.items():
            pins[pin], cell["port_directions"][pin] = [bit], "input"
        cell["parameters"] |= register.settings

    def _kind(self, readers: list[tuple[str, str]]) -> tuple[int, int | str, str] | None:
        """The clock, enable and its polarity, if the one reader is a flip-flop without a reset."""
        name, pin = readers[0]
        if len(readers) > 1 or pin != "DI" or self._cells[name]["type"] != "TRELLIS_FF":
            return None
        pins = self._cells[name]["connections"]
        settings = {key: value.strip() for key, value in self._cells[name]["parameters"].items()}
        if pins["LSR"] != ["0"] or (settings["CLKMUX"], settings["LSRMUX"]) != ("CLK", "LSR"):
            return None
        polarity = settings["CEMUX"]
        return pins["CLK"][0], pins["CE"][0] if polarity in ("CE", "INV") else polarity, polarity

    def _inverted(self, bit: int | str) -> int:
        result = next(self._fresh)
        self._cells[f"$inverted${result}"] = {
            "type": "LUT4",
            "parameters": {"INIT": "0" * 8 + "1" * 8},
            "attributes": {},
            "port_directions": {**dict.fromkeys("ABCD", "input"), "Z": "output"},
            "connections": {"A": ["0"], "B": ["0"], "C": ["0"], "D": [bit], "Z": [result]},
        }
        return result
