"""The size that values usually have, as opposed to the proven range that they cannot leave.

It is measured on made-up codes of the nearest quantizers, which depend on the model alone.
"""

from collections.abc import Mapping

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, container
from finnlike.custom_ops.matrix.reduce import Reduce
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.transformation.allowances import LEAST_MASK, OF_SIZE, largest_ordinary
from finnlike.transformation.streamline.drafting._samples import (
    repeated,
    sample_length,
    sampled_positions,
    sampled_reference,
)
from finnlike.transformation.streamline.drafting.draft import Draft, Rounding
from finnlike.transformation.streamline.values.expression import (
    Expression,
    Reals,
    as_ramp,
    evaluate,
)
from finnlike.transformation.streamline.values.forms import Affine, Stream, View
from finnlike.transformation.streamline.values.precision import NOISE

# The spread of the codes in faint, usual and strong frames, as a share of their range.
_SPREADS = np.array([2.0**-8, 2.0**-4, 2.0**-2])
_FRAMES = 2  # in each group
# Values this many times the middling one, as of 1 / (x + 1e-9), say nothing about the others.
_OUTLYING = 2.0**12
# A type with more codes is usually chosen for headroom, and says little about the data.
_MOST_CODES = 1 << 12
# Codes wider than this are sums that a quantizer lets through, and seldom near their range.
_WIDEST_QUANTIZER = 16


class Probes:
    """Runs the draft on made-up frames, to measure the usual size of a value."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._zeros: dict[str, float] = {}
        self._values: dict[str, IntArray] = {}

    def start_at(self, quantized: Affine, zero_point: float) -> None:
        """Has probes make up this quantizer's codes, and not compute them."""
        stream = quantized.view.stream
        if stream.datatype.bitwidth() <= _WIDEST_QUANTIZER:
            zeros = (zero_point - quantized.bias) / np.where(quantized.scale, quantized.scale, 1)
            self._zeros[stream.name] = float(np.median(zeros))

    def size(self, view: View, function: Expression) -> float:
        """The largest value in usual frames, or less if fainter or stronger ones call for that."""
        self._draft.streams.setdefault(view.stream.name, view.stream)
        showing = self._draft.showing
        size = self._size(view, function, showing)
        # If nothing is left without the masks, they were data.
        return self._size(view, function, {}) if showing and not size else size

    def _size(self, view: View, function: Expression, showing: Mapping[str, IntArray]) -> float:
        groups = np.split(self._stream(view.stream.name, showing), len(_SPREADS))
        ramp, sizes = as_ramp(function), []
        index = sampled_positions(view, function)
        for frames, spread in zip(groups, _SPREADS, strict=True):
            x = [np.where(index < 0, view.pad, frame[index % len(frame)]) for frame in frames]
            # That a Relu happens to be off in every element says nothing about its size.
            size = _largest([evaluate(function, each) for each in x])
            size = size or (
                _largest([ramp.slope * each + ramp.offset for each in x]) if ramp else 0
            )
            # A faint input is coarse in itself, so it bears a larger share.
            sizes.append(size * max(_SPREADS[1] / spread, 1))
        # Values that cancel a bias are no more precise in the model than that bias is.
        bias = float(np.abs(ramp.offset).min()) if ramp and ramp.is_linear else 0.0
        return max(float(min(filter(None, sizes), default=0)), bias * NOISE / OF_SIZE)

    def _stream(self, wanted: str, showing: Mapping[str, IntArray]) -> IntArray:
        writers = {layer.outputs[0]: layer for layer in self._draft.layers}
        values = {name: x for name, x in self._values.items() if name not in showing}
        pending = [wanted]
        while wanted not in values:
            name = pending[-1]
            if name in self._zeros or name not in writers:
                values[name] = self._codes(self._draft.streams[name])
            elif missing := [each for each in writers[name].inputs if each not in values]:
                pending.append(missing[0])
                continue
            else:
                op, inputs = writers[name].op, [values[each] for each in writers[name].inputs]
                if isinstance(op, Lookup):  # A port of indices has more codes than there are rows.
                    inputs = [inputs[0].astype(np.int64) % op.table.shape[1]]
                y = sampled_reference(op, inputs)
                if rounding := self._draft.roundings.get(name):
                    x = repeated(values[rounding.input], y.shape[1])
                    y = _never_lost(y, rounding, x, op.outputs[0].datatype)
                if isinstance(op, Reduce) and op.function == "max" and not y.any():
                    # That zero wins everywhere, as in a minimum after a Relu, tells no size either.
                    y = np.full(y.shape, max(inputs[0].min(), op.outputs[0].datatype.min()))
                values[name] = y.astype(container(op.outputs[0].datatype))
            if name in showing:
                values[name] = _unmasked(values[name], showing[name])
            pending.pop()
        # The streams on the way may be large, and are seldom asked for again.
        self._values = {name: values[name] for name in self._zeros.keys() & values.keys() - showing}
        return values[wanted]

    def _codes(self, stream: Stream) -> IntArray:
        reach = stream.range.per(sample_length(stream.elements, stream.range.low.size))
        zero = np.clip(self._zeros.get(stream.name, 0.0), reach.low, reach.high)
        spreads = (
            np.minimum(reach.high - reach.low, _MOST_CODES) * _SPREADS.repeat(_FRAMES)[:, None]
        )
        # Each stream has a seed of its own, or the difference of two would be zero.
        rng = np.random.default_rng(list(stream.name.encode()))
        codes = zero + np.maximum(spreads, 1) * rng.standard_normal(spreads.shape, np.float32)
        whole: IntArray = np.clip(np.rint(codes), reach.low, reach.high).astype(np.int64)
        return whole.astype(container(stream.datatype))


def _unmasked(switch: IntArray, showing: IntArray) -> IntArray:
    """A mask's switch, changed to integers that hide least: a row of masks has no size."""
    others = np.resize(showing, switch.shape).astype(switch.dtype)
    return np.where(np.isin(switch, showing), switch, others)


def _never_lost(y: IntArray, rounding: Rounding, x: IntArray, datatype: DataType) -> IntArray:
    """The results, with one unit for each that was rounded to zero, and so is no true zero."""
    x = x.reshape(len(x), -1, rounding.channels)
    reals = evaluate(rounding.function, x).reshape(y.shape)
    if not reals.any() and (ramp := as_ramp(rounding.function)):
        # A Relu that is off in all frames has the size of its input.
        sizes = np.abs(ramp.slope * x + ramp.offset).reshape(y.shape)
        return sizes.clip(max=datatype.max()).astype(np.int64)
    return np.where(y == 0, np.sign(reals).clip(datatype.min(), datatype.max()).astype(np.int64), y)


def _largest(frames: list[Reals]) -> float:
    """The largest size in these frames, apart from masks, infinities and outliers."""
    sizes = np.abs(np.stack(frames))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    sizes = sizes[sizes < LEAST_MASK] if (sizes < LEAST_MASK).any() else sizes
    return largest_ordinary(sizes[sizes <= _OUTLYING * np.median(sizes)]) if sizes.size else 0.0
