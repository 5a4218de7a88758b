"""What verification needs of a recurrent node: its steps, and how far errors in them can carry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from finnlike.core.integers import IntArray
from finnlike.core.recurrent.layer import (
    Direction,
    directions_of,
    outputs_of,
    state_positions,
)
from finnlike.dataflow.composite import Composite
from finnlike.runtime.frames import Array, Tensors
from finnlike.transformation.allowances import OF_SIZE
from finnlike.transformation.streamline.source import CellPoints
from finnlike.verify._exactness import is_short
from finnlike.verify._source_run import SourceRun

# The float noise in the input of a cell's quantizer, as a share of its largest value.
_NOISE_AT_QUANTIZERS = 2.0**-20
_TRIALS = 3


@dataclass(frozen=True, eq=False)
class Steps:
    """All steps of one direction in all frames, each as a frame of the cell and of the body.

    The cell has the model's input and initial states, and after them the design's states.
    """

    feed: Tensors
    streams: dict[str, IntArray]
    runs: list[Array]  # the design's states after each step, as the node's outputs have them


class RecurrentRun:
    """A recurrent node on the frames of a run."""

    def __init__(self, run: SourceRun, node: NodeProto) -> None:
        def given(position: int) -> Array | None:
            name = node.input[position] if position < len(node.input) else ""
            return run.values[name] if name else None

        self._x, self._initial = run.values[node.input[0]], [*map(given, state_positions(node))]
        self.directions = directions_of(node, self._x.shape[1:], given)

    def _starts(self, direction: Direction) -> list[Array]:
        shape = (len(self._x), *(direction.cell.get_tensor_shape("h") or ()))
        each = (np.float32(0) if x is None else direction.start(x) for x in self._initial)
        return [np.broadcast_to(start, shape) for start in each]

    def steps(
        self, direction: Direction, op: Composite, inputs: Sequence[IntArray], points: CellPoints
    ) -> Steps:
        body = op.body
        seen = op.trace(*inputs, wanted=(*body.inputs, *body.outputs[1:]))
        runs = [
            state.scale * seen[name][..., state.view.index] + state.bias
            for name, state in zip(body.outputs[1:], points.next_states, strict=True)
        ]
        before = (
            np.concatenate([start[:, None], run[:, :-1]], axis=1)
            for start, run in zip(self._starts(direction), runs, strict=True)
        )
        tensors = zip(direction.cell.graph.input, (direction.run_of(self._x), *before), strict=True)
        feed = {port.name: x.reshape(-1, *x.shape[2:]).astype(np.float32) for port, x in tensors}
        streams = {name: seen[name].reshape(-1, seen[name].shape[-1]) for name in body.inputs}
        return Steps(feed, streams, runs)

    def outputs(self, nudge: Callable[[str, Array], Array] | None = None) -> list[Array]:
        """The node's outputs, computed step by step. `nudge` may change any tensor of a cell."""
        runs = [
            each.states(each.run_of(self._x), self._starts(each), nudge) for each in self.directions
        ]
        return outputs_of(self.directions, runs)

    def drifts(self) -> list[Array]:
        """For each output and frame, how far it moves if every step errs as much as it may."""
        rng, plain = np.random.default_rng(0), self.outputs()
        names = (port.name for port in self.directions[0].cell.graph.output)
        sizes = (np.abs(y).max() for y in (plain[0], *plain[2:]))
        errors = {name: OF_SIZE * size for name, size in zip(names, sizes, strict=True)}
        drifts = [np.zeros(())] * len(plain)
        for trial in range(_TRIALS):

            def nudge(name: str, x: Array, alike: bool = trial == 0) -> Array:
                if name not in errors:
                    return x
                return np.float32(errors[name] * (1 if alike else rng.choice([-1, 1], x.shape))) + x

            for number, (y, moved) in enumerate(zip(plain, self.outputs(nudge), strict=True)):
                furthest = np.abs(moved - y).max(axis=tuple(range(1, y.ndim)), keepdims=True)
                drifts[number] = np.maximum(drifts[number], furthest)
        return drifts

    def with_other_ties(self, sides: Callable[[tuple[int, ...]], Array | int]) -> list[Array]:
        """The outputs, if values within float noise of a cell's quantizer go to these sides."""
        nodes = self.directions[0].cell.graph.node
        rounded = {node.input[0] for node in nodes if node.op_type == "Quant"}

        def nudge(name: str, x: Array) -> Array:
            if name not in rounded or is_short(x):
                return x
            noise = _NOISE_AT_QUANTIZERS * np.abs(x).max(axis=(1, 2), keepdims=True)
            return np.asarray(x + sides(x.shape) * noise, np.float32)

        return self.outputs(nudge)
