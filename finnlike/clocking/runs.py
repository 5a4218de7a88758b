"""Chooses the registers along a row of stages. A *run* is the logic between two of them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from finnlike.custom_ops.shared.stages import Register, Stage


class Run(NamedTuple):
    first: int
    last: int  # the stage that ends in the register
    logic: float


def runs(stages: Sequence[Stage], cuts: str) -> Iterator[Run]:
    """The runs into which these cuts part a row. Its last stage counts as cut."""
    first, time, ripple = 0, 0.0, 0.0
    for number, stage in enumerate(stages):
        ripple = max(ripple, stage.ripple)
        if cuts[number] == "1" or number == len(stages) - 1:
            yield Run(first, number, max(time + stage.delay, stage.beside) + ripple)
            first, time, ripple = number + 1, stage.launch, 0.0
        else:
            time = max(time + stage.passed, stage.beside)


def finest_cuts(stages: Sequence[Stage]) -> str:
    return "".join("0" if stage.cut is Register.NEVER else "1" for stage in stages)


def latest_cuts(stages: Sequence[Stage], limit: float) -> str:
    """The fewest registers within the limit, each as late as it can stand. It is quick."""
    cuts, time, ripple = [], 0.0, 0.0
    for number, stage in enumerate(stages[:-1], 1):
        time, ripple = max(time + stage.passed, stage.beside), max(ripple, stage.ripple)
        is_cut = stage.cut is Register.ALWAYS or (
            stage.cut is not Register.NEVER and _next_end(stages, number, time, ripple) > limit
        )
        cuts.append("1" if is_cut else "0")
        if is_cut:
            time, ripple = stage.launch, 0.0
    return "".join(cuts) + "1"


def _next_end(stages: Sequence[Stage], number: int, time: float, ripple: float) -> float:
    """When a run that enters this stage at `time` reaches the next place for a register."""
    while (stage := stages[number]).cut is Register.NEVER and number < len(stages) - 1:
        time, ripple = max(time + stage.passed, stage.beside), max(ripple, stage.ripple)
        number += 1
    return max(time + stage.delay, stage.beside) + max(ripple, stage.ripple)


def best_cuts(stages: Sequence[Stage], limit: float) -> str:
    """The fewest registers with which no run exceeds the limit, or does so least.

    Among those, narrow registers and even runs are preferred. The last stage is cut.
    """
    unevenness = 2 * sum(stage.bits for stage in stages) / len(stages) + 1
    # By the stage after a register: the cost up to there, and where the run before began.
    best: dict[int, tuple[tuple[float, int, float], int]] = {0: ((0, 0, 0), 0)}
    for first in range(len(stages)):
        if first not in best:
            continue
        (excess, count, cost), _ = best[first]
        time, ripple = stages[first - 1].launch if first else 0.0, 0.0
        for last in range(first, len(stages)):
            stage = stages[last]
            ripple = max(ripple, stage.ripple)
            logic = max(time + stage.delay, stage.beside) + ripple
            if stage.cut is not Register.NEVER:
                late = round(excess + max(0, logic - limit) ** 2 + (logic > limit), 9)
                total = late, count + 1, cost + stage.bits + unevenness * (logic / limit) ** 4
                if total < best.get(last + 1, ((math.inf, 0, 0), 0))[0]:
                    best[last + 1] = total, first
                if stage.cut is Register.ALWAYS or (logic > limit and time > 0):
                    break
            time = max(time + stage.passed, stage.beside)
    cuts, end = ["0"] * len(stages), len(stages)
    while end:
        cuts[end - 1], end = "1", best[end][1]
    return "".join(cuts)
