"""Operators whose constants change from one step of a composite to the next."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from finnlike.core.integers import IntArray
from finnlike.dataflow.hardware_op import HardwareOp


@dataclass(frozen=True, eq=False, kw_only=True)
class TakesTurns(HardwareOp):
    """An operator with `turns` sets of constants, which uses the next set for each frame.

    The sets follow each other along the first axis of its arrays, and of its kernel's memories. So
    it costs what that many more channels would, and only the order of reading differs: the RTL has
    that from `fl_word_counter`, and the C++ is handed one set. Only a body has several turns.
    """

    turns: int = 1

    def in_turn(self, turn: int) -> Self:
        """This operator with one turn's constants, as `reference` and `output_range` need it."""
        if self.turns == 1:
            return self
        changes: dict[str, Any] = {
            name: values.reshape(self.turns, -1, *values.shape[1:])[turn]
            for name, values in arrays_of(self).items()
        }
        return replace(self, turns=1, **changes)


def arrays_of(op: HardwareOp) -> dict[str, IntArray]:
    values = {field.name: getattr(op, field.name) for field in fields(op)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def turns_of(op: HardwareOp) -> int:
    return op.turns if isinstance(op, TakesTurns) else 1
