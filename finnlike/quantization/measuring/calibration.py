"""One pass over the calibration data, which gathers all that quantization needs of it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from finnlike.core.graph.nodes import describe
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.tensor_types import declared_type
from finnlike.errors import InputError
from finnlike.quantization.data import Progress, Tensors
from finnlike.quantization.measuring.correlations import Correlations, has_correlations
from finnlike.quantization.measuring.distribution import Distribution, Reals
from finnlike.quantization.measuring.levels import Levels
from finnlike.quantization.measuring.roles import Frames, Roles
from finnlike.quantization.spool import Spool, frames_in
from finnlike.quantization.structure.channels import Channels, Numbers
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.layers import WeightedNode
from finnlike.quantization.structure.masks import Masks
from finnlike.quantization.structure.operators import DECIDING
from finnlike.quantization.structure.placement import Group

ChannelAxis = tuple[str, int]
"""A tensor, and one of its axes counted from the end."""

_FRAMES_AT_ONCE = 128


class Calibration:
    """What the float model computes on the calibration frames.

    It holds each group's distribution, the correlations of the `correlated` layers' inputs, the
    means of the `averaged` channels over the first frames, and the outputs.

    Held-out frames count only for the outputs, and for whether data has levels of its own.
    """

    def __init__(
        self,
        flow: Flow,
        masks: Masks,
        frames: Spool,
        roles: Roles,
        channels: Mapping[Group, Channels | None],
        progress: Progress,
        *,
        histograms: bool,
        correlated: Sequence[WeightedNode],
        averaged: Sequence[ChannelAxis],
        averaged_frames: int,
    ) -> None:
        self._flow, self._masks, self._channels = flow, masks, channels
        self.frames, self.roles, self._outputs = frames, roles, Spool()
        counts = {group: each.count if each else 1 for group, each in channels.items()}
        self.distributions = {g: Distribution(n, histogram=histograms) for g, n in counts.items()}
        self.levels = {group: Levels(n) for group, n in counts.items() if group.may_be_on_grid}
        self.correlations = {
            layer: Correlations(layer, len(roles.rounding))
            for layer in filter(has_correlations, correlated)
        }
        observed = [name for group in channels for name in group.observed]
        outputs = [name for name in flow.outputs if name in flow.producers]
        sums: dict[ChannelAxis, Reals] = {key: np.zeros(()) for key in averaged}
        done = 0
        for piece in frames:
            progress("Calibrating", done, len(frames))
            values = flow.executor.run(piece, keep_all=True)
            _require_numbers(flow, masks, values, [*observed, *outputs])
            self._outputs.add({name: values[name] for name in outputs})
            self._observe(values, np.arange(done, done + frames_in(piece)))
            if done < averaged_frames:
                for name, axis in sums:
                    first = values[name][: averaged_frames - done]
                    sums[name, axis] = sums[name, axis] + len(first) * channel_means(first, axis)
            done += frames_in(piece)
        self._cover_tables()
        progress("Calibrating", done, len(frames))
        self.means = {key: total / min(done, averaged_frames) for key, total in sums.items()}

    def numbers(self, group: Group, name: str) -> Numbers:
        """The channels of one of the group's tensors: all 0, if the group has one range."""
        if channels := self._channels[group]:
            return channels.numbers[name]
        return np.zeros([1] * len(declared_type(self._flow.model, name).shape), np.intp)

    def answered(self, numbers: Frames) -> Iterator[tuple[Tensors, Tensors]]:
        """Pieces of these frames, each with the original's outputs."""
        return zip(self.frames.pick(numbers), self._outputs.pick(numbers), strict=True)

    def _observe(self, values: Tensors, frames: Frames) -> None:
        fitted, rounding = (np.isin(frames, x) for x in (self.roles.fitted, self.roles.rounding))

        def seen(name: str, wanted: Array | None = None) -> Array:
            x = values[name] if wanted is None or len(frames) == 1 else values[name][wanted]
            return self._masks.ordinary(name, x)

        for group, levels in self.levels.items():
            for name in group.observed:
                levels.add(seen(name), self.numbers(group, name))
        # A few frames at a time, since their peaks may take as much room as they do.
        for start in range(0, fitted.sum(), _FRAMES_AT_ONCE):
            some = np.flatnonzero(fitted)[start : start + _FRAMES_AT_ONCE]
            for group, distribution in self.distributions.items():
                distribution.add([(seen(x, some), self.numbers(group, x)) for x in group.observed])
        if rounding.any():
            for layer, correlations in self.correlations.items():
                correlations.add(seen(layer.input, rounding))

    def _cover_tables(self) -> None:
        """Widens each embedding's range to its whole table, of which the frames show few rows."""
        for group, distribution in self.distributions.items():
            for name in group.sources:
                if (table := self._flow.table_of(name)) is not None:
                    rows = self._masks.ordinary(name, table)
                    numbers = self.numbers(group, name)
                    numbers = numbers.reshape(numbers.shape[numbers.ndim - rows.ndim + 1 :])
                    distribution.cover(rows, numbers)
                    if levels := self.levels.get(group):
                        levels.add(rows, numbers)


def channel_means(values: Array, axis: int) -> Reals:
    others = tuple(other for other in range(-values.ndim, 0) if other != axis)
    return np.asarray(values.mean(axis=others, dtype=np.float64))


def _require_numbers(flow: Flow, masks: Masks, values: Tensors, names: Sequence[str]) -> None:
    """Refuses NaN in these tensors, since it has no level, and names the node where it begins."""

    def has_nan(name: str) -> bool:
        return bool(np.isnan(values[name]).any())

    if not any(map(has_nan, names)):
        return
    node = next(node for name, node in flow.producers.items() if has_nan(name))
    masked = node.op_type in DECIDING and masks.may_be_in(node.input[0])
    raise InputError(
        f"{describe(node)} gives NaN on the calibration data; "
        + (
            "check that its mask leaves an element in every row"
            if masked
            else "check its parameters, and that the data is scaled as in training"
        )
    )
