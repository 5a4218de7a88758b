"""Narrows widths, those first that save the most for the error that they add."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

_Part = TypeVar("_Part", bound=Hashable)

LADDER = (16, 12, 10, 8, 7, 6, 5, 4, 3, 2)
STARTS = (8, 12, 16)
PROBE_BITS = 4


@dataclass(frozen=True)
class Descent(Generic[_Part]):
    """A search for the cheapest widths that pass, for as long as `may_try` allows trials.

    `errors` has each part that may be narrowed, with the error that it causes at `PROBE_BITS`.
    """

    errors: Mapping[_Part, float]
    cost: Callable[[dict[_Part, int]], float]
    passes: Callable[[dict[_Part, int]], bool]
    may_try: Callable[[], bool]

    def run(self, start: dict[_Part, int]) -> dict[_Part, int]:
        """The cheapest widths found, going down from `start`, which must pass.

        Bisection gets close in few trials, and single steps finish.
        """
        path = [start]
        while parts := self._by_merit(path[-1]):
            path.append(_narrowed(path[-1], parts[0]))
        good, bad = 0, len(path)
        while bad - good > 1 and self.may_try():
            middle = (good + bad) // 2
            good, bad = (middle, bad) if self.passes(path[middle]) else (good, middle)

        best, stuck = path[good], set()
        while self.may_try() and (parts := [p for p in self._by_merit(best) if p not in stuck]):
            if self.passes(trial := _narrowed(best, parts[0])):
                best = trial
            else:
                stuck.add(parts[0])
        return best

    def _by_merit(self, widths: dict[_Part, int]) -> list[_Part]:
        """The parts that can be narrowed, the best bargain first."""
        now, prices = self.cost(widths), {}
        for part, error in self.errors.items():
            if widths[part] > min(LADDER):
                after = _narrowed(widths, part)
                # Squared errors add up, and each bit less doubles an error.
                added = 4.0 ** (PROBE_BITS - after[part]) - 4.0 ** (PROBE_BITS - widths[part])
                prices[part] = error**2 * added / (now - self.cost(after))
        return sorted(prices, key=prices.__getitem__)


def _narrowed(widths: dict[_Part, int], part: _Part) -> dict[_Part, int]:
    return widths | {part: LADDER[LADDER.index(widths[part]) + 1]}
