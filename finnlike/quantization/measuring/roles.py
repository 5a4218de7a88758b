"""Shares out the calibration frames, so that nothing is judged on the frames it was fitted to."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Frames = NDArray[np.intp]

_ONE_HELD_IN, _FEWEST_HELD, _MOST_HELD = 5, 2, 64
_ONE_PROBE_IN, _FEWEST_PROBES, _MOST_PROBES = 4, 2, 48


@dataclass(frozen=True, eq=False)
class Roles:
    """The numbers of the frames for each purpose, in a seeded order.

    Those `held_out` only measure the result. The `probes` are among the `fitted` frames, and
    measure what each quantizer costs; weights are rounded to suit the others, in `rounding`.
    """

    held_out: Frames
    fitted: Frames
    probes: Frames
    rounding: Frames

    @staticmethod
    def of(frames: int, *, most_probes: int, first_fitted: int = 0) -> "Roles":
        """Shares out this many frames. The first `first_fitted` are never held out."""
        order = np.random.default_rng(0).permutation(frames)
        held = order[order >= first_fitted][: min(frames // _ONE_HELD_IN, _MOST_HELD)]
        held = held if len(held) >= _FEWEST_HELD else held[:0]
        fitted = order[~np.isin(order, held)]
        if (spare := len(fitted) // _ONE_PROBE_IN) < _FEWEST_PROBES:
            return Roles(held, fitted, fitted[:most_probes], fitted)
        probes = min(spare, most_probes, _MOST_PROBES)
        return Roles(held, fitted, fitted[:probes], fitted[probes:])
