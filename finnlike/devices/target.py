"""What a design is built for: a board, a clock, and a rate or a latency."""

import math
from dataclasses import dataclass

from finnlike.devices.board import Board
from finnlike.errors import InputError

DEFAULT_BOARD = "Pynq-Z1"
DEFAULT_CLOCK_MHZ = 100.0
DEFAULT_BACKEND = "rtl"


@dataclass(frozen=True)
class Target:
    board: Board
    clock_mhz: float
    cycles: int | None  # None for both asks for the fastest design that fits
    latency: int | None = None
    backend: str = DEFAULT_BACKEND  # whose code must meet it

    @property
    def is_stated(self) -> bool:
        """Whether a rate or a latency is asked for."""
        return (self.cycles, self.latency) != (None, None)


def target_of(
    board: Board,
    clock_mhz: float,
    fps: float | None,
    cycles: int | None,
    latency: int | None = None,
    latency_ns: float | None = None,
) -> Target:
    targets = {"target rate": fps, "target cycles": cycles, "target latency": latency}
    for name, value in {"clock": clock_mhz, **targets, "target time": latency_ns}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"the {name} must be a positive number, not {value}")
    if not 1e-6 <= clock_mhz <= 1e6:
        raise InputError(f"no FPGA has a clock of {clock_mhz:g} MHz; give one such as 100")
    if fps is not None and cycles is not None:
        raise InputError("give the target as frames per second or as cycles a frame, not both")
    if latency is not None and latency_ns is not None:
        raise InputError("give the target latency in cycles or in nanoseconds, not both")
    # The small allowance keeps a rate such as 1e8 / 3 from rounding down to 2 cycles.
    budget = cycles if fps is None else clock_mhz * 1e6 / fps * (1 + 1e-12)
    allowed = latency if latency_ns is None else max(1, latency_ns * clock_mhz / 1e3 * (1 + 1e-12))
    cycles, latency = (None if n is None else math.floor(min(n, 2**60)) for n in (budget, allowed))
    return Target(board, clock_mhz, cycles, latency)
