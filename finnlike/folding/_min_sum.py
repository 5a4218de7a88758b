"""The cheapest option for each of many decisions, where decisions must agree on shared variables.

Variables are eliminated one at a time, which is exact, and linear in the size of a graph that is
made of chains and branches, as networks are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Scope = tuple[int, ...]
_Place = TypeVar("_Place", int, Indices)

# A variable whose table would be larger, as in a densely connected network, is settled greedily.
_LARGEST_TABLE = 2_000_000
# So is one whose table has more axes, however small it is: NumPy allows only 64.
_MOST_VARIABLES = 32


@dataclass(frozen=True, eq=False)
class Decision:
    """A choice among options, each with a cost and a use of resources.

    Option i sets the variables of `scope`, in rising order, to `values[i]`.
    """

    scope: Scope
    values: Indices  # (options, variables)
    costs: Floats  # (options,); infinity forbids one
    uses: Floats  # (options, resources)

    @cached_property
    def least(self) -> Floats:
        """The least cost of any option, and the least use of each resource."""
        least: Floats = self._amounts.min(axis=1)
        return least

    @cached_property
    def extras(self) -> Floats:
        """How far each option is above `least`, as (1 + resources, options)."""
        return self._amounts - self.least[:, None]

    @property
    def _amounts(self) -> Floats:
        amounts = np.empty((1 + self.uses.shape[1], len(self.costs)))
        amounts[0], amounts[1:] = self.costs, self.uses.T
        return amounts

    def only(self, options: Indices) -> "Decision":
        """The decision with just these options, whose numbers must rise."""
        if len(options) == len(self.costs):
            return self
        return Decision(self.scope, self.values[options], self.costs[options], self.uses[options])


@dataclass(frozen=True, eq=False)
class _Removal:
    """One step of the elimination: it replaces the `tables` that hold a variable.

    Tables are numbered with the decisions' own first, and then the results of earlier steps.
    """

    variable: int
    scope: Scope  # the variables that its best value depends on, and itself
    tables: tuple[int, ...]
    greedy: bool


@dataclass(frozen=True, eq=False)
class Pass:
    """One solution, and what any other choice would add to its cost."""

    picks: list[int]
    least: float
    option_costs: list[Floats]
    decision_tables: list[Floats]
    step_tables: list[Floats]  # with the step's variable as the last axis


class Elimination:
    """Solves one problem again and again, with other prices on the resources."""

    def __init__(self, decisions: Sequence[Decision]) -> None:
        self.decisions = decisions
        self.sizes: dict[int, int] = defaultdict(int)
        for decision in decisions:
            for variable, most in zip(
                decision.scope, decision.values.max(axis=0).tolist(), strict=True
            ):
                self.sizes[variable] = max(self.sizes[variable], most + 1)
        # Where each option stands in its decision's table.
        self._shapes = [self._shape(decision.scope) for decision in decisions]
        self.cells = [
            np.ravel_multi_index(tuple(decision.values.T), shape)
            for decision, shape in zip(decisions, self._shapes, strict=True)
        ]
        self._scopes = [decision.scope for decision in decisions]
        self.steps = list(self._plan())
        self._layouts = {step: self._layout(step) for step in self.steps if not step.greedy}
        # For all decisions at once, their options stand in one array and their tables in another.
        counts = [*map(len, self.cells)]
        self._firsts = np.cumsum([0, *counts[:-1]])
        self._owners = np.repeat(np.arange(len(counts)), counts)
        self._starts = np.cumsum([0, *map(math.prod, self._shapes)])
        self._all_cells = np.concatenate(self.cells) + self._starts[self._owners]

    @cached_property
    def _by_cell(self) -> tuple[Indices, Indices, Indices]:
        """The options in the order of their cells; where each cell's begin, and how many it has."""
        order = np.argsort(self._all_cells, kind="stable")
        counts = np.bincount(self._all_cells, minlength=self._starts[-1])
        return order - self._firsts[self._owners[order]], counts.cumsum() - counts, counts

    def options_at(self, number: int, cells: Indices) -> tuple[Indices, Indices]:
        """A decision's options in these cells of its table, and each one's place in `cells`."""
        order, firsts, counts = self._by_cell
        cells = cells + self._starts[number]
        firsts, counts = firsts[cells], counts[cells]
        which = np.arange(len(cells)).repeat(counts)
        return order[np.arange(len(which)) + (firsts + counts - counts.cumsum())[which]], which

    def _shape(self, scope: Scope) -> list[int]:
        return [self.sizes[variable] for variable in scope]

    def cell(self, scope: Scope, values: Mapping[int, _Place]) -> _Place:
        """Where these values stand in a flattened table."""
        index = values[scope[0]]
        for variable in scope[1:]:
            index = index * self.sizes[variable] + values[variable]
        return index

    def _plan(self) -> Iterator[_Removal]:
        scopes, users = self._scopes, defaultdict[int, set[int]](set)
        for table, scope in enumerate(scopes):
            for variable in scope:
                users[variable].add(table)

        def neighbours(variable: int) -> Scope:
            return tuple(
                sorted({v for table in users[variable] for v in scopes[table]} - {variable})
            )

        def effort(variable: int) -> int:
            shape = self._shape((*neighbours(variable), variable))
            size = math.prod(shape)
            return max(size, _LARGEST_TABLE + 1) if len(shape) > _MOST_VARIABLES else size

        queue = sorted((effort(variable), variable) for variable in self.sizes)
        while queue:
            queued, variable = heappop(queue)
            if variable not in users or queued != effort(variable):
                continue
            others, tables = neighbours(variable), tuple(sorted(users.pop(variable)))
            greedy = queued > _LARGEST_TABLE
            yield _Removal(variable, (variable,) if greedy else (*others, variable), tables, greedy)
            rests = [tuple(v for v in scopes[table] if v != variable) for table in tables]
            for other in others:
                users[other].difference_update(tables)
            for rest in rests if greedy else [others]:
                for other in rest:
                    users[other].add(len(scopes))
                scopes.append(rest)
            for other in others:
                heappush(queue, (effort(other), other))

    def solve(self, prices: Floats) -> Pass:
        option_costs = [decision.costs + decision.uses @ prices for decision in self.decisions]
        costs, flat = np.concatenate(option_costs), np.full(self._starts[-1], np.inf)
        np.minimum.at(flat, self._all_cells, costs)
        places = zip(pairwise(self._starts.tolist()), self._shapes, strict=True)
        tables = [flat[start:stop].reshape(shape) for (start, stop), shape in places]
        totals = [(self._settle if s.greedy else self._join)(s, tables) for s in self.steps]

        values: dict[int, int] = {}
        for step, total in zip(reversed(self.steps), reversed(totals), strict=True):
            values[step.variable] = int(total[tuple(values[v] for v in step.scope[:-1])].argmin())
        chosen = self._starts[:-1] + [self.cell(each.scope, values) for each in self.decisions]
        agreeing = np.where(self._all_cells == chosen[self._owners], costs, np.inf)
        least = flat[chosen]
        best = np.flatnonzero(agreeing == least[self._owners])
        picks = (best[best.searchsorted(self._firsts)] - self._firsts).tolist()
        own = tables[: len(self.decisions)]
        return Pass(picks, float(least.cumsum()[-1]), option_costs, own, totals)

    def _join(self, step: _Removal, tables: list[Floats]) -> Floats:
        whole, shapes, axis, axes = self._layouts[step]
        total = np.zeros(whole)
        for table, shape in zip(step.tables, shapes, strict=True):
            total += tables[table].reshape(shape)
        tables.append(np.asarray(np.minimum.reduce(total, axis)))
        return total.transpose(axes)

    def _layout(self, step: _Removal) -> tuple[list[int], list[list[int]], int, list[int]]:
        """How a step sums its tables.

        Gives the shapes of the sum and of each term, the variable's axis, and the order of axes
        that puts it last.
        """
        together, scopes = sorted(step.scope), (self._scopes[table] for table in step.tables)
        shapes = [[self.sizes[v] if v in scope else 1 for v in together] for scope in scopes]
        axis = together.index(step.variable)
        axes = [*range(axis), *range(axis + 1, len(together)), axis]
        return self._shape(tuple(together)), shapes, axis, axes

    def _settle(self, step: _Removal, tables: list[Floats]) -> Floats:
        fronts = [
            np.moveaxis(tables[table], self._scopes[table].index(step.variable), 0)
            for table in step.tables
        ]
        best = np.argmin(sum(costs.reshape(len(costs), -1).min(axis=1) for costs in fronts))
        tables.extend(np.asarray(costs[best]) for costs in fronts)
        return np.where(np.arange(self.sizes[step.variable]) == best, 0.0, np.inf)
