"""The size that values usually have, as opposed to the proven range that they cannot leave.

It is measured on made-up codes of the nearest quantizers, which depend on the model alone.
"""

import numpy as np

from finnlike.core._allowances import LEAST_MASK, OF_SIZE
from finnlike.core._integers import IntArray, container
from finnlike.transformation.streamline._expression import Expression, Reals, as_ramp, evaluate
from finnlike.transformation.streamline._fabric import Fabric
from finnlike.transformation.streamline._precision import NOISE
from finnlike.transformation.streamline._values import Affine, Stream, View

# The spread of the codes in each frame, as a share of their range: from faint to strong.
_SPREADS = 2.0 ** np.array([-6, -5, -4, -4, -3, -2, 0])
# A type with more codes is usually chosen for headroom, and says little about the data.
_MOST_CODES = 1 << 12
# Codes wider than this are sums that a quantizer lets through, and seldom near their range.
_WIDEST_QUANTIZER = 16


class Probes:
    def __init__(self, fabric: Fabric) -> None:
        self._fabric = fabric
        self._zeros: dict[str, float] = {}
        self._values: dict[str, IntArray] = {}

    def start_at(self, quantized: Affine) -> None:
        stream = quantized.view.stream
        if stream.datatype.bitwidth() <= _WIDEST_QUANTIZER:
            zeros = -quantized.bias / np.where(quantized.scale == 0, 1, quantized.scale)
            self._zeros[stream.name] = float(np.median(zeros))

    def size(self, view: View, function: Expression) -> float:
        """The largest value of a middling frame. Masks and infinities do not count."""
        self._fabric.streams.setdefault(view.stream.name, view.stream)
        frames = self._stream(view.stream.name)
        integers = (np.where(view.index < 0, view.pad, frame[view.index]) for frame in frames)
        ramp, sizes = as_ramp(function), []
        for x in integers:
            y = evaluate(function, x)
            # That a Relu happens to be off in every element says nothing about its size.
            sizes.append(_largest(y) or (_largest(ramp.slope * x + ramp.offset) if ramp else 0.0))
        found = sorted(filter(None, sizes))
        # Values that cancel a bias are no more precise in the model than that bias is.
        bias = float(np.abs(ramp.offset).min()) if ramp and ramp.is_linear else 0.0
        return max(found[(len(found) - 1) // 2] if found else 0.0, bias * NOISE / OF_SIZE)

    def _stream(self, wanted: str) -> IntArray:
        writers = {layer.outputs[0]: layer for layer in self._fabric.layers}
        values, pending = self._values, [wanted]
        while wanted not in values:
            name = pending[-1]
            if name in self._zeros or name not in writers:
                values[name] = self._codes(self._fabric.streams[name])
            elif missing := [each for each in writers[name].inputs if each not in values]:
                pending.append(missing[0])
                continue
            else:
                op = writers[name].op
                (y,) = op.reference(*(values[each] for each in writers[name].inputs))
                values[name] = y.astype(container(op.outputs[0].datatype))
            pending.pop()
        # The streams on the way may be large, and are seldom asked for again.
        self._values = {name: values[name] for name in values if name in self._zeros}
        return values[wanted]

    def _codes(self, stream: Stream) -> IntArray:
        reach = stream.range.per(stream.elements)
        zero = np.clip(self._zeros.get(stream.name, 0.0), reach.low, reach.high)
        spreads = np.minimum(reach.high - reach.low, _MOST_CODES) * _SPREADS[:, None]
        # Each stream has a seed of its own, or the difference of two would be zero.
        rng = np.random.default_rng(list(stream.name.encode()))
        codes = zero + np.maximum(spreads, 1) * rng.standard_normal(spreads.shape, np.float32)
        whole: IntArray = np.clip(np.rint(codes), reach.low, reach.high).astype(np.int64)
        return whole.astype(container(stream.datatype))


def _largest(values: Reals) -> float:
    sizes = np.abs(values[np.isfinite(values)])
    ordinary = sizes[sizes < LEAST_MASK]
    return float((ordinary if ordinary.any() else sizes).max(initial=0))
