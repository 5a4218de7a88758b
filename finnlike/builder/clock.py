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
from finnlike.dataflow.design import Design
from finnlike.devices.target import DEFAULT_CLOCK_MHZ
from finnlike.display.console import Console
from finnlike.display.rates import rate
from finnlike.errors import InputError
from finnlike.folding.estimates import design_resources, shortfall
from finnlike.folding.models import MODELS

Fold = Callable[[Job], tuple[Compiled, Folded]]

# Near its limit a clock leaves few ways to build a layer. If those miss the target or the board,
# so many lower ones are tried, each this share of the one before.
_TRIES, _STEP = 8, 0.92
# Each register costs time, so a latency may be met only far below the highest clock.
_TRIES_FOR_LATENCY = 32
_ROOM = "the room on the board, since higher clocks take larger hardware"
_TARGET = "the target, which no design for a higher clock meets"


class _Highest(NamedTuple):
    mhz: float
    limit: str  # what allows no more


def fold_for_clock(job: Job, fold: Fold) -> tuple[Job, Compiled, Folded]:
    """The job that comes back has the clock in MHz."""
    if is_highest := job.options.clock_mhz == HIGHEST:
        with job.console.step("Finding the highest clock"):
            job = _at(job, _highest(job, fold, Period.of(job.target.board, 1).ceiling).mhz)
    try:
        compiled, folded = fold(job)
        if is_highest and not job.target.is_stated:
            _warn_if_slower(job, folded.host.design, fold)
        return job, compiled, folded
    except ClockError as error:
        try:
            mhz, limit = _highest(job, fold, error)
        except InputError:  # The target needs more than that.
            mhz, limit = _whole(error.mhz), error.path
            remedy = "Lower the clock, and relax the target"
        else:
            remedy = f"Build with --clock-mhz {mhz:g} or less"
            remedy += ". A lower rate, or fewer lanes at the ports, may allow more"
    raise InputError(
        f"no pipelining reaches {job.target.clock_mhz:g} MHz on the {job.target.board.name}: "
        f"the best clock is {mhz:g} MHz, set by {limit}. {remedy}"
    )


def _warn_if_slower(job: Job, design: Design, fold: Fold) -> None:
    """Registers take room, and lengthen every step of a recurrent layer."""
    mhz, cycles = job.target.clock_mhz, MODELS[job.backend].cycles
    if mhz <= DEFAULT_CLOCK_MHZ:
        return
    with suppress(InputError):
        usual = DEFAULT_CLOCK_MHZ * 1e6 / cycles(_trial(_at(job, DEFAULT_CLOCK_MHZ), fold))
        if usual > mhz * 1e6 / cycles(design):
            warnings.warn(
                f"the highest clock does not give the highest rate: at {DEFAULT_CLOCK_MHZ:g} MHz "
                f"it is {rate(usual)} frames/s; `finnlike sweep` compares several clocks",
                stacklevel=1,
            )


def _at(job: Job, mhz: float) -> Job:
    options = replace(job.options, clock_mhz=mhz)
    return replace(job, options=options, target=options.target)


def _highest(job: Job, fold: Fold, bound: ClockError) -> _Highest:
    at, misses = _Highest(_whole(bound.mhz), bound.path), list[_Highest | InputError]()
    missed = _whole(Period.of(job.target.board, 1).ceiling.mhz) + 1  # the last clock that failed
    if job.options.clock_mhz != HIGHEST:
        missed = min(missed, job.target.clock_mhz)
    while len(misses) < (_TRIES_FOR_LATENCY if job.options.target_latency_ns else _TRIES):
        try:
            if _fits(_at(job, at.mhz), fold):
                return _highest_between(job, fold, at, missed)
            misses.append(at)
        except ClockError as error:
            missed, at = at.mhz, _Highest(_whole(min(error.mhz, 0.999 * at.mhz)), error.path)
            continue
        except InputError as error:
            misses.append(error)
        limit = _TARGET if isinstance(misses[-1], InputError) else _ROOM
        missed, at = at.mhz, _Highest(_whole(at.mhz * _STEP), limit)
    first = min(misses, key=lambda miss: isinstance(miss, InputError))
    if isinstance(first, LatencyError):
        late = (miss for miss in misses if isinstance(miss, LatencyError))
        raise min(late, key=lambda miss: miss.nanoseconds)
    if isinstance(first, InputError):
        raise first
    return first


def _highest_between(job: Job, fold: Fold, good: _Highest, bad: float) -> _Highest:
    """A late path mostly gives the limit exactly, so the very next clock is tried first.

    If that builds, some other folding gets around the path.
    """
    trial = good.mhz + 1
    while good.mhz < trial < bad:
        try:
            limit = None if _fits(_at(job, trial), fold) else _ROOM
        except InputError as error:
            limit = error.path if isinstance(error, ClockError) else _TARGET
        if limit:
            good, bad = good._replace(limit=limit), trial
        else:
            good = good._replace(mhz=trial)
        trial = _whole((good.mhz + bad) / 2)
    return good


def _trial(job: Job, fold: Fold) -> Design:
    with warnings.catch_warnings(action="ignore"):
        _, folded = fold(replace(job, console=Console(quiet=True), is_trial=True))
    return folded.host.design


def _fits(job: Job, fold: Fold) -> bool:
    board = job.target.board
    used = design_resources(_trial(job, fold), board, job.backend)
    return not shortfall(used, board, job.target.clock_mhz)


def _whole(mhz: float) -> float:
    return float(math.floor(mhz)) if mhz >= 2 else mhz
