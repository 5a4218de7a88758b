"""Turns a constant matrix into adders and shifts, of which the columns share as many as they can.

Weights are written in signed digits, the fewest that they can have. The pair of terms that saves
the most adder bits becomes a node, again and again, until no pair comes twice. What is left of each
column is then summed, early and narrow terms first.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Integers = NDArray[np.int64]

# Pairs are sought among so many inputs at a time, which keeps the effort linear in their number.
_INPUTS_TOGETHER = 32


class Term(NamedTuple):
    """The value of a node, shifted left and times a sign."""

    node: int
    shift: int
    sign: int


class Adder(NamedTuple):
    """(left << left_shift) + (right << right_shift), or the same with a minus."""

    left: int
    left_shift: int
    right: int
    right_shift: int
    subtracts: bool


@dataclass(frozen=True)
class AdderGraph:
    """Adders that multiply by a constant matrix, and the term that gives each column.

    The nodes are numbered: first the inputs, then the adders. A column of zeros has a term of sign
    0.
    """

    inputs: int
    adders: tuple[Adder, ...]
    columns: tuple[Term, ...]


def signed_digits(weights: _Integers) -> tuple[_Integers, _Integers]:
    """Masks of the digits +1 and of the digits -1 of each weight. No two digits are neighbours."""
    half, three_halves = weights >> 1, weights + (weights >> 1)
    differing = half ^ three_halves
    return three_halves & differing, half & differing


def count_digits(weights: _Integers) -> int:
    plus, minus = signed_digits(weights)
    return int(np.unpackbits(np.ascontiguousarray(plus | minus).view(np.uint8)).sum())


def adder_graph(weights: _Integers, input_bits: int, *, shallow: bool = False) -> AdderGraph:
    """The adders that multiply a vector by `weights`, of shape (inputs, columns).

    A `shallow` graph has the fewest levels that any can have.
    """
    inputs, columns = weights.shape
    nodes = _Nodes(inputs, input_bits)
    plus, minus = (digits.tolist() for digits in signed_digits(weights))
    digits = [count_digits(column) for column in weights.T]
    # A term of depth d takes 2**d of the leaves that a tree of so many levels has.
    leaves = 1 << (max(digits) - 1).bit_length() if shallow else math.inf
    spare = [leaves - count for count in digits]
    left_over: list[list[Term]] = [[] for _ in range(columns)]
    for rows in np.array_split(np.arange(inputs), -(-inputs // _INPUTS_TOGETHER)):
        sharing = _Sharing(nodes, spare)
        for row in rows.tolist():
            for column in range(columns):
                for sign, bits in ((1, plus[row][column]), (-1, minus[row][column])):
                    for shift in range(bits.bit_length()):
                        if bits >> shift & 1:
                            sharing.add(column, Term(row, shift, sign))
        sharing.run()
        for column, terms in enumerate(left_over):
            terms += sharing.terms(column)
    results = tuple(nodes.total(terms) for terms in left_over)
    return AdderGraph(inputs, tuple(nodes.adders), results)


class _Nodes:
    """The graph so far, with each node's depth in adders, and how far apart its values can lie."""

    def __init__(self, inputs: int, input_bits: int) -> None:
        self.adders: list[Adder] = []
        self.depths = [0] * inputs
        self.spans = [(1 << input_bits) - 1] * inputs

    def top(self, term: Term) -> int:
        """The position just above the term's highest bit."""
        return self.spans[term.node].bit_length() + term.shift

    def join(self, a: Term, b: Term) -> Term:
        """Adds a node for a + b, and gives the term that stands for the sum.

        The narrower term is the one that is subtracted, so that the sum stays narrow.
        """
        left, right = (a, b) if (self.top(a), b.shift) >= (self.top(b), a.shift) else (b, a)
        shift = min(a.shift, b.shift)
        shifts = left.shift - shift, right.shift - shift
        self.adders.append(Adder(left.node, shifts[0], right.node, shifts[1], a.sign != b.sign))
        self.depths.append(1 + max(self.depths[a.node], self.depths[b.node]))
        self.spans.append(
            (self.spans[left.node] << shifts[0]) + (self.spans[right.node] << shifts[1])
        )
        return Term(len(self.depths) - 1, shift, left.sign)

    def total(self, terms: list[Term]) -> Term:
        waiting = [(self.depths[term.node], self.top(term), term) for term in terms]
        heapq.heapify(waiting)
        while len(waiting) > 1:
            term = self.join(heapq.heappop(waiting)[-1], heapq.heappop(waiting)[-1])
            heapq.heappush(waiting, (self.depths[term.node], self.top(term), term))
        return waiting[0][-1] if waiting else Term(0, 0, 0)


