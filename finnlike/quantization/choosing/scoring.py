"""Scores a model: by the user's function, or by its top-1 accuracy."""

import math
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from finnlike.core.execution.executor import Executor
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.errors import InputError
from finnlike.quantization.data import Data, Progress, Reader

Metric = Callable[[ModelWrapper], float]
Validation = Data | Metric

# This many validation frames always steer a search.
_FIRST_STEERING = 32
# The share of the later frames that is held out.
_HELD_SHARE = 1 / 3


class HeldOut(NamedTuple):
    """The accuracy of the float and of the quantized model, on frames that steered nothing."""

    frames: int
    baseline: float
    score: float


class Scorer:
    def __init__(
        self,
        model: ModelWrapper,
        validation: Validation,
        progress: Progress | None,
        added: Container[str],
    ) -> None:
        self._validation, self._progress = validation, progress
        if callable(validation):
            return
        self._reader = Reader(model, "validation", progress, added)
        self._reader.require_repeatable(validation)
        self._output, *others = outputs = [port.name for port in model.graph.output]
        self._classes = declared_type(model, self._output).size
        if others or self._classes < 2:
            raise InputError(
                f"top-1 accuracy needs one output with a score for each class, which {outputs} is "
                "not; give a function that scores a model instead"
            )

    def steering(self, model: ModelWrapper, stage: str) -> float:
        """The score that steers the search. Its progress is shown under the title `stage`."""
        if not callable(self._validation):
            return self._top_1(model, self._validation, stage, held=False)[1]
        if self._progress:
            self._progress(stage, 0, None)
        # A copy, since the function may edit it.
        score = float(self._validation(ModelWrapper(model.model, make_deepcopy=True)))
        if math.isnan(score):
            raise InputError(f"the validation function gave NaN ({stage}); it must be a number")
        return score

    def held_out(self, original: ModelWrapper, quantized: ModelWrapper) -> HeldOut | None:
        if callable(data := self._validation):
            return None
        frames, baseline = self._top_1(original, data, "Scoring the float model", held=True)
        _, score = self._top_1(quantized, data, "Scoring the result", held=True)
        return HeldOut(frames, baseline, score) if frames else None

    def _top_1(
        self, model: ModelWrapper, data: Data, stage: str, *, held: bool
    ) -> tuple[int, float]:
        """The number of frames and the accuracy on them: the `held` ones, or else the others."""
        executor, lots = Executor(model), np.random.default_rng(0)
        seen = frames = right = 0
        for piece in self._reader.pieces(data, stage):
            if piece.labels is None or not np.isin(piece.labels, range(self._classes)).all():
                raise InputError(
                    "the validation data must be batches of (inputs, labels), with one label "
                    f"from 0 to {self._classes - 1} for each frame"
                )
            is_late = np.arange(seen, seen + piece.frames) >= _FIRST_STEERING
            is_held = is_late & (lots.random(piece.frames) < _HELD_SHARE)
            seen += piece.frames
            if (wanted := is_held == held).any():
                scores = executor.run({name: x[wanted] for name, x in piece.inputs.items()})
                classes = scores[self._output].reshape(-1, self._classes).argmax(axis=1)
                right += int((classes == piece.labels[wanted]).sum())
                frames += len(classes)
        return frames, right / max(frames, 1)
