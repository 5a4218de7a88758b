"""The compiler's FIFO bits beside the least that a search by simulation finds at the same rate.

Run from the project's root:  python -m benchmarks.fifo_search

The search shares nothing with the sizing: it steps a cycle-by-cycle model of the operators. It may
put a FIFO on any stream and resize any ring. It starts from the compiler's depths, from ample ones
in two orders, and then tries to trade each buffer against all others.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from finnlike.clocking.period import Period
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.dataflow.design import Design
from finnlike.dataflow.rewiring import insert
from finnlike.dataflow.schedule import Buffered
from finnlike.folding.estimates import fifo_bits
from finnlike.folding.fifos import with_fifos
from finnlike.folding.solver import Solver
from finnlike.timing.design_events import least_depth
from tests import small_models
from tests.custom_ops.schedule_model import Deadlock
from tests.timing.designs import BOARD, dataflow, keeps_its_rate

Depths = tuple[int, ...]

TARGETS = (60, 200)
# The search knows no clock, so the compiler gets one for whose sake no FIFO is needed.
SLOW = Period.of(BOARD, 10)


class Search:
    """One depth for each stream: that of its reader's ring, or of a FIFO, with 0 for none."""

    def __init__(self, folded: Design) -> None:
        self._folded = folded
        self._streams = list(folded.streams)
        self._least = dict.fromkeys(self._streams, 0)
        self._least |= dict.fromkeys((*folded.inputs, *folded.outputs), 1)  # To register ready.
        self._rings = set()
        for layer in folded.layers:
            if isinstance(source := layer.op.schedule().inputs[0], Buffered):
                self._rings.add(layer.inputs[0])
                self._least[layer.inputs[0]] = least_depth(source)
        self._works = cache(self._simulate)

    def design(self, depths: Depths) -> Design:
        depth = dict(zip(self._streams, depths, strict=True))
        layers = tuple(
            replace(layer, op=layer.op.with_depth(depth[layer.inputs[0]]))
            if layer.inputs[0] in self._rings
            else layer
            for layer in self._folded.layers
        )
        fifos = {
            name: [Fifo(**vars(port), depth=depth[name])]
            for name, port in self._folded.streams.items()
            if depth[name] and name not in self._rings
        }
        return insert(replace(self._folded, layers=layers), fifos)

    def depths_of(self, sized: Design) -> Depths:
        readers = (sized.readers.get(name) for name in self._streams)
        return tuple(
            getattr(reader.op, "depth", 0)
            if reader and (name in self._rings or isinstance(reader.op, Fifo))
            else 0
            for name, reader in zip(self._streams, readers, strict=True)
        )

    def least_bits(self, sized: Design) -> int:
        ports = self._folded.streams
        ample = tuple(self._least[name] + 2 * ports[name].beats + 4 for name in self._streams)
        widest_first = sorted(range(len(ample)), key=lambda n: -ports[self._streams[n]].bits)
        starts = [
            (self.depths_of(sized), widest_first),
            (ample, widest_first),
            (ample, range(len(ample))),
        ]
        best = min((self._shrunk(*start) for start in starts), key=self._bits)
        for grown in widest_first:
            order = [*(n for n in widest_first if n != grown), grown]
            best = min(best, self._shrunk(_with(best, grown, ample[grown]), order), key=self._bits)
        return self._bits(best)

    def _bits(self, depths: Depths) -> int:
        return fifo_bits(self.design(depths))

    def _simulate(self, depths: Depths) -> bool:
        try:
            return bool(keeps_its_rate(self.design(depths)))
        except Deadlock:
            return False

    def _shrunk(self, depths: Depths, order: Sequence[int]) -> Depths:
        for n in order:
            fails = self._least[self._streams[n]] - 1
            # A buffer is mostly either needless or tight already, so try both ends first.
            ends = [fails + 1, depths[n] - 1]
            while fails + 1 < depths[n]:
                trial = ends.pop(0) if ends else (fails + depths[n]) // 2
                if self._works(_with(depths, n, trial)):
                    depths = _with(depths, n, trial)
                else:
                    fails = max(fails, trial)
        return depths


def _with(depths: Depths, position: int, depth: int) -> Depths:
    return (*depths[:position], depth, *depths[position + 1 :])


def main() -> None:
    print("| Design | Cycles | Compiler | Search | Ratio |\n|---|--:|--:|--:|--:|")
    totals = [0, 0]
    for shape in small_models.SHAPES:
        folder = Solver(dataflow(shape()), BOARD)
        for target in TARGETS:
            folded = folder.fold(max(target, folder.rates()[0]), 1.0)
            sized = with_fifos(folded, SLOW)
            ours, least = fifo_bits(sized), Search(folded).least_bits(sized)
            totals = [totals[0] + ours, totals[1] + least]
            row = f"| {shape.__name__} | {sized.cycles} | {ours} | {least} | {ours / least:.2f} |"
            print(row, flush=True)
    print(f"| all | | {totals[0]} | {totals[1]} | {totals[0] / totals[1]:.2f} |")


if __name__ == "__main__":
    main()
