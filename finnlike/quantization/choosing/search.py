"""Finds the cheapest widths at which a model still scores well enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import InputError
from finnlike.quantization.choosing.checking import require_sound
from finnlike.quantization.choosing.criterion import Criterion
from finnlike.quantization.choosing.descent import LADDER, PROBE_BITS, STARTS, Descent
from finnlike.quantization.choosing.hardware_cost import HardwareCost
from finnlike.quantization.choosing.quality import Quality, quality_of
from finnlike.quantization.choosing.scoring import HeldOut, Scorer, Validation
from finnlike.quantization.data import Data, Progress
from finnlike.quantization.fitting.bias_correction import BiasCorrection
from finnlike.quantization.fitting.ranges import Method, Ranges
from finnlike.quantization.float_model import Model, Shapes, prepared
from finnlike.quantization.quantizer import CalibratedModel
from finnlike.quantization.widths import ALL_OTHERS, DEFAULT_BITS, Part, Widths, widths_for

_Bits = dict[Part, int]


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """What `search_widths` found. `quantize` makes the same `model` from its two dicts of bits.

    A layer's sensitivity is the root mean square error of the model's outputs, relative to their
    own, when only its weights, or only its input, have 4 bits. `luts` is the estimated cost.

    `baseline`, `target` and `score` are on the frames that steered the search, and `held_out` has
    the scores on the others, if there are any.
    """

    model: ModelWrapper
    weight_bits: dict[str, int]
    act_bits: dict[str, int]
    weight_sensitivity: dict[str, float]
    act_sensitivity: dict[str, float]
    baseline: float
    target: float
    score: float
    luts: float
    trials: int
    held_out: HeldOut | None
    quality: Quality


def search_widths(
    model: Model,
    calibration: Data,
    validation: Validation,
    *,
    relative_loss: float | None = None,
    absolute_loss: float | None = None,
    higher_is_better: bool = True,
    max_trials: int = 100,
    target_cycles: int | None = None,
    ranges: Method = "auto",
    percentile: float = 99.99,
    bias_correction: BiasCorrection | bool = True,
    refine: bool = True,
    sampling_size: int | None = None,
    input_shape: Shapes = None,
    outputs: Sequence[str] = (),
    progress: Progress | None = None,
) -> SearchResult:
    """Quantizes with the widths of least estimated cost, of those tried, that keep the score.

    `validation` is a function that scores a model, or batches of (inputs, labels) for top-1
    accuracy as a fraction, of which some are held out. The loss defaults to a relative 0.01.
    `target_cycles`, the rate of the later build, weighs multipliers against memory. The other
    options are those of `quantize`. If no trial meets the target, InputError names the closest.
    """
    criterion = Criterion(relative_loss, absolute_loss, higher_is_better)
    if not max_trials >= 1:
        raise InputError(f"max_trials must be at least 1, not {max_trials}")
    if not (higher_is_better or callable(validation)):
        raise InputError("a higher top-1 accuracy is better; leave out higher_is_better=False")
    float_model = prepared(model, input_shape, outputs=outputs)
    quantizer = CalibratedModel(
        float_model,
        calibration,
        limit=sampling_size,
        ranges=Ranges(ranges, percentile),
        correction=bias_correction,
        refine=refine,
        progress=progress,
    )
    if not quantizer.layers:
        raise InputError(
            "a search chooses widths for layers with float weights, and the model has none; "
            "quantize it without a search"
        )
    cost = HardwareCost(float_model, quantizer.layers, target_cycles)
    scorer = Scorer(float_model, validation, progress, quantizer.added_inputs)
    base = widths_for(quantizer.layers, quantizer.groups, min(LADDER), min(LADDER))
    quantizer.calibrate(base)
    baseline = scorer.steering(float_model, "Scoring the float model")
    target = criterion.target(baseline)
    trials = _Trials(quantizer, base, scorer)

    # A node has one width, though a recurrent one has two weights.
    leader = {layer.name: layer for layer in quantizer.layers}

    def by_node(widths: _Bits) -> _Bits:
        return widths | {layer: widths[leader[layer.name]] for layer in quantizer.layers}

    def passes(widths: _Bits) -> bool:
        return criterion.is_met(trials.score(by_node(widths)), target)

    def uniform(bits: int) -> _Bits:
        return dict.fromkeys(base.parts, bits)

    start = next((bits for bits in STARTS[:max_trials] if passes(uniform(bits))), None)
    if start is None:
        scores = {bits: trials.score(uniform(bits)) for bits in STARTS[:max_trials]}
        closest = min(scores, key=lambda bits: abs(scores[bits] - target))
        raise InputError(
            f"no trial meets the target of {target:.6g}, where the float model has {baseline:.6g}. "
            f"The closest is {scores[closest]:.6g}, with {closest} bits everywhere; tolerate a "
            "larger loss, or calibrate on more typical frames"
        )

    # An input that the model itself quantizes has no group, and is priced at the usual width.
    layers, group_of = quantizer.layers, quantizer.group_of
    input_of = {layer: group_of[layer.input] for layer in layers if layer.input in group_of}

    def luts(widths: _Bits) -> float:
        inputs = {layer: widths[group] for layer, group in input_of.items()}
        return cost.luts({x: (widths[leader[x.name]], inputs.get(x, DEFAULT_BITS)) for x in layers})

    probed: list[Part] = [*layers, *dict.fromkeys(input_of.values())]
    errors = quantizer.sensitivities(base.changed(uniform(PROBE_BITS)), probed)
    for layer in (layer for layer in layers if layer is not leader[layer.name]):
        errors[leader[layer.name]] = math.hypot(errors[leader[layer.name]], errors.pop(layer))
    descent = Descent(errors, luts, passes, lambda: len(trials) < max_trials)
    best = by_node(descent.run(uniform(start)))
    result = quantizer.quantized(widths := base.changed(best))
    differences = quantizer.differences(result)
    require_sound(quantizer, widths, differences)
    return SearchResult(
        model=result,
        weight_bits={layer.name: best[layer] for layer in layers},
        act_bits={ALL_OTHERS: start} | {layer.name: best[x] for layer, x in input_of.items()},
        weight_sensitivity={name: errors[layer] for name, layer in leader.items()},
        act_sensitivity={layer.name: errors[x] for layer, x in input_of.items()},
        baseline=baseline,
        target=target,
        score=trials.score(best),
        luts=luts(best),
        trials=len(trials),
        held_out=scorer.held_out(float_model, result),
        quality=quality_of(quantizer, widths, differences),
    )


class _Trials:
    """Scores each choice of widths once."""

    def __init__(self, quantizer: CalibratedModel, base: Widths, scorer: Scorer) -> None:
        self._quantizer, self._base, self._scorer = quantizer, base, scorer
        self._scores: dict[frozenset[tuple[Part, int]], float] = {}

    def __len__(self) -> int:
        return len(self._scores)

    def score(self, bits: _Bits) -> float:
        key = frozenset(bits.items())
        if key not in self._scores:
            model = self._quantizer.quantized(self._base.changed(bits))
            self._scores[key] = self._scorer.steering(model, f"Trial {len(self) + 1}")
        return self._scores[key]
