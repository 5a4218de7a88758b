"""Finds a board by its name, by its part, or in a device file."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeGuard

from finnlike.devices._amd_parts import amd_devices, amd_part, series_of
from finnlike.devices._device_file import board_from, own_board, read_device_file
from finnlike.devices.board import Board, Part
from finnlike.devices.open_flow import Wiring
from finnlike.errors import InputError

_MAKERS = r"^(amd|xilinx|digilent|avnet|sipeed)?(kria|alveo)?"
_ONLY_BUILT_IN = ("aliases", "vivado_board", "serial", "lends_dram")


def find_board(given: Board | str | os.PathLike[str]) -> Board:
    if isinstance(given, Board):
        return given
    if is_device_file(given):
        return read_device_file(Path(given))
    if isinstance(given, str):
        if name := _names().get(re.sub(_MAKERS, "", _plain(given))):
            return _listed(name)
        if board := bare_part(given):
            return board
        if Path(given).is_file():
            return read_device_file(Path(given))
    raise InputError(f"unknown board {given!r}; {nearest_names(str(given))}")


def stored_board(record: Mapping[str, Any]) -> Board:
    """The board of a build's summary, or of a point of a sweep."""
    return own_board(record["device"]) if "device" in record else find_board(record["board"])


def is_device_file(given: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(given, os.PathLike) or str(given).lower().endswith(".toml")


def known_boards() -> list[Board]:
    return [*map(_listed, _entries())]


def known_parts() -> list[Board]:
    """A bare board for each of AMD's devices."""
    return [*map(_bare, amd_devices().values())]


def search_words(board: Board) -> list[str]:
    """The names that people may call a board by, and those of the groups that it belongs to."""
    groups = board.family.name, board.family.title, series_of(board.part)
    return [board.name, *aliases_of(board), board.part.name, *groups]


def aliases_of(board: Board) -> list[str]:
    return [*_entries().get(board.name, {}).get("aliases", ())]


def bare_part(name: str) -> Board | None:
    """One of AMD's parts or a listed board's device, on a board that is not known."""
    if part := amd_part(name):
        return _bare(part)
    spelt = name.strip().upper()
    for part in (board.part for board in known_boards() if not board.family.in_vivado):
        if re.fullmatch(rf"{re.escape(part.name)}(-\w+)?", spelt, re.ASCII):
            return _bare(replace(part, name=spelt))
    return None


def nearest_names(given: str) -> str:
    """The end of a message about a name that is not known."""
    word = _plain(given)
    names = {**_names(), **{device: device for device in amd_devices()}}
    # The package and the speed grade of a part would only blur its likeness to a device.
    device = re.match(r"x[acq]\w*?\d{2,}[a-z]?|x[acq]\w+", given.lower())
    near = [key for key in names if len(word) > 2 and word in key]
    near += get_close_matches(device[0] if device else word, names, n=3, cutoff=0.6)
    hint = " or ".join([*dict.fromkeys(names[key] for key in near)][:4])
    return (f"did you mean {hint}? " if hint else "") + (
        "`finnlike boards` lists all, and a device file (--board FILE.toml) describes any other"
    )


def _bare(part: Part) -> Board:
    lenders = (_listed(name) for name, entry in _entries().items() if entry.get("lends_dram"))
    lender = next((board for board in lenders if board.part.device == part.device), None)
    return Board(part.name, part, lender.dram) if lender else Board(part.name, part)


@cache
def _listed(name: str) -> Board:
    entry = _entries()[name]
    board = board_from({"name": name} | {k: entry[k] for k in entry if k not in _ONLY_BUILT_IN})
    wiring = Wiring(**entry["serial"]) if "serial" in entry else None
    return replace(board, zynq_board_file=entry.get("vivado_board"), wiring=wiring)


@cache
def _entries() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("boards.toml").read_text("utf-8"))


@cache
def _names() -> dict[str, str]:
    return {
        _plain(spelling): name
        for name, entry in _entries().items()
        for spelling in (name, *entry.get("aliases", ()))
    }


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
