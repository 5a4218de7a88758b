"""The error that each quantizer will cause at any width, from probing it at one."""

from collections.abc import Collection
from functools import cached_property

from finnlike.quantization.fitting.fitter import Fitter
from finnlike.quantization.fitting.tails import risk
from finnlike.quantization.measuring.calibration import Calibration
from finnlike.quantization.measuring.sensitivity import Sensitivity
from finnlike.quantization.structure.placement import Group
from finnlike.quantization.widths import Part, Widths

# A premium is the share of the squared error that a single scale may add, in place of one for each
# channel. This is the limit for all groups together.
_PREMIUM = 0.5
# A group's own starts at the least, grows with its `risk`, and ends at the most.
_LEAST_PREMIUM, _PREMIUM_OF_RISK, _MOST_PREMIUM = 0.002, 3000, 0.15
# It starts higher for a smooth activation, where a table then replaces each channel's thresholds.
_PREMIUM_OF_TABLE = 0.05


class Forecast:
    """Predicts errors at any widths, from one probe at the `usual` ones when it is first asked.

    The `divisible` groups are those that can have a scale for each channel.
    """

    def __init__(
        self,
        fitter: Fitter,
        sensitivity: Sensitivity,
        calibration: Calibration,
        usual: Widths,
        divisible: Collection[Group],
    ) -> None:
        self._fitter, self._sensitivity, self._usual = fitter, sensitivity, usual
        self._risks = {group: risk(calibration.distributions[group]) for group in divisible}

    def error(self, part: Part, widths: Widths) -> float:
        """The outputs' error if only this part is rounded. Each bit more halves it."""
        close, single = self._probed
        errors = single if isinstance(part, Group) and widths.needs_table(part) else close
        return errors.get(part, close[part]) * 2.0 ** (self._usual.bits(part) - widths.bits(part))

    def by_channel(self, widths: Widths) -> set[Group]:
        """The groups that need a scale for each channel.

        Calibration frames never wake every channel of a deep layer, and a range that fits a
        sleeping one clips it later. One range for all is safe from that, and lets hardware share
        its constants. So a group keeps one where that adds little error, the riskiest first.
        """
        if not self._risks:
            return set()
        (close, single), needed = self._probed, set()
        total = sum(self.error(part, widths) ** 2 for part in widths.parts)
        left = _PREMIUM * total
        for group, own in sorted(self._risks.items(), key=lambda entry: -entry[1]):
            if widths.needs_table(group):
                continue
            # A large error no longer grows with the step, so it says nothing about finer ones.
            fewer = max(self._usual.bits(group) - widths.bits(group), 0)
            cost = max(single[group] ** 2 - close[group] ** 2, 0) * 4.0**fewer
            least = _PREMIUM_OF_TABLE if group.entry else _LEAST_PREMIUM
            worth = min(least + _PREMIUM_OF_RISK * own, _MOST_PREMIUM) * total
            if cost <= min(worth, left):
                left -= cost
            else:
                needed.add(group)
        return needed

    @cached_property
    def _probed(self) -> tuple[dict[Part, float], dict[Part, float]]:
        """Each part's error with a scale for each channel, and each divisible group's with one."""
        fitter, usual = self._fitter, self._usual
        close, single = fitter.encodings(usual, self._risks), fitter.encodings(usual, ())
        changes = [fitter.change(part, usual, close) for part in usual.parts]
        changes += [fitter.change(group, usual, single) for group in self._risks]
        errors = iter(self._sensitivity.errors(changes))
        return {x: next(errors) for x in usual.parts}, {x: next(errors) for x in self._risks}
