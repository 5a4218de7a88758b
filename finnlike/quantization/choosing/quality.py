"""How close a quantized model is to its original, and which tensors cost most."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from finnlike.quantization.measuring.comparison import Difference
from finnlike.quantization.measuring.roles import Frames
from finnlike.quantization.quantizer import CalibratedModel
from finnlike.quantization.structure.placement import Group
from finnlike.quantization.widths import DEFAULT_BITS, Part, Widths

_LISTED, _ADVISED = 5, 3
# An output is far off beyond this error.
_FAR = 0.25
# The same, if the user has asked for fewer than 8 bits somewhere.
_FAR_IF_NARROW = 0.5
# Rounding is not to blame if it accounts for less than this share of an error.
_EXPLAINED = 0.1


@dataclass(frozen=True)
class Cost:
    """The outputs' error if only `tensor` is rounded. `keyword` and `node` set its width."""

    tensor: str
    keyword: str
    node: str
    bits: int
    error: float

    def option(self, bits: int) -> str:
        return f"--{self.keyword.replace('_', '-')} {shlex.quote(f'{self.node}={bits}')}"


@dataclass(frozen=True, kw_only=True)
class Quality:
    """How close a quantized model is to its original.

    It is measured on `frames` calibration frames, which nothing was fitted to if they are
    `held_out`.

    By output, `errors` are the RMS error relative to the original's RMS, or for classes and truth
    values the share of wrong ones; `agreement` is the share of frames with the same top class.
    `widths` counts the tensors of each width. `far_off` says what to do, if the result is poor.
    """

    frames: int
    held_out: bool
    errors: dict[str, float]
    agreement: dict[str, float]
    widths: dict[int, int]
    costs: list[Cost]
    far_off: str | None


def quality_of(
    quantizer: CalibratedModel, widths: Widths, differences: Mapping[str, Difference]
) -> Quality:
    frames, costs = _judged_frames(quantizer), costliest(quantizer, widths)
    bits, counts = np.unique([widths.bits(part) for part in widths.parts], return_counts=True)
    errors = {name: each.error_on(frames) for name, each in differences.items()}
    reason = far_off(quantizer, widths, differences)
    if reason and sum(cost.error for cost in costs) < _EXPLAINED * max(errors.values()):
        reason += ", though rounding costs little on other frames, so some exceed the ranges"
    return Quality(
        frames=len(frames),
        held_out=bool(len(quantizer.roles.held_out)),
        errors=errors,
        agreement={
            name: float(each.agreements[frames].mean())
            for name, each in differences.items()
            if len(each.agreements)
        },
        widths=dict(zip(bits.tolist(), counts.tolist(), strict=True)),
        costs=costs,
        far_off=reason and f"{reason}. {advice(costs)}",
    )


def far_off(
    quantizer: CalibratedModel, widths: Widths, differences: Mapping[str, Difference]
) -> str | None:
    limit, frames = _FAR_IF_NARROW if widths.is_narrow else _FAR, _judged_frames(quantizer)
    for name, difference in differences.items():
        if (error := difference.error_on(frames)) > limit:
            return f"the quantized model's output {name!r} is {error:.0%} off"
    return None


def costliest(quantizer: CalibratedModel, widths: Widths) -> list[Cost]:
    suspects = sorted(widths.parts, key=lambda part: -quantizer.forecast.error(part, widths))
    errors = quantizer.sensitivities(widths, suspects[: 2 * _LISTED])
    costs = [
        Cost(*_named(part), widths.bits(part), error) for part, error in errors.items() if error
    ]
    return sorted(costs, key=lambda cost: -cost.error)[:_LISTED]


def advice(costs: list[Cost]) -> str:
    """A sentence with the options that widen the costliest tensors."""
    worst = [
        cost for cost in costs[:_ADVISED] if cost.bits < 16 and cost.error > costs[0].error / 4
    ]
    options = " ".join(cost.option(min(max(cost.bits + 4, DEFAULT_BITS), 16)) for cost in worst)
    data = "look for outliers among the frames, and give more of them"
    return f"Widen what costs most, with {options}; or {data}" if worst else data.capitalize()


def _judged_frames(quantizer: CalibratedModel) -> Frames:
    roles = quantizer.roles
    return roles.held_out if len(roles.held_out) else roles.fitted


def _named(part: Part) -> tuple[str, str, str]:
    if isinstance(part, Group):
        return part.sources[0], "act_bits", part.readers[0]
    return part.node.input[part.position], "weight_bits", part.name
