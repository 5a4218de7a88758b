"""Makes one body of the blocks of a run."""

import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.spline import Spline
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.repeated_blocks import RepeatedBlocks
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp, Port
from finnlike.dataflow.rewiring import LayerNames
from finnlike.transformation.lower import forked
from finnlike.transformation.prices import price_of_one_lane
from finnlike.transformation.repeats._forms import (
    as_requantize,
    as_tables,
    as_threshold,
    idling,
    picking,
)
from finnlike.transformation.repeats._stacking import Part, Unlike, covering, stacked
from finnlike.transformation.repeats.flow import Flow, shape_of
from finnlike.transformation.repeats.runs import Run

# One stream of each block.
_Streams = tuple[str, ...]


def merged(flow: Flow, run: Run, names: LayerNames) -> Layer | None:
    """A layer that computes the run's last stream from its first, if the blocks are alike."""
    try:
        body, sides = _Merger(flow, run).body()
    except Unlike:
        return None
    if body.inputs[0] not in body.readers:  # They have been matched by their other inputs alone.
        return None
    op = RepeatedBlocks(
        body=body,
        steps=len(run) - 1,
        input_type=flow.ports[run[0]].datatype,
        output_type=flow.ports[run[-1]].datatype,
        initial=np.zeros(sum(flow.ports[name].elements for name in sides), np.int64),
        streamed=tuple(range(1, len(sides) + 1)),
        streamed_types=tuple(flow.ports[name].datatype for name in sides),
    )
    origin = next((layer.origin for layer in body.layers if layer.origin), "")
    return replace(names.layer(op, [run[0], *sides], origin), outputs=(run[-1],))


@dataclass(frozen=True, eq=False)
class _Value:
    """A stream of the body: in each step, a stream of that step's block. Inputs have no `op`."""

    port: Port
    op: HardwareOp | None = None
    inputs: tuple["_Value", ...] = ()
    origin: str = ""

    @cached_property
    def price(self) -> float:
        return 0 if self.op is None else price_of_one_lane(self.op)

    def price_since(self, start: "_Value") -> float:
        if self is start:
            return 0
        return self.price + sum(value.price_since(start) for value in self.inputs)


