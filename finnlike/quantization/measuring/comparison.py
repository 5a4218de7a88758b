"""Holds a quantized model's outputs against the original's, on calibration frames."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from finnlike.core.execution.executor import Executor
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.quantization.data import Tensors
from finnlike.quantization.measuring.distribution import Reals
from finnlike.quantization.measuring.parts import Parts
from finnlike.quantization.measuring.roles import Frames
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.masks import Masks
from finnlike.quantization.structure.operators import RANKING, selects
from finnlike.transformation.weight_axes import WEIGHTED

# An output is useless beyond this relative error, with one frame in twenty left out as an outlier.
_USELESS, _ONE_OUTLIER_IN = 0.5, 20
# It is also useless beyond this error in its median frame, or this share of wrong classes.
_USELESS_IN_MOST = 0.75
# Fewer frames may give the same answer by chance.
_FEWEST_TO_VARY = 8
# Differences of float32's own making.
_NOISE = 1e-4
# An output is useless from this share of lost elements on, or of misplaced infinities.
_USELESS_PART = 1 / 8


@dataclass
class Difference:
    """How far one output is from the original's.

    For each frame, `errors` has the squared error and `sizes` the square of the original's values.
    """

    is_choice: bool  # An index or a truth value, which is right or wrong.
    hidden: Callable[[Array], Array]  # Where values are a mask's constant, or infinite.
    parts: Parts
    errors: Reals = field(default_factory=lambda: np.zeros(0))
    sizes: Reals = field(default_factory=lambda: np.zeros(0))
    # For each frame, whether the same score is highest. Empty unless the output is a row of them.
    agreements: Reals = field(default_factory=lambda: np.zeros(0))
    _answers: set[int] = field(default_factory=set)
    _expected: Counter[int] = field(default_factory=Counter)
    # Elements: in all, hidden in the original, and hidden on one side only.
    _elements: int = 0
    _hidden: int = 0
    _misplaced: int = 0
    _broken: int = 0  # Frames with NaN.
    _infinite: int = 0  # Frames with NaN or infinity.

    def add(self, got: Array, expected: Array) -> None:
        self._answers.update(hash(frame.tobytes()) for frame in got)
        self._expected.update(hash(frame.tobytes()) for frame in expected)
        ours, theirs = got.astype(np.float64), expected.astype(np.float64)
        within = tuple(range(1, ours.ndim))
        self._broken += int(np.isnan(ours).any(axis=within).sum())
        self._infinite += int((~np.isfinite(ours)).any(axis=within).sum())
        if not self.is_choice and sum(size > 1 for size in ours.shape[1:]) == 1:
            tops = [each.reshape(len(each), -1).argmax(axis=1) for each in (ours, theirs)]
            self.agreements = np.append(self.agreements, tops[0] == tops[1])
        if self.is_choice:
            ours, theirs = 1.0 * (ours == theirs), np.ones_like(theirs)
        else:
            ours, theirs = self._without_hidden(ours, theirs)
            self.parts.add(ours, theirs)
        errors = np.square(ours - theirs).sum(axis=within)
        self.errors = np.append(self.errors, np.where(np.isnan(errors), np.inf, errors))
        self.sizes = np.append(self.sizes, np.square(theirs).sum(axis=within))

    def _without_hidden(self, ours: Reals, theirs: Reals) -> tuple[Reals, Reals]:
        """Both sides with zero where either has a mask or an infinity. Those are only counted."""
        here, there = self.hidden(ours), self.hidden(theirs)
        self._elements += there.size
        self._hidden += int(there.sum())
        self._misplaced += int((here != there).sum())
        return np.where(here | there, 0, ours), np.where(here | there, 0, theirs)

    @property
    def error(self) -> float:
        """The RMS error relative to the output's own RMS, or the share of wrong choices."""
        return self._relative(self.errors.sum(), self.sizes.sum())

    def error_on(self, frames: Frames) -> float:
        return self._relative(self.errors[frames].sum(), self.sizes[frames].sum())

    def breakdown(self) -> str | None:
        """What is wrong with the output, if it has become NaN, infinite or constant."""
        frames = len(self.errors)
        # Where the original has infinities, as a Log of zero, rounding may well make a few more.
        if broken := self._broken if self._hidden else self._infinite:
            return f"is NaN or infinite in {broken} of the {frames} calibration frames"
        varied = frames >= _FEWEST_TO_VARY and max(self._expected.values()) < frames * 3 / 4
        if varied and len(self._answers) == 1 and self.error > _NOISE:
            return "is the same in all calibration frames, though the original's is not"
        return None

    def uselessness(self) -> str | None:
        if breakdown := self.breakdown():
            return breakdown
        usual = np.argsort(self.sizes)[: len(self.sizes) - len(self.sizes) // _ONE_OUTLIER_IN]
        error = self.error_on(usual)
        if error > (_USELESS_IN_MOST if self.is_choice else _USELESS):
            return f"is {error:.0%} off on the calibration frames"
        median = float(np.median(list(map(self._relative, self.errors, self.sizes))))
        if median > _USELESS_IN_MOST and not self.is_choice:
            return f"is {median:.0%} off or more in half of the calibration frames"
        if self._misplaced > _USELESS_PART * self._elements:
            share = self._misplaced / self._elements
            return f"differs from the original in whether {share:.0%} of its values are infinite"
        return self.loss(_USELESS_PART)

    def loss(self, least: float = 0.0) -> str | None:
        """Names the elements that are lost, if they are at least this share of the output."""
        lost = self.parts.lost() if len(self.errors) >= _FEWEST_TO_VARY else np.zeros(0)
        if not lost.any() or lost.mean() < least:
            return None
        return (
            f"no longer follows the original in {lost.sum()} of its {lost.size} elements, the "
            f"first at {np.argwhere(lost)[0].tolist()}; they may be too small for a range that "
            "they share with others"
        )

    def _relative(self, error: float, size: float) -> float:
        if np.isinf(error):
            return np.inf
        share = float(error / size) if size else 0.0
        return share if self.is_choice else share**0.5


class Comparison:
    def __init__(self, flow: Flow, masks: Masks) -> None:
        self._masks, probable = masks, _made_of_probabilities(flow)
        self._kinds = {
            name: (_is_choice(flow, name), name in probable)
            for name in flow.outputs
            if name in flow.producers
        }

    def differences(
        self, model: ModelWrapper, pieces: Iterable[tuple[Tensors, Tensors]]
    ) -> dict[str, Difference]:
        """How far each output is off, on pieces of inputs that come with the original's outputs."""
        found = {
            name: Difference(is_choice, partial(self._masks.hidden, name), Parts(probable))
            for name, (is_choice, probable) in self._kinds.items()
        }
        executor = Executor(model)
        for inputs, expected in pieces:
            results = executor.run(inputs)
            for name, difference in found.items():
                difference.add(results[name], expected[name])
        return found


def _made_of_probabilities(flow: Flow) -> set[str]:
    found: set[str] = set()
    for node in flow.nodes:
        follows = node.op_type not in WEIGHTED and not found.isdisjoint(node.input)
        if follows or node.op_type in ("HardSigmoid", "Sigmoid", "Softmax"):
            found.update(node.output)
    return found


def _is_choice(flow: Flow, name: str) -> bool:
    node = flow.producers.get(name)
    if node is None or flow.kind(name) in "fb":
        return flow.kind(name) == "b"
    if selects(node) or node.op_type == "Cast":
        return _is_choice(flow, node.input[0])
    return node.op_type in RANKING


def scores_behind(flow: Flow, name: str) -> str:
    """The tensor from which an output's classes are chosen, or else the output itself."""
    while _is_choice(flow, name) and name in flow.producers:
        name = flow.operands(flow.producers[name])[0]
    return name
