"""Holds the integer graph against the source model, node by node.

Each layer is fed the source model's own levels, so that one tie does not cloud all that follows.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.nodes import describe
from finnlike.core.integers import IntArray, container
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import QUANTIZED, is_recurrent, outputs_of
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.errors import VerificationError
from finnlike.runtime.frames import Array, Tensors, frame_count
from finnlike.runtime.host import Host
from finnlike.transformation.cutting import split
from finnlike.transformation.streamline.source import CellPoints, Checkpoint
from finnlike.verify._allowed import usual_sizes
from finnlike.verify._kinds import RANKINGS
from finnlike.verify._recurrence import RecurrentRun, Steps
from finnlike.verify._source_run import SourceRun, axis_of, within
from finnlike.verify._tolerances import Tolerances
from finnlike.verify.random_frames import random_frames


@dataclass(frozen=True, eq=False)
class Agreement:
    """The differences between a design and its model that rounding explains.

    `ties` counts the levels and steps that differ, and `near_tie` marks the frames with any.
    """

    ties: int
    near_tie: NDArray[np.bool_]


def compare_with_source(
    source: ModelWrapper,
    checkpoints: Mapping[str, Checkpoint],
    host: Host,
    feed: Tensors,
    first: int = 0,
) -> Agreement:
    """Raises at the first node where the design differs by more than rounding explains.

    `first` is the number of the first frame, for messages.

    Where a model is cut for the host, the design is held to the tensors at the cut. From those on,
    the host must give exactly what the model's nodes make of them.
    """
    whole, parts = source, split(source)
    source = parts.front if parts else source

    def compare(usual: dict[str, float]) -> Agreement:
        on_host = {name for node in host.partition.after for name in node.output}
        streams = dict(zip(host.design.inputs, host.to_streams(feed), strict=True))
        comparison = _Comparison(source, host.design, streams, feed, usual, on_host, _Frames(first))
        comparison.walk(checkpoints)
        results = [comparison.stream(name) for name in host.design.outputs]
        if not parts:
            return comparison.end_with(host.from_streams(results, feed))
        ours = host.values_after(results, feed)
        crossing = {port.name: ours[port.name] for port in source.graph.output}
        agreement = comparison.end_with(crossing)
        theirs = Executor(whole).run_nodes(parts.rest, feed | crossing)
        for name in host.outputs:
            comparison.require_same(name, ours[name], theirs[name])
        return agreement

    try:
        return compare({})
    except VerificationError:
        # These frames may be too faint to show the sizes that the promise speaks of.
        usual = usual_sizes(source, random_frames(host, source))
    return compare(usual)


@dataclass(frozen=True)
class _Frames:
    """Names frames and nodes in messages. In a recurrent `node`'s cell, a step is a frame."""

    first: int
    node: NodeProto | None = None
    steps: int = 1

    def name(self, index: int) -> str:
        frame, step = divmod(index, self.steps)
        return f"frame {self.first + frame}" + (f", step {step}" if self.node else "")

    def placed(self, place: str) -> str:
        return f"{describe(self.node)}, in whose cell it is {place}" if self.node else place


