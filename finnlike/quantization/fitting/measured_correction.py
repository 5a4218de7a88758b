"""Bias correction from the errors that the quantized model really makes.

Layers are corrected in order, each behind the corrections before it. A layer keeps its shift only
if that stands out from the frames' scatter, and the model keeps them only if its outputs get better
on other frames.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.quantization.data import Tensors
from finnlike.quantization.measuring.calibration import Calibration
from finnlike.quantization.measuring.comparison import Comparison, Difference
from finnlike.quantization.measuring.distribution import Reals
from finnlike.quantization.measuring.effort import work_per_frame
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.layers import WeightedNode

# Limits on the frames that shifts are measured on, and on those that they are judged on.
_FEWEST_FRAMES, _MOST_FRAMES = 4, 128
# A tensor is held for all frames that are measured on, up to about this many elements.
_MOST_ELEMENTS = 1 << 24
# The work allowed for one pass over either kind of frames: a few seconds.
_WORK = 1e9


class MeasuredCorrection:
    def __init__(
        self,
        flow: Flow,
        layers: Sequence[WeightedNode],
        calibration: Calibration,
        comparison: Comparison,
    ) -> None:
        self._calibration, self._comparison = calibration, comparison
        largest = max(declared_type(flow.model, n).size for n in (*flow.inputs, *flow.producers))
        order = calibration.roles.fitted
        most = min(max(int(_WORK / work_per_frame(flow)), _FEWEST_FRAMES), _MOST_FRAMES)
        count = min(len(order) // 2, most, max(_MOST_ELEMENTS // largest, _FEWEST_FRAMES))
        self._fitted, self._judged = order[:count], order[count : count + most]
        biased = {layer.bias.result: layer for layer in layers if layer.bias}
        self._layers = biased if count >= _FEWEST_FRAMES else {}
        self._means: dict[str, list[Reals]] = {name: [] for name in self._layers}
        for piece in calibration.frames.pick(self._fitted) if self._layers else ():
            values = flow.executor.run(piece, keep_all=True)
            for name, layer in self._layers.items():
                self._means[name].append(_frame_means(values[name], layer.output_axis))

    def applied(self, quantized: ModelWrapper, layers: Sequence[WeightedNode]) -> ModelWrapper:
        """A copy with these layers' biases corrected, or the model itself if that is no better."""
        wanted = {name: layer for name, layer in self._layers.items() if layer in layers}
        if not (wanted and (biases := dict(self._biases(quantized, wanted)))):
            return quantized
        corrected = ModelWrapper(quantized.model, make_deepcopy=True)
        for name, values in biases.items():
            corrected.set_initializer(name, values)
        before, after = (
            self._comparison.differences(model, self._calibration.answered(self._judged)).values()
            for model in (quantized, corrected)
        )
        return corrected if _is_better(list(after), list(before)) else quantized

    def _biases(
        self, model: ModelWrapper, layers: dict[str, WeightedNode]
    ) -> Iterator[tuple[str, Array]]:
        """The corrected biases by name. All frames pass a node before any goes on to the next."""
        flow = Flow(model)
        last_reader = {name: node.name for node in flow.nodes for name in node.input}
        pieces: list[Tensors] = list(self._calibration.frames.pick(self._fitted))
        for node in flow.nodes:
            for piece in pieces:
                piece.update(flow.run(node, piece))
                for name in node.input:
                    if last_reader[name] == node.name:
                        piece.pop(name, None)
            name = node.output[0]
            if (layer := layers.get(name)) is None or layer.bias is None:
                continue
            means = [_frame_means(piece[name], layer.output_axis) for piece in pieces]
            shift = _clear_mean(np.concatenate(self._means[name]) - np.concatenate(means))
            if shift is not None:
                yield layer.bias.name, layer.shifted_bias(shift)
                for piece in pieces:
                    piece[name] = piece[name] + layer.along_output(shift).astype(np.float32)


def _frame_means(values: Array, axis: int) -> Reals:
    """The mean of each channel in each frame, as (frame, channel)."""
    others = tuple(other for other in range(1 - values.ndim, 0) if other != axis)
    return np.asarray(values.mean(axis=others, dtype=np.float64))


def _clear_mean(errors: Reals) -> Reals | None:
    """The mean over the frames, if taking it out can be expected to help on other frames too."""
    if not np.isfinite(errors).all():
        return None
    mean: Reals = errors.mean(axis=0)
    # The mean's own noise both feigns a gain, and is added to the error.
    noise = errors.var(axis=0, ddof=1).sum() / len(errors)
    return mean if np.square(mean).sum() > 2 * noise else None


def _is_better(after: Sequence[Difference], before: Sequence[Difference]) -> bool:
    """Whether no output is worse, and together they gain more than the frames' scatter explains."""
    pairs = list(zip(after, before, strict=True))
    if not all(np.inf > old.errors.sum() >= new.errors.sum() for new, old in pairs):
        return False
    gains = np.sum([(old.errors - new.errors) / (old.errors.sum() or 1) for new, old in pairs], 0)
    return bool(gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)))
