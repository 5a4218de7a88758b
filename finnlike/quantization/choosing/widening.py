"""Gives more bits to the few tensors that cause most of the error, where that is cheap."""

from typing import NamedTuple

from finnlike.quantization.choosing.prices import Prices
from finnlike.quantization.quantizer import CalibratedModel
from finnlike.quantization.structure.placement import Group
from finnlike.quantization.widths import Part, Widths


class _Allowance(NamedTuple):
    """What widening may spend while the outputs' error is above `error`."""

    error: float
    growth: float  # The share by which all steps together may grow the hardware.
    parts: float  # The share of all parts that may be wider.
    least_gain: float  # The share of the squared error that a step has to remove.


_NOTICEABLE = 0.03
# A model of few layers has no cheap step. While its error is noticeable, one may exceed the growth
# if it costs at most this much for each share of the squared error that it removes.
_BARGAIN = 0.4
_ALLOWANCES = (
    _Allowance(0.15, growth=1.0, parts=1.0, least_gain=0.005),
    _Allowance(_NOTICEABLE, growth=0.15, parts=0.25, least_gain=0.03),
    _Allowance(0.01, growth=0.04, parts=0.1, least_gain=0.08),
)
_STEP = 2
_WIDEST = 16
# The limit for what goes into a multiplier, or comes out of a curve.
_WIDEST_FACTOR = 12
# The compiler's tables hold twice as many.
_MOST_THRESHOLDS = 1 << 21


def widened(quantizer: CalibratedModel, start: Widths) -> Widths:
    """The widths after each step that is worth its price, the best bargain first.

    Widths that the user has stated stay.
    """
    open_parts = [part for part in start.parts if part in start.unstated]
    prices, forecast = Prices(quantizer.flow, quantizer.group_of, start), quantizer.forecast
    widths, spent = start, 0.0
    wider: set[Part] = set()
    while open_parts:
        squares = {part: forecast.error(part, widths) ** 2 for part in widths.parts}
        # What stated widths lose is no reason to spend more on the others.
        error, total = sum(squares[part] for part in open_parts) ** 0.5, sum(squares.values())
        if (allowed := next((each for each in _ALLOWANCES if error > each.error), None)) is None:
            break
        most, offers = allowed.parts * len(squares), []
        for part in open_parts:
            if len(wider | {part}) > max(most, 1):
                continue
            for after in _steps(part, widths):
                gain = squares[part] - forecast.error(part, after) ** 2
                price = prices.of(part, widths, after)
                is_bargain = error > _NOTICEABLE and price < _BARGAIN * gain / total
                if gain > allowed.least_gain * total and (
                    is_bargain or spent + price < allowed.growth
                ):
                    # Few parts may be wider, so a new one also pays for its place among them.
                    place = 0 if part in wider else allowed.growth / most
                    offers.append(((price + place) / gain, price, part, after))
        if not offers:
            break
        _, price, part, widths = min(offers, key=lambda offer: offer[0])
        spent, wider = spent + price, wider | {part}
    return widths


def _steps(part: Part, widths: Widths) -> list[Widths]:
    """The widths with this part one step wider, and two.

    A curve may be cheaper two steps on, where multipliers take the place of its thresholds.
    """
    is_plain = isinstance(part, Group) and not (part.is_factor or part.curves.number)
    bits = range(widths.bits(part) + _STEP, (_WIDEST if is_plain else _WIDEST_FACTOR) + 1, _STEP)
    steps = [widths.changed({part: each}) for each in bits[:2]]
    return [each for each in steps if each.thresholds(part) <= _MOST_THRESHOLDS]
