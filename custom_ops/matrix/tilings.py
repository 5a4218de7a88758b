"""The foldings of a `TiledMatrixVector` that are worth pricing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from finnlike.core.integers import divisors
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.tiled_matrix_vector import LEAST_TILE, STEPS_PER_RESULT
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import UNFITTED
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS
from finnlike.devices.board import Board

# Of tiles that are closer in size than this, only the larger is tried.
TILE_RATIO = 1.7
# The share of its steps that a short last tile may waste.
_MOST_IDLE = 0.05
# How many ways to split one number of multipliers into PE and SIMD are tried.
_SHAPES_KEPT = 2


def unless_pinned(pinned: Mapping[str, Any], name: str, choices: Iterable[Any]) -> Iterable[Any]:
    """The choices for a folding setting, or only the value that the user has pinned."""
    return [pinned[name]] if name in pinned else choices


def largest_tile(op: MatrixVector) -> int:
    """The most vectors in a tile: beyond that, its inputs would take more room than the weights."""
    columns = int(op.weights.shape[2])
    return max(1, columns * op.weight_type.bitwidth() // (2 * op.input_type.bitwidth()))


def tilings(op: MatrixVector, board: Board, pinned: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The folding fields of each `TiledMatrixVector` to try for this operator."""
    if len(op.weights) > 1:
        return
    _, inputs, columns = op.weights.shape
    x_bits, sum_bits = op.input_type.bitwidth(), op.output_type.bitwidth()
    multipliers = styles.multiplier_styles(x_bits, op.weight_type.bitwidth())
    for tile in [pinned["tile"]] if "tile" in pinned else _tiles(op):
        for pe, simd in _shapes(op, tile, board, pinned):
            choices = (
                ("resType", multipliers),
                ("ram_style", _memories(board, 2 * tile * inputs // simd, simd * x_bits)),
                ("sums_style", _memories(board, tile * columns // pe, pe * sum_bits)),
            )
            each = (unless_pinned(pinned, key, usual) for key, usual in choices)
            for multiplier, ring, sums in product(*each):
                shape = {"pe": pe, "simd": simd, "tile": tile, "multiplier": multiplier}
                yield shape | {"ram_style": ring, "sums_style": sums}


def _tiles(op: MatrixVector) -> list[int]:
    tiles: list[int] = []
    for tile in range(min(op.vectors, largest_tile(op)), LEAST_TILE - 1, -1):
        count = math.ceil(op.vectors / tile)
        is_even = tile == math.ceil(op.vectors / count)
        is_busy = count * tile <= op.vectors * (1 + _MOST_IDLE)
        if is_even and is_busy and (not tiles or tile * TILE_RATIO <= tiles[-1]):
            tiles.append(tile)
    return tiles


def _shapes(
    op: MatrixVector, tile: int, board: Board, pinned: Mapping[str, Any]
) -> Iterator[tuple[int, int]]:
    """The pairs of PE and SIMD to try: of those with one product, the ones in the fewest blocks."""
    _, inputs, columns = op.weights.shape
    by_hand = "PE" in pinned and "SIMD" in pinned
    widest = MAX_BEAT_BITS if by_hand else min(MAX_BEAT_BITS, tile * board.dram.port_bits)
    by_size = defaultdict[int, list[tuple[int, int]]](list)
    for pe, simd in product(
        unless_pinned(pinned, "PE", divisors(columns)),
        unless_pinned(pinned, "SIMD", divisors(inputs)),
    ):
        drains_quickly = "SIMD" in pinned or simd * STEPS_PER_RESULT <= inputs
        if pe * simd * op.weight_type.bitwidth() <= widest and drains_quickly:
            by_size[pe * simd].append((pe, simd))

    def blocks(shape: tuple[int, int]) -> float:
        pe, simd = shape
        ring = UNFITTED.ram(2 * tile * inputs // simd, simd * op.input_type.bitwidth(), "block")
        sums = UNFITTED.ram(tile * columns // pe, pe * op.output_type.bitwidth(), "block")
        return ring.bram18 + sums.bram18

    for shapes in by_size.values():
        yield from sorted(shapes, key=blocks)[:_SHAPES_KEPT]


def _memories(board: Board, words: int, bits: int) -> Iterable[str]:
    has_ultra = board.capacity.uram and "ultra" in styles.buffer_styles(words, bits)
    cheaper = styles.cheaper_ram(words, bits)
    return (cheaper, "ultra") if has_ultra else (cheaper,)
