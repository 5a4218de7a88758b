"""`finnlike boards`: the boards and parts that are known, and what a build for each can end in."""

import re
from fnmatch import fnmatchcase

from finnlike.devices.board import Board
from finnlike.devices.catalogue import (
    aliases_of,
    find_board,
    known_boards,
    known_parts,
    search_words,
)
from finnlike.devices.families import FAMILIES
from finnlike.devices.resources import KINDS

_HEADER = ("Name", "Part", "Family", *KINDS, "Ends in")
_CLOSING = (
    "Every build gives RTL, HLS and estimates. AMD's parts go in any package and speed grade, "
    "and --board FILE.toml describes any other FPGA."
)


def listing(pattern: str | None) -> str:
    """A table of the boards and parts whose name, part or family holds the pattern.

    If none does, it shows the one that `--board` would take the pattern for.
    """
    boards = [board for board in (*known_boards(), *known_parts()) if _matches(board, pattern)]
    if not boards and (family := FAMILIES.get((pattern or "").lower())):
        return (
            f'No board is listed for {family.title}. Use a device file, with family = "{family}".'
        )
    rows = [_HEADER, *map(_row, boards or [find_board(pattern or "")])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if title in KINDS else "<" for title in _HEADER]
    lines = (
        "  ".join(f"{c:{side}{n}}" for c, side, n in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    )
    return "\n".join([*lines, "", _CLOSING])


def _matches(board: Board, pattern: str | None) -> bool:
    wanted = f"*{_plain(pattern or '')}*"
    return any(fnmatchcase(_plain(text), wanted) for text in search_words(board))


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.lower())


def _row(board: Board) -> tuple[str, ...]:
    is_bare = board.name == board.part.name
    name = ", ".join([board.part.device if is_bare else board.name, *aliases_of(board)])
    counts = (f"{count:,}" for count in board.capacity.as_report().values())
    return name, board.part.name, board.family.name, *counts, _end(board)


def _end(board: Board) -> str:
    if board.wiring:
        return "bitstream, with open tools"
    if board.zynq_board_file:
        return "bitstream, with Vivado"
    return "IP, with Vivado" if board.family.in_vivado else "RTL"
