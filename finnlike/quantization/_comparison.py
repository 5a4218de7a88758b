"""Holds a quantized model's outputs against the original's, on calibration frames."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from finnlike.core._allowances import LEAST_MASK
from finnlike.core._executor import Executor
from finnlike.core._numpy_kernels import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.quantization._data import Tensors
from finnlike.quantization._distribution import Reals
from finnlike.quantization._flow import Flow
from finnlike.quantization._masks import Masks
from finnlike.quantization._operators import RANKING, selects

# An output is useless beyond this relative error, with one frame in twenty left out as an outlier,
_USELESS, _ONE_OUTLIER_IN = 0.5, 20
# or beyond this error in its median frame. Classes are, beyond this share of wrong ones.
_USELESS_IN_MOST = 0.75
# Fewer frames may give the same answer by chance.
_FEWEST_TO_VARY = 8
# Differences of float32's own making.
_NOISE = 1e-4


@dataclass
class Difference:
    """Of one output. For each frame, the squared error and the square of the original's values."""

    is_choice: bool  # An index or a truth value, which is right or wrong.
    is_masked: bool
    errors: Reals = field(default_factory=lambda: np.zeros(0))
    sizes: Reals = field(default_factory=lambda: np.zeros(0))
    _answers: set[int] = field(default_factory=set)
    _expected: Counter[int] = field(default_factory=Counter)

    def add(self, got: Array, expected: Array) -> None:
        self._answers.update(hash(frame.tobytes()) for frame in got)
        self._expected.update(hash(frame.tobytes()) for frame in expected)
        ours, theirs = (x.reshape(len(x), -1).astype(np.float64) for x in (got, expected))
        if self.is_choice:
            ours, theirs = 1.0 * (ours == theirs), np.ones_like(theirs)
        elif self.is_masked:
            hidden = (np.abs(ours) >= LEAST_MASK) & (np.abs(theirs) >= LEAST_MASK)
            ours, theirs = np.where(hidden, 0, ours), np.where(hidden, 0, theirs)
        with np.errstate(invalid="ignore"):
            errors = np.square(ours - theirs).sum(axis=1)
        self.errors = np.append(self.errors, np.where(np.isnan(errors), np.inf, errors))
        self.sizes = np.append(self.sizes, np.square(theirs).sum(axis=1))

    @property
    def error(self) -> float:
        """The RMS error relative to the output's own RMS, or the share of wrong choices."""
        return self._relative(self.errors.sum(), self.sizes.sum())

    def breakdown(self) -> str | None:
        """What is wrong with it, if more than accuracy is lost."""
        frames = len(self.errors)
        if broken := np.isinf(self.errors).sum():
            return f"is NaN or infinite in {broken} of the {frames} calibration frames"
        varied = frames >= _FEWEST_TO_VARY and max(self._expected.values()) < frames * 3 / 4
        if varied and len(self._answers) == 1 and self.error > _NOISE:
            return "is the same in all calibration frames, though the original's is not"
        return None

    def uselessness(self) -> str | None:
        if breakdown := self.breakdown():
            return breakdown
        usual = np.argsort(self.sizes)[: len(self.sizes) - len(self.sizes) // _ONE_OUTLIER_IN]
        error = self._relative(self.errors[usual].sum(), self.sizes[usual].sum())
        if error > (_USELESS_IN_MOST if self.is_choice else _USELESS):
            return f"is {error:.0%} off on the calibration frames"
        median = float(np.median(list(map(self._relative, self.errors, self.sizes))))
        if median > _USELESS_IN_MOST and not self.is_choice:
            return f"is {median:.0%} off or more in half of the calibration frames"
        return None

    def _relative(self, error: float, size: float) -> float:
        if np.isinf(error):
            return np.inf
        share = float(error / size) if size else 0.0
        return share if self.is_choice else share**0.5


class Comparison:
    def __init__(self, flow: Flow, masks: Masks) -> None:
        self._kinds = {
            name: (_is_choice(flow, name), masks.may_be_in(name))
            for name in flow.outputs
            if name in flow.producers
        }

    def differences(
        self, model: ModelWrapper, pieces: Iterable[tuple[Tensors, Tensors]]
    ) -> dict[str, Difference]:
        """For pieces of inputs, each with the original's outputs."""
        found = {name: Difference(*kind) for name, kind in self._kinds.items()}
        executor = Executor(model)
        for inputs, expected in pieces:
            results = executor.run(inputs)
            for name, difference in found.items():
                difference.add(results[name], expected[name])
        return found


def _is_choice(flow: Flow, name: str) -> bool:
    node = flow.producers.get(name)
    if node is None or flow.kind(name) in "fb":
        return flow.kind(name) == "b"
    if selects(node) or node.op_type == "Cast":
        return _is_choice(flow, node.input[0])
    return node.op_type in RANKING
