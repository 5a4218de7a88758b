"""Foldings whose memories the host fills. A design takes them only if told to, or if it must."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import product
from typing import Any

from finnlike.core.integers import divisors
from finnlike.custom_ops.matrix.loaded_matrix_vector import LoadedMatrixVector
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.matrix.streamed_matrix_vector import StreamedMatrixVector
from finnlike.custom_ops.matrix.tiled_matrix_vector import LEAST_TILE, TiledMatrixVector
from finnlike.custom_ops.matrix.tilings import TILE_RATIO, largest_tile, tilings, unless_pinned
from finnlike.custom_ops.pointwise.external_lookup import ExternalLookup, is_one_burst
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.writable_threshold import WritableThreshold
from finnlike.custom_ops.shared import styles
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, HardwareOp
from finnlike.devices.board import Board
from finnlike.errors import InputError

Pins = Mapping[str, int | str]

MEM_MODES = ("internal_embedded", "internal_decoupled", "external")

# A memory of fewer bits saves less than its port to the host costs, unless block RAM is scarce.
_LEAST_BITS = 1 << 17
_QUARTER_BLOCK_BITS = 18 * 1024 // 4
# Fewer words leave most of an UltraRAM empty.
_LEAST_ULTRA_WORDS = 1024


def is_writable(op: HardwareOp) -> bool:
    """Whether the operator's widths allow for any constants that the host may write later."""
    return isinstance(op, WritableThreshold) or bool(
        isinstance(op, LoadedMatrixVector) and op.writable
    )


def hosted_fields(op: HardwareOp) -> tuple[str, ...]:
    """The names of the operator's arrays that end up in memory images, not in the bitstream."""
    if isinstance(op, LoadedMatrixVector | StreamedMatrixVector | TiledMatrixVector):
        return ("weights",)
    if isinstance(op, WritableThreshold):
        return ("thresholds", "falling")
    return ("table",) if isinstance(op, ExternalLookup) else ()


def foldings_of(
    op: HardwareOp, board: Board, pinned: Pins, *, hosted: bool
) -> Iterator[HardwareOp]:
    """The operator's foldings on this board. Some may not match what is `pinned`."""
    mode = pinned.get("mem_mode")
    if mode is not None and mode not in MEM_MODES:
        raise InputError(f"mem_mode must be one of {list(MEM_MODES)}, not {mode!r}")
    if mode == "external" and not board.dram.port_bits:
        raise InputError(f"mem_mode is 'external', but the {board.name} has no external memory")
    if isinstance(op, MatrixVector):
        return _matrix_foldings(op, board, pinned, hosted=hosted)
    if isinstance(op, Lookup):
        return _table_foldings(op, board, pinned, hosted=hosted)
    return op.foldings()


def _table_foldings(
    op: Lookup, board: Board, pinned: Pins, *, hosted: bool
) -> Iterator[HardwareOp]:
    common, mode = _fields(op, Lookup), pinned.get("mem_mode")
    if mode == "internal_decoupled" or pinned.get("ram_style") == "ultra":
        raise InputError("a table cannot be loaded into URAM; set its mem_mode to 'external'")
    if mode == "external" and (len(op.table) > 1 or pinned.get("PE", 1) != 1):
        raise InputError("an external table must serve all channels, and takes PE 1")
    if mode != "external":
        yield from Lookup(**common).foldings()
    large = op.table.size * op.output_type.bitwidth() >= _least_bits(board)
    if len(op.table) == 1 and (mode == "external" or (hosted and large and mode is None)):
        for simd in unless_pinned(pinned, "SIMD", divisors(op.table.shape[2])):
            within = simd * op.output_type.bitwidth() <= board.dram.port_bits
            if is_one_burst(op, simd) and (within or "SIMD" in pinned):
                style = str(pinned.get("ram_style", "distributed"))
                yield ExternalLookup(**common, simd=simd, ram_style=style)


def _matrix_foldings(
    op: MatrixVector, board: Board, pinned: Pins, *, hosted: bool
) -> Iterator[HardwareOp]:
    mode, style = pinned.get("mem_mode"), pinned.get("ram_style")
    if style == "ultra" and not board.capacity.uram:
        raise InputError(f"ram_style is 'ultra', but the {board.name} has no URAM")
    writable = is_writable(op)
    if writable and mode not in (None, "internal_decoupled"):
        raise InputError(f"writable weights need mem_mode 'internal_decoupled', not {mode!r}")
    if mode == "external":
        yield from _external(op, board, pinned, asked=True)
    elif writable or mode == "internal_decoupled" or style == "ultra":
        yield from _loaded(op, board, pinned, only_ultra=False)
    else:
        yield from MatrixVector(**_fields(op, MatrixVector)).foldings()
        large = op.weights.size * op.weight_type.bitwidth() >= _least_bits(board)
        if hosted and mode is None and large:
            yield from _loaded(op, board, pinned, only_ultra=True)
            yield from _external(op, board, pinned, asked=False)