class _Comparison:
    """Runs a model and its design side by side, and compares them at each checkpoint."""

    def __init__(
        self,
        source: ModelWrapper,
        design: Design,
        streams: dict[str, IntArray],
        feed: Tensors,
        usual: Mapping[str, float],
        on_host: Collection[str],
        frames: _Frames,
    ) -> None:
        self._design, self._feed, self._usual, self._frames = design, feed, usual, frames
        self._run = SourceRun(Executor(source), list(source.graph.node), feed)
        self._values = self._run.values
        self._tolerances = Tolerances(self._run, on_host, usual)
        self._streams = streams
        self._just_run: list[Layer] = []
        self._vouched: set[str] = set()  # streams that an earlier tensor was checked on
        # For a tensor, the first difference on its way that breaks no promise in itself.
        self._suspicions: dict[str, str] = {}
        self._ties = np.zeros(frame_count(feed), np.int64)

    def walk(self, checkpoints: Mapping[str, Checkpoint]) -> None:
        checked = {node.name for point in checkpoints.values() for node in point.rounding}
        self._vouched = {
            checkpoints[x].value.view.stream.name for x in checkpoints.keys() & self._feed
        }
        for node in self._run.walk():
            self._tolerances.follow(node, checked=node.name in checked)
            if earlier := [self._suspicions[x] for x in node.input if x in self._suspicions]:
                self._suspicions.update(dict.fromkeys(node.output, earlier[0]))
            if is_recurrent(node):
                self._check_recurrent(node, checkpoints)
                continue
            for name in filter(checkpoints.__contains__, node.output):
                point = checkpoints[name]
                self._just_run = []
                check = self._check_levels if point.rounding else self._check_values
                check(node, name, point)
                self._vouched.add(point.value.view.stream.name)
        self._just_run = []

    def end_with(self, outputs: Tensors) -> Agreement:
        for name, ours in outputs.items():
            close, tie = self._closeness(name, ours)
            self._require(close | tie, f"the output {name!r}", name, ours, self._values[name])
            self._count(tie)
        return Agreement(int(self._ties.sum()), self._ties > 0)

    def require_same(self, name: str, ours: Array, theirs: Array) -> None:
        ours, theirs = np.atleast_1d(ours, theirs)
        self._require(within(ours, theirs, 0), f"the output {name!r}", name, ours, theirs)

    def _check_recurrent(self, node: NodeProto, checkpoints: Mapping[str, Checkpoint]) -> None:
        """Checks each step, starting from the design's own state, and then the whole sequence.

        Later nodes of the model read the design's result.
        """
        points = {n: checkpoints[x] for n, x in enumerate(node.output) if x in checkpoints}
        if not points:
            return
        recurrent, runs, self._just_run = RecurrentRun(self._run, node), [], []
        cells = next(iter(points.values())).cells
        for direction, cell in zip(recurrent.directions, cells, strict=True):
            layer = self._design.writers[cell.stream]
            assert isinstance(layer.op, Composite)
            steps = recurrent.steps(direction, layer.op, [*map(self.stream, layer.inputs)], cell)
            self._check_steps(node, direction.cell, layer.op, steps, cell)
            runs.append(steps.runs)
        stepwise = outputs_of(recurrent.directions, runs)
        # A quantized cell is all that defines its node, and one tie changes all later steps.
        drifts = None if node.op_type == QUANTIZED else recurrent.drifts()
        for output, point in points.items():
            name, ours, place = node.output[output], self._reals(point), describe(node)
            theirs, allowed = self._values[name], self._tolerances.around(name)
            self._require(within(ours, stepwise[output], allowed), place, name, ours, theirs)
            if drifts:
                close = within(ours, theirs, allowed + drifts[output])
                self._require(close, place, name, ours, theirs)
            self._values[name] = stepwise[output].astype(theirs.dtype)
            self._vouched.add(point.value.view.stream.name)
            self._suspicions.pop(name, None)

    def _check_steps(
        self, node: NodeProto, cell: ModelWrapper, op: Composite, steps: Steps, points: CellPoints
    ) -> None:
        names = [port.name for port in cell.graph.output]
        usual = {
            name: max(self._usual.get(each, 0) for each in (node.output[0], last))
            for name, last in zip(names, node.output[1:], strict=True)
        }
        frames = _Frames(self._frames.first, node, op.steps)
        inner = _Comparison(cell, op.body, steps.streams, steps.feed, usual, (), frames)
        if earlier := self._suspicions.get(node.input[0]):
            inner._suspicions["x"] = earlier
        inner.walk(points.checkpoints)
        states = (inner._reals(Checkpoint(state)) for state in points.next_states)
        inner.end_with(dict(zip(names, states, strict=True)))
        self._count(inner._ties)

    def stream(self, wanted: str) -> IntArray:
        """The values of a stream. The layers before it are run as they are needed."""
        design, pending = self._design, [wanted]
        while wanted not in self._streams:
            layer = design.writers[pending[-1]]
            if missing := [name for name in layer.inputs if name not in self._streams]:
                pending.append(missing[0])
                continue
            results = layer.op.reference(*(self._streams[name] for name in layer.inputs))
            for name, port, values in zip(layer.outputs, layer.op.outputs, results, strict=True):
                self._streams[name] = values.astype(container(port.datatype))
            self._just_run.append(layer)
            pending.pop()
        return self._streams[wanted]

    def _integers(self, point: Checkpoint) -> IntArray:
        view = point.value.view
        values = self.stream(view.stream.name)[:, view.index].astype(np.int64)
        return np.where(view.index < 0, view.pad, values)

    def _reals(self, point: Checkpoint) -> Array:
        reals: Array = point.value.scale * self._integers(point) + point.value.bias
        return reals

    def _closeness(self, name: str, ours: Array) -> tuple[Array, Array]:
        """Where our values are the model's, and where it takes a tie to explain them."""
        theirs, allowed = self._values[name], self._tolerances.around(name)
        close, jumps = within(ours, theirs, allowed), self._tolerances.jumps.get(name)
        if jumps is None:
            return close, np.zeros(close.shape, bool)
        return close, ~close & within(ours, theirs, allowed + jumps)

    def _check_values(self, node: NodeProto, name: str, point: Checkpoint) -> None:
        ours, theirs, jumps = self._reals(point), self._values[name], self._tolerances.jumps
        close, tie = self._closeness(name, ours)
        right = close | tie
        if self._tolerances.is_promised(name):
            self._require(right, describe(node), name, ours, theirs)
        elif not right.all():
            self._suspicions.setdefault(name, self._fault(right, describe(node), ours, theirs))
        if name in jumps:
            self._count(tie)
            self._adopt(name, ours, tie)
            jumps[name] = np.where(right, 0, jumps[name])
            if not jumps[name].any():
                del jumps[name]

    def _check_levels(self, node: NodeProto, name: str, point: Checkpoint) -> None:
        value, ours, first = point.value, self._integers(point), point.rounding[0]

        def levels(y: Array) -> Array:
            with np.errstate(all="ignore"):
                whole: Array = np.rint((y - value.bias) / value.scale)
            return np.where(value.scale == 0, ours, whole)

        if self._run.is_constant(first.input[0]):
            return
        theirs = levels(self._values[name])
        if (differs := ours != theirs).any():
            x, window = self._values[first.input[0]], self._tolerances.window(first)
            if node.op_type in RANKINGS:
                tie = _equally_good(node, x, window, ours, theirs)
            else:
                ends = [levels(self._rounded(point, x + sign * window)) for sign in (-1, 1)]
                tie = (np.minimum(*ends) <= ours) & (ours <= np.maximum(*ends))
            tie |= np.abs(ours - theirs) < np.abs(theirs) * 2.0**-23  # Levels that float32 lacks.
            self._require(~differs | tie, describe(first), name, ours, theirs, "the level")
            self._count(differs)
            self._force(point, theirs)
            self._adopt(name, self._reals(point), self._integers(point) != theirs)
        self._suspicions.pop(name, None)

    def _rounded(self, point: Checkpoint, x: Array) -> Array:
        for node in point.rounding:
            x = self._run.answer(node, {0: x})[0]
        return x

    def _count(self, ties: Array) -> None:
        self._ties += ties.reshape(len(self._ties), -1).sum(axis=1)

    def _force(self, point: Checkpoint, levels: Array) -> None:
        """Puts the model's levels into the design's stream, as far as that can carry them."""
        view = point.value.view
        stream, ours = view.stream, self._streams[view.stream.name]
        values = ours.astype(np.int64)
        values[:, view.index] = levels
        reach = stream.range.per(stream.elements)
        possible = ours if stream.name in self._vouched else np.clip(values, reach.low, reach.high)
        self._streams[stream.name] = possible.astype(container(stream.datatype))

    def _adopt(self, name: str, ours: Array, ties: Array) -> None:
        """Gives the model the design's values at these `ties`, for later nodes to read."""
        if ties.any():
            theirs = self._values[name]
            whole = ours if theirs.dtype.kind == "f" else np.rint(ours)
            self._values[name] = np.where(ties, whole, theirs).astype(theirs.dtype)

    def _require(
        self,
        right: Array,
        place: str,
        name: str,
        ours: Array,
        theirs: Array,
        what: str = "the value",
    ) -> None:
        if right.all():
            return
        fault = self._fault(right, place, ours, theirs, what)
        if name in self._suspicions:
            fault = f"{self._suspicions[name]}. That shows at {fault}"
        raise VerificationError(
            f"python: the design first differs from the model at {fault}, "
            "by more than rounding explains"
        )

    def _fault(
        self, right: Array, place: str, ours: Array, theirs: Array, what: str = "the value"
    ) -> str:
        where = np.unravel_index(np.argmin(right), right.shape)
        layers = ", ".join(layer.name for layer in self._just_run if layer.origin)
        return (
            f"{self._frames.placed(place)}{f', computed by {layers}' if layers else ''}. In "
            f"{self._frames.name(int(where[0]))}, element {list(map(int, where[1:]))} has {what} "
            f"{ours[where]:.9g} and should have {np.broadcast_to(theirs, right.shape)[where]:.9g}; "
            f"{(~right).sum():,} of {right.size:,} elements differ"
        )


def _equally_good(node: NodeProto, x: Array, window: Array, ours: Array, theirs: Array) -> Array:
    """Whether the index that the design ranks scores like the model's, within the `window`."""
    axis = axis_of(node, x)
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    valid = (ours >= 0) & (ours < x.shape[axis])
    indices = [each.astype(np.intp).reshape(shape) for each in (ours * valid, theirs)]
    scores, doubts = (
        [np.take_along_axis(each, index, axis).astype(np.float64) for index in indices]
        for each in (x, window)
    )
    with np.errstate(invalid="ignore"):  # Two infinite scores are no tie: the first one wins.
        tie: Array = np.abs(scores[0] - scores[1]) < doubts[0] + doubts[1]
    return np.asarray(tie.reshape(ours.shape) & valid)
