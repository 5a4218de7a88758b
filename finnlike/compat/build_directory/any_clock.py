"""Finds a clock that a design can be folded for.

FINN takes any clock, and leaves it to Vivado to say whether the design meets it.
"""

import math
import warnings
from collections.abc import Callable
from typing import TypeVar

from finnlike.clocking.period import ClockError
from finnlike.devices.target import DEFAULT_CLOCK_MHZ
from finnlike.errors import InputError

_T = TypeVar("_T")

_STEP = 0.85


def nearest_clock(fold: Callable[[float], _T], asked: float) -> _T:
    """Folds for the clock in MHz, or with a warning for the highest below it that will do."""
    mhz, cause, refusals = asked, "", list[InputError]()
    while True:
        try:
            result = fold(mhz)
            break
        except ClockError as error:
            mhz, cause = min(math.floor(error.mhz) or error.mhz, 0.999 * mhz), error.path
        except InputError as error:
            # A high clock rules out some foldings, and perhaps those that meet the rate.
            refusals.append(error)
            if mhz <= DEFAULT_CLOCK_MHZ:
                raise refusals[0] from None
            mhz, cause = max(math.floor(_STEP * mhz), DEFAULT_CLOCK_MHZ), "the rate"
    if cause:
        warnings.warn(
            f"the design may miss {asked:g} MHz: because of {cause}, it is pipelined for "
            f"{mhz:.0f} MHz. If Vivado agrees, lengthen the clock period",
            stacklevel=2,
        )
    return result
