"""Writes terms as loops over a frame, and collects the tables and buffers that those use."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from finnlike.backend.driver.c_code._terms import DType, Term, c_type
from finnlike.backend.driver.host_code.values import Array

_OPERAND = re.compile(r"\{(\d)\}")
_ARGUMENT = re.compile(r"(?:(?<=[(\[])|(?<=, )|(?<= = ))\{(\d)\}(?=[)\],]|$)")
_INNERMOST_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


@dataclass
class Storage:
    """The constant tables and the working buffers that the functions of one C file share."""

    tables: dict[str, Array] = field(default_factory=dict)
    buffers: dict[str, tuple[DType, int]] = field(default_factory=dict)

    def table(self, values: Array) -> str:
        for name, known in self.tables.items():
            if known.dtype == values.dtype and known.tobytes() == values.tobytes():
                return name
        self.tables[name := f"table{len(self.tables)}"] = values
        return name

    def buffer(self, dtype: DType, size: int, name: str | None = None) -> str:
        self.buffers[name := name or f"buffer{len(self.buffers)}"] = dtype, size
        return f"work->{name}"


def loop(statement: Term, size: int, storage: Storage) -> list[str]:
    """The lines that carry the statement out for each of so many elements."""
    return _Loop(statement, size, storage).lines()


def _loop_spans(positions: Array) -> set[int] | None:
    """How many elements each of the nested loops spans that count out these positions.

    None if no nest of loops does.
    """
    spans, span = {1}, 1
    while len(positions) > 1:
        line = (positions[1] - positions[0]) * np.arange(len(positions), dtype=np.int32)
        count = int(np.argmax(positions - positions[0] != line)) or len(positions)
        if len(positions) % count:
            return None
        rows = positions.reshape(-1, count)
        if (rows - rows[:, :1] != line[:count]).any():
            return None
        positions, span = rows[:, 0], span * count
        spans.add(span)
    return spans


def _operands_first(term: Term, seen: set[Term]) -> Iterator[Term]:
    """The term's parts, each once and after its operands."""
    if term not in seen:
        seen.add(term)
        for operand in term.operands:
            yield from _operands_first(operand, seen)
        yield term


def _enclosed(code: str) -> str:
    """The code, in parentheses if it needs them to be an operand."""
    outside = code
    while (less := _INNERMOST_BRACKETS.sub("", outside)) != outside:
        outside = less
    return f"({code})" if " " in outside or re.match(r"!|-\D", code) else code


class _Loop:
    def __init__(self, statement: Term, size: int, storage: Storage) -> None:
        self._terms, self._storage = list(_operands_first(statement, set())), storage
        self._counted: set[Term] = set()  # indices that need no table
        spans = {1, size}
        for term in self._terms:
            own = None if term.positions is None else _loop_spans(term.positions)
            if own and not any(b % a for a, b in pairwise(sorted(spans | own))):
                spans |= own
                self._counted.add(term)
        # From the outermost loop: its variable, the elements of one turn, and its turns.
        self._levels = [
            ("ijklmn"[n] if n < 6 else f"i{n}", inner, outer // inner)
            for n, (outer, inner) in enumerate(pairwise(sorted(spans, reverse=True)))
        ]

    def lines(self) -> list[str]:
        lines = self._body()
        for name, _, turns in reversed(self._levels):
            head = f"for (long {name} = 0; {name} < {turns}; ++{name}) {{"
            lines = [head, *(f"  {line}" for line in lines), "}"]
        if not self._levels and len(lines) > 1:
            lines = ["{", *(f"  {line}" for line in lines), "}"]
        return lines

    def _body(self) -> list[str]:
        uses = Counter(t.operands[int(n)] for t in self._terms for n in _OPERAND.findall(t.pattern))
        codes: dict[Term, str] = {}
        lines: list[str] = []
        for term in self._terms:
            codes[term] = self._code(term, [codes[operand] for operand in term.operands])
            if (term.node or uses[term] > 1) and not term.is_plain:
                name, remark = f"v{len(lines)}", f"  // {term.node}" if term.node else ""
                lines.append(f"const {c_type(term.dtype)} {name} = {codes[term]};{remark}")
                codes[term] = name
        return [*lines, f"{codes[self._terms[-1]]};"]

    def _code(self, term: Term, operands: list[str]) -> str:
        if term.positions is not None:
            if term in self._counted:
                return self._sum(int(term.positions[0]), term.positions)
            narrowest = np.min_scalar_type(term.positions.max())
            table = self._storage.table(term.positions.astype(narrowest))
            return f"{table}[{self._sum(0, np.arange(len(term.positions)))}]"
        pattern = _ARGUMENT.sub(r"{bare[\1]}", term.pattern)
        table = "" if term.table is None else self._storage.table(term.table)
        return pattern.format(*map(_enclosed, operands), bare=operands, table=table)

    def _sum(self, offset: int, positions: Array) -> str:
        """C for evenly stepping positions, as an offset plus a multiple of each loop's variable."""
        strides = ((int(positions[turn] - positions[0]), name) for name, turn, _ in self._levels)
        parts = [f"{stride} * {name}" for stride, name in strides if stride]
        text = " + ".join([str(offset), *parts] if offset or not parts else parts)
        return re.sub(r"\b1 \* ", "", text.replace("+ -", "- "))
