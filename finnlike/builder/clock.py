"""Finds the highest clock at which a design meets its target, and refuses any above it."""

import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from finnlike.builder.job import Job
from finnlike.builder.options import HIGHEST
from finnlike.builder.stages import Compiled, Folded
from finnlike.clocking.period import ClockError, LatencyError, Period
from finnlike.display.console import Console
from finnlike.errors import InputError
from finnlike.folding.estimates import design_resources, shortfall

Fold = Callable[[Job], tuple[Compiled, Folded]]

# Near its limit a clock leaves few ways to build a layer. If those miss the target or the board,
# so many lower ones are tried, each this share of the one before.
_TRIES, _STEP = 8, 0.92
# Each register costs time, so a latency may be met only far below the highest clock.
_TRIES_FOR_LATENCY = 32


class _Highest(NamedTuple):
    mhz: float
    limit: str  # what allows no more


def fold_for_clock(job: Job, fold: Fold) -> tuple[Job, Compiled, Folded]:
    """The job that comes back has the clock in MHz."""
    if job.options.clock_mhz == HIGHEST:
        with job.console.step("Finding the highest clock"):
            job = _at(job, _highest(job, fold, Period.of(job.target.board, 1).ceiling).mhz)
    try:
        return job, *fold(job)
    except ClockError as error:
        try:
            mhz, limit = _highest(job, fold, error)
        except InputError:  # The target needs more than that.
            mhz, limit, remedy = _whole(error.mhz), error.path, "Lower the clock and the target"
        else:
            remedy = f"Build with --clock-mhz {mhz:g} or less"
            remedy += ". A lower rate, or fewer lanes at the ports, may allow more"
    raise InputError(
        f"no pipelining reaches {job.target.clock_mhz:g} MHz on the {job.target.board.name}: "
        f"the best clock is {mhz:g} MHz, set by {limit}. {remedy}"
    )


def _at(job: Job, mhz: float) -> Job:
    options = replace(job.options, clock_mhz=mhz)
    return replace(job, options=options, target=options.target)


def _highest(job: Job, fold: Fold, bound: ClockError) -> _Highest:
    at, misses = _Highest(_whole(bound.mhz), bound.path), list[_Highest | InputError]()
    missed = at.mhz  # the last clock that was stepped down from
    while len(misses) < (_TRIES_FOR_LATENCY if job.options.target_latency_ns else _TRIES):
        try:
            if _fits(_at(job, at.mhz), fold):
                return at._replace(mhz=_highest_between(job, fold, at.mhz, missed))
            misses.append(at)
        except ClockError as error:
            at = _Highest(missed := _whole(min(error.mhz, 0.999 * at.mhz)), error.path)
            continue
        except InputError as error:
            misses.append(error)
        missed = at.mhz
        at = _Highest(_whole(at.mhz * _STEP), "the target, or the room on the board")
    first = min(misses, key=lambda miss: isinstance(miss, InputError))
    if isinstance(first, LatencyError):
        late = (miss for miss in misses if isinstance(miss, LatencyError))
        raise min(late, key=lambda miss: miss.nanoseconds)
    if isinstance(first, InputError):
        raise first
    return first


def _highest_between(job: Job, fold: Fold, good: float, bad: float) -> float:
    while bad - good >= 2:
        middle, fits = _whole((good + bad) / 2), False
        with suppress(InputError):
            fits = _fits(_at(job, middle), fold)
        good, bad = (middle, bad) if fits else (good, middle)
    return good


def _fits(job: Job, fold: Fold) -> bool:
    with warnings.catch_warnings(action="ignore"):
        _, folded = fold(replace(job, console=Console(quiet=True), is_trial=True))
    board = job.target.board
    used = design_resources(folded.host.design, board, job.backend)
    return not shortfall(used, board, job.target.clock_mhz)


def _whole(mhz: float) -> float:
    return float(math.floor(mhz)) if mhz >= 2 else mhz
