"""Holds a design's outputs against those that the user expects, as from another executor.

Such an executor has ties of its own. How far they can move a frame's outputs is measured on the
source model, by running that frame again with its ties decided otherwise.
"""

import numpy as np

from finnlike.core.execution.executor import Executor
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import VerificationError
from finnlike.runtime.frames import Array, Tensors
from finnlike.verify._allowed import Allowances
from finnlike.verify._float_noise import FloatNoise, rounding
from finnlike.verify._other_executors import OtherTies, optimised_outputs
from finnlike.verify._source_run import SourceRun, distance, within
from finnlike.verify._trend import Trend

# An output may be off by so many allowances, since the design and the other executor both err.
_ALLOWANCES = 4
# Runs of a frame that is off: at least, and before it is found wrong.
_FEWEST_RUNS, _MOST_RUNS = 8, 64
# How much further than in any of those runs another executor's ties may take it.
_MARGIN = 2
# A frame that may be off by more than this share of an output's size proves nothing.
_BLURRED = 0.25


class _Output:
    """One output as the design, the user and the model have it, with a row for each frame."""

    def __init__(self, ours: Array, expected: Array, model: Array, noise: Array, size: float):
        self.ours, self.expected, self.model, self.noise = (
            np.broadcast_to(each, ours.shape).reshape(len(ours), -1).astype(np.float64)
            for each in (ours, expected, model, noise)
        )
        self.size = size
        self.matches = within(self.ours, self.expected, self.noise).all(axis=1)
        # How far the expected values are from the model's, and how far ties have moved the model's.
        self.off = self.lengths(self.expected, self.model, slice(None))
        self.reach = np.zeros(self.off.shape)

    def lengths(self, a: Array, b: Array, frames: Array | slice) -> Array:
        """For each frame, the largest and the Euclidean distance of `a` from `b`, less noise."""
        gaps = np.maximum(distance(a.reshape(b.shape), b) - self.noise[frames], 0)
        return np.stack([gaps.max(axis=1), np.linalg.norm(gaps, axis=1)], axis=1)

    @property
    def explained(self) -> Array:
        """Which frames match, or are off by no more than ties could move them."""
        by_ties = (self.off <= _MARGIN * self.reach) & np.isfinite(self.off)
        return np.asarray(self.matches | by_ties.all(axis=1))

    @property
    def blurred(self) -> Array:
        """Which frames differ, and may differ by so much that they prove nothing."""
        off = self.lengths(self.expected, self.model, slice(None))
        leeway = np.maximum(_MARGIN * self.reach, off)[:, 0]
        return np.asarray(~self.matches & (leeway > _BLURRED * self.size))


class ExpectedOutputs:
    """Compares the design's outputs with the expected ones, some frames at a time.

    If the source is `streamlined` already, it has no ties to measure.
    """

    def __init__(self, source: ModelWrapper, expected: Tensors, *, streamlined: bool) -> None:
        self._source, self._executor = source, Executor(source)
        self._expected, self._streamlined = expected, streamlined
        self._trends = {name: Trend(name) for name in expected}
        self._compared = self._equal = 0

    def compare(self, feed: Tensors, ours: Tensors, first: int) -> None:
        run = SourceRun(self._executor, list(self._source.graph.node), feed)
        noise = FloatNoise(run)
        for node in run.walk():
            if not self._streamlined:
                noise.follow(node)
        allowances, outputs = Allowances(run, {}), {}
        for name, got in ours.items():
            expected, model = self._expected[name][first : first + len(got)], run.values[name]
            allowed = 2 * noise.bounds.get(name, 0) + rounding(expected) / 4
            allowed = allowed + _ALLOWANCES * allowances.of_size(name)
            allowed = allowed * (got.dtype.kind == "f")
            outputs[name] = _Output(got, expected, model, allowed, allowances.size(name))
        if not self._streamlined and _unexplained(outputs).size:
            self._try_onnxruntime(feed, outputs)
            self._measure_ties(run, noise, outputs)
        if (wrong := _unexplained(outputs)).size:
            frame = wrong[0]
            name, y = next((name, y) for name, y in outputs.items() if not y.explained[frame])
            raise VerificationError(self._fault(name, y, frame, first))
        for name, y in outputs.items():
            by_ties = np.asarray(~y.matches & y.off.any(axis=1))
            self._trends[name].add(y.ours, y.expected, by_ties, y.size)
        self._compared += int((~np.any([y.blurred for y in outputs.values()], axis=0)).sum())
        self._equal += int(np.all([y.matches for y in outputs.values()], axis=0).sum())

    def outcome(self) -> dict[str, int]:
        for trend in self._trends.values():
            trend.require_none()
        if not self._compared:
            raise VerificationError(
                "python: no frame could be compared with the expected outputs. Ties or "
                "onnxruntime's optimisations move each so far that it proves nothing; give other "
                "frames, or the outputs of a run without optimisations"
            )
        return {"expected_compared": self._compared, "expected_equal": self._equal}

    def _try_onnxruntime(self, feed: Tensors, outputs: dict[str, _Output]) -> None:
        """Measures frames from onnxruntime's optimised outputs, where those are the closer."""
        frames = _unexplained(outputs)
        results = optimised_outputs(self._source, {name: x[frames] for name, x in feed.items()})
        if results is None:
            return
        for name, y in outputs.items():
            off = y.lengths(results[name], y.expected[frames], frames)
            y.off[frames] = np.where(off[:, 1:] < y.off[frames, 1:], off, y.off[frames])

    def _measure_ties(self, run: SourceRun, noise: FloatNoise, outputs: dict[str, _Output]) -> None:
        """Finds how far other ties move each unexplained frame, by running it again.

        It stops at the first frame that stays unexplained after all its runs.
        """
        frames, ties = _unexplained(outputs), OtherTies(run, noise)
        if not (frames.size and ties.possible):
            return

        def measure(frames: Array, trial: int) -> None:
            tensors = ties.tensors(frames, trial)
            for name, y in outputs.items():
                if not run.is_constant(name):
                    moved = y.lengths(tensors[name], y.model[frames], frames)
                    y.reach[frames] = np.maximum(y.reach[frames], moved)

        for trial in range(_FEWEST_RUNS):
            measure(frames, trial)
        for frame in _unexplained(outputs):
            for trial in range(_FEWEST_RUNS, _MOST_RUNS):
                measure(np.array([frame]), trial)
                if frame not in _unexplained(outputs):
                    break
            else:
                return

    def _fault(self, name: str, y: _Output, frame: int, first: int) -> str:
        element = np.argmax(distance(y.ours[frame], y.expected[frame]) - y.noise[frame])
        ties = f"The model's own ties move this frame by {y.reach[frame, 0]:.3g} at most"
        if self._streamlined:
            ties = "To allow for ties, build from the model itself, not from a streamlined graph"
        elif not y.reach[frame].any():
            ties = "No tie moves this frame"
        return (
            f"python: the output {name!r} is not the expected one. In frame {first + frame}, "
            f"element {element} is {y.ours[frame, element]:.7g} and was expected to be "
            f"{y.expected[frame, element]:.7g}. {ties}. The expected outputs must be the quantized "
            "model's, not the float one's, for the same frames"
        )


def _unexplained(outputs: dict[str, _Output]) -> Array:
    return np.flatnonzero(~np.all([y.explained for y in outputs.values()], axis=0))
