"""How far values will reach on frames to come, judging by the highest peaks of those seen.

One more frame tops all of n others with a chance of one in n. A range that leaves room for that
rounds more coarsely, and the room is chosen to make the two errors together least.
"""

import numpy as np

from finnlike.quantization.measuring.distribution import Distribution, Reals

# Fewer frames say nothing about a tail.
_FEWEST_FRAMES = 8
# The multiples of an exponential tail's decay that are tried as room.
_ROOMS = np.linspace(0, 12, 49)[:, None, None]
# The error of clipping a tail is infinite from an index of 1/2 on.
_HEAVIEST = 0.35
# Bits beyond these go to finer steps alone, since they are given for that.
_MOST_BITS = 8
# A channel is fickle if the least of its highest peaks is below this share of the first.
_FICKLE = 1 / 4
# From this index of a tensor's tails on, no channel gets less than the typical range.
_WHOLLY_DOUBTED = 0.55


def whole_reach(values: Distribution, bits: int) -> Reals:
    """How far a range for the whole tensor should reach from zero, as (side, 1).

    Its peaks are taken to thin out exponentially.
    """
    peaks, top = values.whole, 2 ** min(bits, _MOST_BITS) - 1
    if values.frames < _FEWEST_FRAMES:
        return np.asarray(peaks[0])
    decay = (peaks[:-1] - peaks[-1]).mean(axis=0)
    # Neighbours move together, so a frame counts for fewer values than it has elements.
    clipping = 2 * decay**2 * np.exp(-_ROOMS) / (values.frames * values.elements**0.75)
    rounding = np.square((peaks[0].sum() + _ROOMS * decay) / top) / 12
    return np.asarray(peaks[0] + decay * _ROOMS.ravel()[np.argmin(clipping + rounding, axis=0)])


def channel_reach(values: Distribution, bits: int, *, raw: bool) -> Reals:
    """How far each channel's range should reach from zero, as (side, channel).

    A channel's peaks are taken to thin out only as a power: it answers to one feature, and other
    frames may show far more of that than any of these. The channels of a `raw` tensor may differ in
    unit, so a steady one is judged on its own.
    """
    peaks, top = values.peaks, 2 ** min(bits, _MOST_BITS) - 1
    own, usual = _indices(peaks)
    index = np.minimum((own + usual) / 2, _HEAVIEST)
    odds = _chance(values) * 12 * top**2 * index / (1 - index)
    reach: Reals = peaks[0] * np.maximum(odds, 1) ** index
    spans = peaks.sum(axis=1)
    if not spans.any():
        return reach
    # The more a tensor's peaks differ between frames, the less a low one says about its channel.
    typical = np.median(reach[:, spans[0] > 0], axis=1, keepdims=True)
    of_steady = 0 if raw else min(usual.max() / _WHOLLY_DOUBTED, 1)
    doubt = np.where(spans[-1] <= _FICKLE * spans[0], 1, of_steady)
    # A side that has never left zero has no reach of its own to go by.
    least = np.maximum(reach ** (1 - doubt) * typical**doubt, typical * doubt**3)
    return np.asarray(np.maximum(reach, least))


def risk(values: Distribution) -> float:
    """A measure of how much ranges for single channels would clip, by which to rank tensors."""
    return float(_indices(values.peaks)[1].max() ** 4 * _chance(values))


def _chance(values: Distribution) -> float:
    """The chance that an element of a new frame tops all that its channel has shown."""
    return min(values.peaks.shape[-1] / values.elements, 1) / values.frames


def _indices(peaks: Reals) -> tuple[Reals, Reals]:
    """Hill's estimate of how heavy each tail is, and each side's mean over the live channels."""
    live = peaks[0] > 0
    ratios = np.maximum(peaks / np.where(live, peaks[0], 1), _FICKLE**2)
    own = np.log(ratios[:-1] / ratios[-1]).mean(axis=0)
    return own, own.sum(axis=1, keepdims=True) / np.maximum(live.sum(axis=1, keepdims=True), 1)