# Two nodes, how much further the second is shifted, and the product of their signs.
_Pair = tuple[int, int, int, int]


class _Sharing:
    """The terms of each column, and how often each pair of them occurs."""

    def __init__(self, nodes: _Nodes, spare: list[float]) -> None:
        self._nodes, self._spare = nodes, spare
        self._signs: list[dict[tuple[int, int], int]] = [{} for _ in spare]
        self._counts: defaultdict[_Pair, int] = defaultdict(int)
        self._grown: set[_Pair] = set()

    def terms(self, column: int) -> list[Term]:
        return [Term(*place, sign) for place, sign in self._signs[column].items()]

    def _pairs_with(self, column: int, term: Term) -> Iterator[_Pair]:
        node, shift, sign = term
        for (other, other_shift), other_sign in self._signs[column].items():
            if (node, shift) < (other, other_shift):
                yield node, other, other_shift - shift, sign * other_sign
            else:
                yield other, node, shift - other_shift, sign * other_sign

    def add(self, column: int, term: Term) -> None:
        for pair in self._pairs_with(column, term):
            self._counts[pair] += 1
            if self._counts[pair] > 1:
                self._grown.add(pair)
        self._signs[column][term.node, term.shift] = term.sign

    def _remove(self, column: int, node: int, shift: int) -> None:
        sign = self._signs[column].pop((node, shift))
        for pair in self._pairs_with(column, Term(node, shift, sign)):
            self._counts[pair] -= 1

    def _rank(self, pair: _Pair) -> tuple[int, int, _Pair]:
        """The key by which pairs are shared, the lowest first.

        Each further use of a pair saves the bits in which its terms overlap.
        """
        first, second, shift, _ = pair
        tops = self._nodes.top(Term(first, 0, 1)), self._nodes.top(Term(second, shift, 1))
        overlap = min(tops) - max(shift, 0)
        depth = max(self._nodes.depths[first], self._nodes.depths[second])
        return -(self._counts[pair] - 1) * max(overlap, 0), depth, pair

    def run(self) -> None:
        ranked: list[tuple[int, int, _Pair]] = []
        while self._grown or ranked:
            for pair in self._grown:
                heapq.heappush(ranked, self._rank(pair))
            self._grown.clear()
            entry = heapq.heappop(ranked)
            if self._counts[entry[-1]] < 2:
                continue
            if (rank := self._rank(entry[-1])) != entry:
                heapq.heappush(ranked, rank)
            else:
                self._share(entry[-1])

    def _share(self, pair: _Pair) -> None:
        """Gives the pair an adder, and puts that in its place in the columns.

        Joining terms of unequal depths wastes leaves, which a column must have to spare.
        """
        first, second, distance, sign = pair
        waste = abs((1 << self._nodes.depths[first]) - (1 << self._nodes.depths[second]))
        if waste and sum(self._uses(pair, waste)) < 2:
            return
        shared = self._nodes.join(Term(first, 0, 1), Term(second, distance, sign))
        for column, signs in enumerate(self._signs):
            for shift in [shift for node, shift in signs if node == first]:
                own = signs.get((first, shift))
                is_there = own and signs.get((second, shift + distance)) == own * sign
                if own and is_there and self._spare[column] >= waste:
                    self._spare[column] -= waste
                    self._remove(column, first, shift)
                    self._remove(column, second, shift + distance)
                    self.add(column, Term(shared.node, shift + shared.shift, own * shared.sign))

    def _uses(self, pair: _Pair, waste: int) -> Iterator[int]:
        """How often each column has the pair, as far as it can afford the `waste` of each use."""
        first, second, distance, sign = pair
        for spare, signs in zip(self._spare, self._signs, strict=True):
            if spare == math.inf:
                yield self._counts[pair]
                return
            places = ((shift, own) for (node, shift), own in signs.items() if node == first)
            found = sum(signs.get((second, at + distance)) == own * sign for at, own in places)
            yield min(found, int(spare // waste))
