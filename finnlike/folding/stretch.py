"""The wires of a large design are long, so it is pipelined as if for a slower part."""

from collections.abc import Callable

from finnlike.clocking.forecast import is_in_time
from finnlike.clocking.period import Period
from finnlike.dataflow.design import Design
from finnlike.devices.board import Board
from finnlike.folding.estimates import design_resources

# Deeper pipelines take more LUTs, so each round allows for some more than the last one gave.
_GROWTH = 1.05


def period_for(design: Design, board: Board, clock_mhz: float) -> Period:
    return Period.of(_as_seen_by(design, board), clock_mhz)


def in_time_at_its_size(fold: Callable[[Board], Design], board: Board, clock_mhz: float) -> Design:
    """Folds for ever slower parts, until the design is in time with wires as long as its own.

    `fold` gives a design that is in time on a board, or raises a `ClockError`. Each round allows
    for more LUTs than the one before, up to those of a full chip.
    """
    design = fold(board)
    while (period := period_for(design, board, clock_mhz)).speed < board.part.speed:
        if is_in_time(design, period):
            break
        design = fold(_as_seen_by(design, board, _GROWTH))
    return design


def _as_seen_by(design: Design, board: Board, growth: float = 1) -> Board:
    luts, most = design_resources(design, board).lut, board.capacity.lut
    if luts > most:  # It is never placed, and its size is what the user must hear of.
        return board
    return board.sped_up(1 / board.family.delays.stretch(min(growth * luts, most)))
