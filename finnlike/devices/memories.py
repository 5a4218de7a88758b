"""The cells that a family builds memories from, and which of them Yosys chooses for a size."""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from finnlike.devices.banks import BYTE, ULTRA_BITS, ULTRA_ROWS, in_block_ram

# Words and bits in which most vendors offer a block of 18 kbit.
BLOCK_18K = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))


class Shape(NamedTuple):
    """One depth and width in which a memory cell can be used."""

    words: int
    bits: int
    cells: float  # LUTs, or blocks of 18 kbit: 0.25 for one of 4 kbit
    weight: float  # its `cost` in the family's memory library in Yosys, which chooses by that


class Layout(NamedTuple):
    cells: float
    banks: int  # that a multiplexer joins


@dataclass(frozen=True, kw_only=True)
class Memories:
    blocks: tuple[Shape, ...]
    # Without these, what is not in blocks is in flip-flops.
    two_port_luts: tuple[Shape, ...]
    one_port_luts: tuple[Shape, ...]

    def in_blocks(self, depth: int, bits: int, *, written: bool) -> Layout:
        """The block RAM for one array, whose division is left to the tool."""
        return _lightest(self.blocks, depth, bits, BYTE if written else 1)

    def in_banked_blocks(self, depth: int, bits: int, *, written: bool) -> Layout:
        """The block RAM for an `fl_banked_memory`.

        Where blocks are less deep than its banks, the tool divides those further.
        """
        banks = in_block_ram(depth, bits, written=written)
        each = [(n, self.in_blocks(banks.rows, size, written=written)) for n, size in banks.arrays]
        cells = sum(n * layout.cells for n, layout in each)
        return Layout(cells, banks.count * max(layout.banks for _, layout in each))

    def in_luts(self, depth: int, bits: int, *, one_port: bool) -> Layout:
        shapes = self.one_port_luts if one_port else self.two_port_luts
        return _lightest(shapes, depth, bits, max(shape.bits for shape in shapes))

    def in_ultra_ram(self, depth: int, bits: int) -> Layout:
        """The UltraRAM for one array, whose banks share none."""
        banks = math.ceil(depth / ULTRA_ROWS)
        return Layout(banks * math.ceil(bits / ULTRA_BITS), banks)


@cache
def _lightest(shapes: tuple[Shape, ...], depth: int, bits: int, grain: int) -> Layout:
    """The layout that Yosys chooses among these shapes. Widths round up to `grain` bits."""
    layouts = []
    for shape in shapes:
        banks, step = math.ceil(depth / shape.words), min(grain, shape.bits)
        cells = math.ceil(banks * math.ceil(bits / step) * step / shape.bits)
        joining = (banks - 1) * bits + (banks if grain > 1 and banks > 1 else 0)
        layouts.append((cells * shape.weight + joining / 2, Layout(cells * shape.cells, banks)))
    return min(layouts)[1]
