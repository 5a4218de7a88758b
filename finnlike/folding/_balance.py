"""Relieves a board's LUTs, once they fill up, with the DSPs and memories that stand idle.

A sum of shares prices a DSP the same whether all or none are taken, so the cheapest design may fill
the LUTs and leave every DSP unused. Crowded LUTs are what makes a design slow to route and to run.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from finnlike.folding._min_sum import Decision, Floats
from finnlike.folding._within_limits import EFFORT, Solution, cheapest, solution_of

# Up to this share, half of what a design may take, LUTs cost what any other cell does.
ROOMY = 0.35
# What they cost beyond it. A trade that saves less than that is not made.
CROWDED_PRICE = 5
# The shell takes LUTs and next to nothing else, so the others may be this much fuller.
_SHELL = 0.05

# Columns of a decision's uses.
_LUT, _SPARE, _CELLS, _BANDWIDTH = 0, slice(2, 5), slice(0, 5), 5


def surcharge(lut_share: float) -> float:
    """What a design costs on top of its shares, for the LUTs that it takes beyond `ROOMY`."""
    return (CROWDED_PRICE - 1) * max(0, lut_share - ROOMY)


def balanced(
    decisions: Sequence[Decision],
    limits: Floats,
    share: float,
    start: Solution,
    effort: int = EFFORT,
) -> Solution:
    """A solution that moves work from crowded LUTs to other cells, or else `start`.

    `start` is the cheapest solution within the `limits`, which leave each cell this `share`.
    """

    def shares(solution: Solution) -> Floats:
        return solution.excess[_CELLS] + share

    before = shares(start)
    if before[_LUT] <= ROOMY or start.cost == np.inf or start.excess[_BANDWIDTH:].max() > 0:
        return start
    dearer = [
        replace(each, costs=each.costs + (CROWDED_PRICE - 1) * each.uses[:, _LUT])
        for each in decisions
    ]

    def thriftiest(spare: Floats) -> Solution:
        """The cheapest at dear LUTs, within these `spare` shares and the former bandwidth."""
        allowed = limits.copy()
        allowed[_CELLS] += np.maximum(start.excess[_CELLS], 0)
        allowed[_SPARE] = limits[_SPARE] - share + np.maximum(spare, before[_SPARE])
        allowed[_BANDWIDTH] += start.excess[_BANDWIDTH]
        found = cheapest(dearer, allowed + 1e-9, effort=effort)[0]
        return solution_of(decisions, found.picks, limits) if found.fits else start

    def crowded_cost(solution: Solution) -> float:
        """The cost with a surcharge on the LUTs, or on what took over if that is fuller."""
        after = shares(solution)
        grown = after[_SPARE][after[_SPARE] > before[_SPARE] + 1e-9]
        return solution.cost + surcharge(max([after[_LUT], *(grown - _SHELL)]))

    most = min(share, before[_LUT] + _SHELL)
    furthest = thriftiest(np.full_like(before[_SPARE], most))
    after = shares(furthest)
    if (saved := before[_LUT] - after[_LUT]) <= 0:
        return start
    # On the way there, a cell stops where it is as full as the LUTs, or where they have room again.
    spent = np.maximum(after[_SPARE] - before[_SPARE], 0)
    level = (before[_LUT] + _SHELL - before[_SPARE]) / (saved + spent)
    way = np.clip(level, 0, min(1, (before[_LUT] - ROOMY) / saved))
    found = [start, furthest]
    if (way[spent > 0] < 1).any():
        found.append(thriftiest(before[_SPARE] + way * spent))
    return min(found, key=crowded_cost)