def _least_bits(board: Board) -> float:
    """The size from which a memory is worth handing to the host on this board."""
    return min(_LEAST_BITS, max(board.capacity.bram18, 1) * _QUARTER_BLOCK_BITS)


def _fields(op: HardwareOp, kind: type[HardwareOp]) -> dict[str, Any]:
    """The operator's values for the fields of `kind`, without its folding but for `depth`."""
    known = (field.name for field in fields(kind) if "folding" not in field.metadata)
    kept = {name: getattr(op, name) for name in known if hasattr(op, name)}
    return kept | {"depth": op.folding["depth"]} if "depth" in op.folding else kept


def _parallelisms(op: MatrixVector, pinned: Pins) -> Iterator[dict[str, Any]]:
    _, inputs, columns = op.weights.shape
    bits = op.weight_type.bitwidth()
    for pe, simd, multiplier in product(
        unless_pinned(pinned, "PE", divisors(columns)),
        unless_pinned(pinned, "SIMD", divisors(inputs)),
        unless_pinned(pinned, "resType", styles.multiplier_styles(op.input_type.bitwidth(), bits)),
    ):
        if pe * simd * bits <= MAX_BEAT_BITS:
            yield {"pe": pe, "simd": simd, "multiplier": multiplier}


def _ram_styles(board: Board, pinned: Pins, words: int, bits: int) -> Iterable[str]:
    ultra = ("ultra",) if board.capacity.uram and words >= _LEAST_ULTRA_WORDS else ()
    return unless_pinned(pinned, "ram_style", (styles.cheaper_ram(words, bits), *ultra))


def _loaded(
    op: MatrixVector, board: Board, pinned: Pins, *, only_ultra: bool
) -> Iterator[HardwareOp]:
    common = _fields(op, LoadedMatrixVector)
    for shape in _parallelisms(op, pinned):
        lanes = shape["pe"] * shape["simd"]
        words, bits = op.weights.size // lanes, lanes * op.weight_type.bitwidth()
        for style in _ram_styles(board, pinned, words, bits):
            if style == "ultra" or not only_ultra:
                yield LoadedMatrixVector(**common, **shape, ram_style=style)


def _external(op: MatrixVector, board: Board, pinned: Pins, *, asked: bool) -> Iterator[HardwareOp]:
    """The foldings that stream their weights from external memory, of both kinds.

    A pinned tile means a `StreamedMatrixVector`, unless it does not divide the vectors, which only
    a `TiledMatrixVector` allows.
    """
    tile = int(pinned.get("tile", 1))
    is_ragged = len(op.weights) == 1 and LEAST_TILE <= tile < op.vectors and op.vectors % tile > 0
    only_tiled = is_ragged or "sums_style" in pinned
    if not only_tiled:
        yield from _streamed(op, board, pinned, asked=asked)
    if only_tiled or "tile" not in pinned:
        common = _fields(op, TiledMatrixVector)
        yield from (TiledMatrixVector(**common, **each) for each in tilings(op, board, pinned))


def _streamed(op: MatrixVector, board: Board, pinned: Pins, *, asked: bool) -> Iterator[HardwareOp]:
    common, (groups, inputs, _) = _fields(op, StreamedMatrixVector), op.weights.shape
    by_hand = asked and "PE" in pinned and "SIMD" in pinned
    tiles = unless_pinned(pinned, "tile", _tiles(op))
    for shape in _parallelisms(op, pinned):
        word_bits = shape["pe"] * shape["simd"] * op.weight_type.bitwidth()
        # Where the user's own numbers need more than a port brings, the report says so.
        slow_enough = [tile for tile in tiles if word_bits <= tile * board.dram.port_bits]
        for tile in slow_enough or (tiles if by_hand else ()):
            beats = 2 * tile * groups * inputs // shape["simd"]
            for style in _ram_styles(
                board, pinned, beats, shape["simd"] * op.input_type.bitwidth()
            ):
                yield StreamedMatrixVector(**common, **shape, tile=tile, ram_style=style)


def _tiles(op: MatrixVector) -> list[int]:
    """The tiles worth trying for a `StreamedMatrixVector`, the largest first."""
    tiles: list[int] = []
    for tile in reversed(divisors(op.vectors // len(op.weights))):
        if tile <= largest_tile(op) and (not tiles or tile * TILE_RATIO <= tiles[-1]):
            tiles.append(tile)
    return tiles
