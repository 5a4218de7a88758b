"""How many rows of an image each stream carries, as far as the operators tell."""

import math
from collections.abc import Mapping
from itertools import pairwise

from finnlike.dataflow.design import Design
from finnlike.dataflow.schedule import Direct, Schedule


def rows_of_streams(design: Design, schedules: Mapping[str, Schedule]) -> dict[str, int]:
    """The rows of each stream, which divide its beats. A poor guess costs only time."""
    rows = dict.fromkeys(design.streams, 1)

    def offer(name: str, count: int) -> None:
        """Takes this count for a stream that has none, or whose rows it joins to longer ones."""
        is_longer = rows[name] == 1 or rows[name] % count == 0
        if count > 1 and is_longer and design.streams[name].beats % count == 0:
            rows[name] = count

    same_rows = []
    for layer in design.layers:
        taken, given = schedules[layer.name].rows
        for names, count in ((layer.inputs, taken), (layer.outputs, given)):
            for name in names:
                offer(name, count)
        if taken == given:
            same_rows.append(layer)
    for layer in (*same_rows, *reversed(same_rows), *same_rows):
        names = (*layer.inputs, *layer.outputs)
        if not _reads_inputs_in_sequence(schedules[layer.name]):
            for count in sorted({rows[name] for name in names}, reverse=True):
                for name in names:
                    offer(name, count)
        elif row := math.gcd(
            *(design.streams[x].beats // rows[x] for x in layer.inputs if rows[x] > 1)
        ):
            # Images of several widths follow each other.
            for name in layer.outputs:
                offer(name, design.streams[name].beats // row)
    return rows


def _reads_inputs_in_sequence(schedule: Schedule) -> bool:
    """Whether an operator is through with one input before it begins with another."""
    reads = [source.reads for source in schedule.inputs if isinstance(source, Direct)]
    return any(first[-1] < second[0] for first, second in pairwise(reads))
