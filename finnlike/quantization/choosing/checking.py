"""Checks a quantized model on its calibration frames, before anybody gets it."""

import warnings
from collections.abc import Mapping

from finnlike.errors import InputError
from finnlike.quantization.choosing.quality import advice, costliest
from finnlike.quantization.measuring.comparison import Difference
from finnlike.quantization.quantizer import CalibratedModel
from finnlike.quantization.widths import DEFAULT_BITS, Widths


def require_useful(
    quantizer: CalibratedModel, widths: Widths, differences: Mapping[str, Difference]
) -> None:
    """Refuses a model that is useless, unless the user's own narrow widths are the cause.

    `differences` are those of the model at these widths.
    """
    require_sound(quantizer, widths, differences)
    reason = _uselessness(differences)
    if reason and widths.is_narrow:
        # What the user's own narrow widths lose is the user's choice.
        usual = widths.changed(
            {x: DEFAULT_BITS for x in widths.parts if widths.bits(x) < DEFAULT_BITS}
        )
        if reason := _uselessness(quantizer.differences(quantizer.quantized(usual))):
            raise _refusal(quantizer, usual, f"{reason}, even with 8 bits")
    elif reason:
        raise _refusal(quantizer, widths, reason)
    if widths.is_narrow:
        return
    for name, difference in differences.items():
        if loss := difference.loss():
            warnings.warn(f"the output {name!r} {loss}. More --act-bits may help", stacklevel=3)


def require_sound(
    quantizer: CalibratedModel, widths: Widths, differences: Mapping[str, Difference]
) -> None:
    """Refuses a model whose outputs have become NaN, infinite or constant."""
    for name, difference in differences.items():
        if breakdown := difference.breakdown():
            raise _refusal(quantizer, widths, f"{name!r} {breakdown}")


def _uselessness(differences: Mapping[str, Difference]) -> str | None:
    reasons = ((name, difference.uselessness()) for name, difference in differences.items())
    return next((f"{name!r} {reason}" for name, reason in reasons if reason), None)


def _refusal(quantizer: CalibratedModel, widths: Widths, reason: str) -> InputError:
    remedy = advice(costliest(quantizer, widths))
    return InputError(f"the quantized model would be useless: its output {reason}. {remedy}")
