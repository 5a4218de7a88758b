"""How `fl_banked_memory` deals a memory's words into banks. It is the same in every family."""

from dataclasses import dataclass
from functools import lru_cache

ULTRA_ROWS, ULTRA_BITS = 4096, 72
# The bits of a block that share a write enable.
BYTE = 9

_BLOCK_BITS = 18 << 10
_BLOCK_ROWS = tuple(512 << n for n in range(7))
# The cost of a block, counted in inputs of the multiplexer that joins the banks.
_BLOCK_WEIGHT = 258


@dataclass(frozen=True)
class Banks:
    """A memory's division into banks. Word w is in row `w % rows` of bank `w // rows`."""

    count: int
    rows: int
    arrays: tuple[tuple[int, int], ...]  # The arrays of `rows` words, as (how many, bits wide).


@lru_cache(maxsize=1 << 14)
def in_block_ram(words: int, bits: int, *, written: bool) -> Banks:
    """The banks that cost least in blocks and in the multiplexer that joins them."""

    def apart(rows: int) -> int:
        return _ceil_div(words, rows) * _blocks(rows, bits)

    def shared(rows: int) -> int:
        if written and rows > 1024:
            return apart(rows)
        return _blocks(rows, _ceil_div(words, rows) * (_padded(bits) if written else bits))

    def weight(rows: int) -> int:
        return _BLOCK_WEIGHT * shared(rows) + _ceil_div(words, rows) * (bits + written)

    rows = min(reversed(_BLOCK_ROWS), key=weight)
    count = _ceil_div(words, rows)
    if not written:
        return Banks(count, min(rows, words), ((1, count * bits),))
    if shared(rows) < apart(rows):
        return Banks(count, rows, _columns(count * _padded(bits), _BLOCK_BITS // rows))
    return Banks(count, min(rows, words), ((count, bits),))


def ultra_rams(words: int, bits: int) -> tuple[int, int]:
    """The number of UltraRAMs for a memory, and of its banks. Narrow banks share an UltraRAM."""
    count = _ceil_div(words, ULTRA_ROWS)
    return _ceil_div(count * _padded(bits), ULTRA_BITS), count


def _blocks(rows: int, bits: int) -> int:
    """The blocks of 18 kbit for one array. A pair of them can also be 4096 rows of 9 bits."""
    if rows <= 2048:
        return _ceil_div(bits, _BLOCK_BITS // rows)
    narrow = _ceil_div(bits * (rows // 4096), 4)
    return min(narrow, 2 * _ceil_div(bits, BYTE)) if rows == 4096 else narrow


def _columns(bits: int, width: int) -> tuple[tuple[int, int], ...]:
    whole, rest = divmod(bits, width)
    return tuple(each for each in ((whole, width), (1, rest)) if all(each))


def _padded(bits: int) -> int:
    return _ceil_div(bits, BYTE) * BYTE


def _ceil_div(amount: int, size: int) -> int:
    return -(-amount // size)