class _Merger:
    def __init__(self, flow: Flow, run: Run) -> None:
        self._flow, self._starts, self._ends = flow, run[:-1], run[1:]
        datatype = covering(flow.ports[name].datatype for name in self._starts)
        self._input = _Value(replace(flow.ports[run[0]], datatype=datatype))
        self._known: dict[_Streams, _Value] = {self._starts: self._input}
        self._sides: dict[str, _Value] = {}  # what all blocks read

    def body(self) -> tuple[Design, list[str]]:
        """The body, and the streams that all blocks read beside its input."""
        for results, operands in self._bones():
            inputs = [self._function(streams) for streams in operands]
            self._known[results] = self._after(inputs, self._parts(results), results)
        ports = {"x": self._input} | {f"side{n}": x for n, x in enumerate(self._sides.values())}
        result, streams = self._function(self._ends), {x: name for name, x in ports.items()}
        names, layers, pending = LayerNames(ports), [], [result]
        while pending:
            value = pending[-1]
            if missing := [each for each in value.inputs if each not in streams]:
                pending.append(missing[0])
                continue
            if value.op is None:  # The blocks change nothing.
                raise Unlike
            layers.append(names.layer(value.op, [streams[x] for x in value.inputs], value.origin))
            streams[pending.pop()] = layers[-1].outputs[0]
        body = Design(tuple(layers), tuple(ports), (streams[result], *[*ports][1:]))
        return forked(body, lambda name: ports[name].port), [*self._sides]

    def _trails(self, streams: _Streams, starts: _Streams) -> list[list[str]]:
        return [self._flow.trail(*pair) for pair in zip(streams, starts, strict=True)]

    def _bones(self) -> list[tuple[_Streams, list[_Streams]]]:
        """The results and the operands of each bone, in order. Notes what all blocks read."""
        flow, bones, pending = self._flow, dict[_Streams, list[_Streams]](), [self._ends]
        while pending:
            trails = self._trails(pending.pop(), self._starts)
            roots = tuple(trail[0] for trail in trails)
            if shared := [name for name in trails[0] if all(name in each for each in trails)]:
                side = self._sides.setdefault(shared[-1], _Value(flow.ports[shared[-1]]))
                self._known[(shared[-1],) * len(roots)] = side
            elif roots != self._starts and roots not in bones:
                layers = [flow.writers.get(name) for name in roots]
                if len({layer and shape_of(layer) for layer in layers}) > 1 or None in layers:
                    raise Unlike
                if any(root == start for root, start in zip(roots, self._starts, strict=True)):
                    raise Unlike
                bones[roots] = [*zip(*(flow.writers[name].inputs for name in roots), strict=True)]
                pending += bones[roots]
        return sorted(bones.items(), key=lambda bone: flow.places[bone[0][0]])

    def _parts(self, results: _Streams) -> list[Part]:
        layers = (self._flow.writers[name] for name in results)
        return [Part(layer.op, self._flow.ranges[layer.inputs[0]]) for layer in layers]

    def _after(self, inputs: Sequence[_Value], parts: Sequence[Part], results: _Streams) -> _Value:
        writer = self._flow.writers.get(results[0])
        for op in stacked(parts, [value.port.datatype for value in inputs]):
            inputs = [_Value(op.outputs[0], op, tuple(inputs), writer.origin if writer else "")]
        return inputs[0]

    def _function(self, results: _Streams, starts: _Streams | None = None) -> _Value:
        """The cheapest operators from streams that are known to these."""
        if results in self._known:
            return self._known[results]
        trails = self._trails(results, starts or self._starts)
        for name in trails[0]:
            if (name,) * len(results) in self._known and all(name in each for each in trails):
                trails = self._trails(results, (name,) * len(results))
        found = self._along(trails)
        here = [streams for streams in zip(*trails, strict=False) if streams in found][-1]
        if results not in found:
            found[results] = self._side_by_side(found[here], here, results)
        self._known = found | self._known
        return self._known[results]

    def _along(self, trails: list[list[str]]) -> dict[_Streams, _Value]:
        """All that can be reached by advancing on every block's trail, or on some."""
        first = tuple(trail[0] for trail in trails)
        start = self._known[first]
        found, pending = {first: start}, [(0, first)]
        while pending:
            here = heapq.heappop(pending)[1]
            rests = [trail[trail.index(name) :] for trail, name in zip(trails, here, strict=True)]
            for there, value in self._advances(found[here], rests):
                if there not in found:
                    way = sum(trail.index(x) for trail, x in zip(trails, there, strict=True))
                    heapq.heappush(pending, (way, there))
                elif found[there].price_since(start) <= value.price_since(start):
                    continue
                found[there] = self._known.get(there, value)
        return found

    def _side_by_side(self, value: _Value, here: _Streams, there: _Streams) -> _Value:
        """Hardware for functions with no common form: one of each, and a sum that picks.

        In the turns of other blocks, a form computes one of its own blocks on a constant.
        """
        flow, ends = self._flow, list(zip(here, there, strict=True))
        ops = [[layer.op for layer in flow.between([x], [y])] for x, y in ends]
        forms: list[Hashable] = [sum(len(op.inputs) - 1 for op in each) for each in ops]
        if len(set(forms)) == 1:
            forms = [tuple((type(op), getattr(op, "rounding", "")) for op in each) for each in ops]
        if len(set(forms)) == 1:
            raise Unlike
        total = None
        for form in dict.fromkeys(forms):
            own = [each == form for each in forms]
            stand_in = ends[own.index(True)]
            inputs, results = zip(
                *(x if ours else stand_in for x, ours in zip(ends, own, strict=True)), strict=True
            )
            gates = [
                as_requantize(flow, x, x) if ours else idling(flow, *stand_in)
                for x, ours in zip(here, own, strict=True)
            ]
            self._known[inputs] = self._after([value], gates, there)
            result = self._function(results, inputs)
            if total:
                picks = picking(total.port, [flow.ports[name] for name in there], own)
                result = self._after([total, result], picks, there)
            total = result
        assert total is not None
        return total

    def _advances(self, value: _Value, rests: list[list[str]]) -> Iterator[tuple[_Streams, _Value]]:
        """The ways to go on from a value: the streams that each reaches, and their value.

        `rests` are the blocks' trails from the streams that the value stands for.
        """
        flow, here = self._flow, tuple(rest[0] for rest in rests)
        kinds = [[type(flow.writers[name].op) for name in rest[1:]] for rest in rests]
        heads = [each[0] if each else None for each in kinds]

        def past(*wanted: type) -> _Streams:
            """One stream further on each trail whose next operator is of these kinds."""
            pairs = zip(rests, heads, strict=True)
            return tuple(rest[1] if head in wanted else rest[0] for rest, head in pairs)

        def each_block(form: Callable[[Flow, str, str], Part], there: _Streams) -> _Value:
            parts = [form(flow, *pair) for pair in zip(here, there, strict=True)]
            return self._after([value], parts, there)

        def tables(there: _Streams) -> _Value:
            return self._after([value], as_tables(flow, here, there), there)

        if heads[0] and len(set(heads)) == 1:
            with suppress(Unlike):
                there = past(heads[0])
                yield there, self._known.get(there) or self._alike(value, here, there)
                if all(each == kinds[0] for each in kinds):
                    return
        longest = max(map(len, rests))
        ahead = (
            x if len(rest) == longest else rest[0]
            for x, rest in zip(past(Requantize), rests, strict=True)
        )
        ways: list[tuple[_Streams, Callable[[_Streams], _Value]]] = [
            (tuple(ahead), partial(each_block, as_requantize)),
            (past(Requantize), partial(each_block, as_requantize)),
            (past(Requantize, Threshold), partial(each_block, as_threshold)),
            (past(Threshold), partial(each_block, as_threshold)),
            (past(Lookup, Spline, Elementwise), tables),
            (tuple(rest[-1] for rest in rests), tables),
        ]
        for there, way in ways:
            if there != here:
                with suppress(Unlike):
                    yield there, way(there)

    def _alike(self, value: _Value, here: _Streams, there: _Streams) -> _Value:
        """The value after one operator of the same kind in each block.

        An operator that joins two functions of `here` takes those along.
        """
        operands = zip(*(self._flow.writers[name].inputs for name in there), strict=True)
        self._known.setdefault(here, value)
        inputs = [self._function(streams, here) for streams in operands]
        return self._after(inputs, self._parts(there), there)
