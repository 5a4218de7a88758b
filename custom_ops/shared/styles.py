"""Choices of memories and multipliers that follow from their cost, alike for every board."""

from functools import cache

from finnlike.custom_ops.shared.cost_model import UNFITTED
from finnlike.devices.resources import Resources
from finnlike.errors import InputError

RAM_STYLES = ("distributed", "block", "ultra")

# The ratio in which mid-sized devices offer LUTs and block RAMs.
_LUTS_PER_BLOCK = 190
# A buffer that fits three block RAMs is not worth an UltraRAM.
_LEAST_ULTRA_BITS = 3 << 14


def require_style(style: str) -> None:
    if style not in RAM_STYLES:
        raise InputError(f"ram_style must be one of {list(RAM_STYLES)}, not {style!r}")


def styles(depth: int, bits: int) -> tuple[str, ...]:
    """The kinds of memory worth considering for this shape."""
    return ("distributed", "block") if depth > 32 and depth * bits > 2048 else ("distributed",)


def buffer_styles(depth: int, bits: int) -> tuple[str, ...]:
    """The kinds of memory worth considering for a buffer.

    It starts out empty, so unlike a ROM it can also be UltraRAM.
    """
    return (*styles(depth, bits), *(("ultra",) if depth * bits >= _LEAST_ULTRA_BITS else ()))


@cache
def cheaper_rom(depth: int, bits: int) -> str:
    return min(styles(depth, bits), key=lambda style: _area(UNFITTED.rom(depth, bits, style)))


@cache
def cheaper_ram(depth: int, bits: int) -> str:
    return min(styles(depth, bits), key=lambda style: _area(UNFITTED.ram(depth, bits, style)))


@cache
def slots(depth: int, bits: int, style: str) -> int:
    """Words of RAM for a ring. A power of two wraps for free, and may cost no more cells."""
    rounded = 1 << (depth - 1).bit_length()
    exact, ample = (_area(UNFITTED.ram(words, bits, style)) for words in (depth, rounded))
    return rounded if ample - exact <= 2 * UNFITTED.modular_add(depth).lut else depth


def _area(cells: Resources) -> float:
    # An UltraRAM holds as much as 16 blocks.
    return cells.lut + _LUTS_PER_BLOCK * (cells.bram18 + 16 * cells.uram)


def multiplier_styles(a_bits: int, b_bits: int) -> tuple[str, ...]:
    return ("lut", "dsp") if min(a_bits, b_bits) > 2 else ("lut",)
