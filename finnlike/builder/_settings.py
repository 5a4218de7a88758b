"""What a build is asked to do, checked before any work starts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TypeVar

from finnlike.core._boards import Board
from finnlike.core.datatype import DataType
from finnlike.errors import InputError

_T = TypeVar("_T")

ENGINES = ("python", "cppsim", "rtlsim")
DEFAULT_BACKEND = "rtl"
DEFAULT_BOARD = "Pynq-Z1"
DEFAULT_CLOCK_MHZ = 100.0


@dataclass(frozen=True)
class Target:
    board: Board
    clock_mhz: float
    cycles: int | None  # None for both asks for the fastest design that fits
    latency: int | None = None


def target_of(
    board: Board,
    clock_mhz: float,
    fps: float | None,
    cycles: int | None,
    latency: int | None = None,
) -> Target:
    targets = {"target rate": fps, "target cycles": cycles, "target latency": latency}
    for name, value in {"clock": clock_mhz, **targets}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"the {name} must be a positive number, not {value}")
    if not 1e-6 <= clock_mhz <= 1e6:
        raise InputError(f"no FPGA has a clock of {clock_mhz:g} MHz; give one such as 100")
    if fps is not None and cycles is not None:
        raise InputError("give the target as frames per second or as cycles a frame, not both")
    # The small allowance keeps a rate such as 1e8 / 3 from rounding down to 2 cycles.
    budget = cycles if fps is None else clock_mhz * 1e6 / fps * (1 + 1e-12)
    whole = (None if n is None else math.floor(min(n, 2**60)) for n in (budget, latency))
    return Target(board, clock_mhz, *whole)


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    near = get_close_matches(word, known, n=1, cutoff=0.5)
    return f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(map(repr, known))}"


def engine_named(name: str) -> str:
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; {suggestion(name, ENGINES)}")
    return name


def levels_of(verify: str | Iterable[str] | None) -> tuple[str, ...] | None:
    """None leaves the choice to the tools that are installed."""
    if verify is None:
        return None
    words = [word.strip() for word in verify.split(",")] if isinstance(verify, str) else [*verify]
    asked = {engine_named(word) for word in words if words != ["none"]}
    return tuple(level for level in ENGINES if level in asked)


def datatype_named(name: str | DataType) -> DataType:
    try:
        return name if isinstance(name, DataType) else DataType[name.upper().replace(" ", "")]
    except (KeyError, ValueError):
        examples = ("UINT8", "INT8", "INT16", "BINARY", "BIPOLAR", "TERNARY", "FIXED<8,2>")
        raise InputError(
            f"unknown data type {name!r}; {suggestion(str(name).upper(), examples)}"
        ) from None


def by_input(given: Mapping[str, _T] | _T | None, inputs: list[str], what: str) -> dict[str, _T]:
    """A setting for each input. Without a name, it is for the only one."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if len(inputs) != 1:
            raise InputError(f"the model has the inputs {inputs}; say which one the {what} is for")
        return {inputs[0]: given}
    for name in given:
        if name not in inputs:
            raise InputError(f"the model has no input {name!r}; {suggestion(name, inputs)}")
    return dict(given)
