"""A model that, once calibrated, can be quantized at any widths."""

from collections.abc import Container, Iterator, Sequence
from functools import cached_property

import numpy as np

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import InputError
from finnlike.quantization.data import Data, Progress, Reader, Tensors
from finnlike.quantization.fitting.bias_correction import (
    BiasCorrection,
    corrected_bias,
    means_needed,
)
from finnlike.quantization.fitting.fitter import Encodings, Fitter
from finnlike.quantization.fitting.forecast import Forecast
from finnlike.quantization.fitting.measured_correction import MeasuredCorrection
from finnlike.quantization.fitting.ranges import Ranges
from finnlike.quantization.fitting.writer import Writer
from finnlike.quantization.float_model import is_partly_quantized
from finnlike.quantization.measuring.calibration import Calibration
from finnlike.quantization.measuring.comparison import Comparison, Difference
from finnlike.quantization.measuring.effort import work_per_frame
from finnlike.quantization.measuring.roles import Roles
from finnlike.quantization.measuring.sensitivity import Sensitivity
from finnlike.quantization.spool import Spool, frames_in
from finnlike.quantization.structure.channels import Channels, find_channels
from finnlike.quantization.structure.existing import Existing
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.heads import mixed_heads
from finnlike.quantization.structure.layers import WeightedNode, find_layers
from finnlike.quantization.structure.mask_inputs import (
    added_inputs,
    binary_inputs,
    make_masks_exact,
)
from finnlike.quantization.structure.masks import Masks
from finnlike.quantization.structure.offsets import centre_inputs
from finnlike.quantization.structure.placement import Group, place_quantizers
from finnlike.quantization.widths import DEFAULT_BITS, Part, Widths
from finnlike.transformation.weight_axes import WEIGHTED

# Fewer frames do not show a channel's range.
_FEWEST_FOR_CHANNELS = 16
# The work allowed for probing all quantizers once: ten to twenty seconds.
_PROBING_WORK = 1e10


class CalibratedModel:
    """A model with its calibration frames, and the places for its quantizers.

    It takes over a `prepared` model and may change it, and reads up to `limit` frames of the data.
    """

    def __init__(
        self,
        model: ModelWrapper,
        data: Data,
        *,
        limit: int | None,
        ranges: Ranges,
        correction: BiasCorrection | bool,
        refine: bool,
        progress: Progress | None,
    ) -> None:
        if limit is not None and not (isinstance(limit, int) and limit > 0):
            raise InputError(f"sampling_size must be a positive integer, not {limit!r}")
        self.model, self.partly = model, is_partly_quantized(model)
        self.added_inputs = added_inputs(flow := Flow(model))
        reader = Reader(model, "calibration", progress, self.added_inputs)
        self._frames = Spool(piece.inputs for piece in reader.pieces(data, "Reading", limit))
        binary = binary_inputs(flow, self._frames)
        self.masks_changed = make_masks_exact(model, self._frames, binary)
        centre_inputs(model, self._frames)

        self.flow = flow = Flow(model)
        self._masks = Masks(flow, binary)
        self.layers = find_layers(model, self._masks.masked)
        heads = mixed_heads(flow, self._masks, self._frames)
        self.group_of = place_quantizers(
            flow, Existing(flow, partly=self.partly), self._masks, heads
        )
        self.groups = list(dict.fromkeys(self.group_of.values()))
        if not (self.layers or self.groups or self.partly):
            raise InputError(
                f"the model has nothing to quantize: no {', '.join(WEIGHTED)} has constant float "
                "weights; export it with its parameters"
            )
        self._ranges, self._progress = ranges, progress or (lambda stage, done, total: None)
        self._fast = correction if isinstance(correction, BiasCorrection) else None
        self._measures = bool(correction) and not self._fast
        # NNCF's biases go with NNCF's weights.
        self._refine = refine and not self._fast
        self._comparison = Comparison(flow, self._masks)

    def calibrate(self, widths: Widths) -> None:
        """Measures what these widths or wider ones need. The other methods rely on it."""
        flow, frames = self.flow, self._frames
        if not any(x.any() for piece in frames for x in piece.values()):
            raise InputError(
                "the calibration data is all zeros, which shows no range; give typical frames"
            )
        averaged = self._fast.subset_size if self._fast else 0
        probes = int(_PROBING_WORK / work_per_frame(flow) / max(len(widths.parts), 1))
        self.roles = Roles.of(len(frames), most_probes=max(probes, 1), first_fitted=averaged)
        rounded = [
            x for x, own in widths.weights.items() if own != "bf16" and not x.is_exact_at(own)
        ]
        channels = self._channels(rounded)
        entries = [group.entry for group in self.groups if group.entry]
        biased = [(layer, layer.bias) for layer in self.layers if layer.bias and self._fast]
        self._calibration = calibration = Calibration(
            flow,
            self._masks,
            frames,
            self.roles,
            {group: channels.get(group) for group in (*self.groups, *entries)},
            self._progress,
            histograms=self._ranges.clips(min(widths.activations.values(), default=DEFAULT_BITS)),
            correlated=rounded if self._refine else [],
            averaged=[key for layer, bias in biased for key in means_needed(layer, bias)],
            averaged_frames=averaged,
        )
        self._fitter = Fitter(flow, self.group_of, calibration, self._ranges)
        self._probe = Sensitivity(flow, self._masks, frames, self.roles.probes, self._progress)
        usual = widths.changed(dict.fromkeys([*rounded, *self.groups], DEFAULT_BITS))
        self.forecast = Forecast(self._fitter, self._probe, calibration, usual, channels)

    def quantized(self, widths: Widths) -> ModelWrapper:
        encodings = self._encodings(widths)
        self._progress("Rounding", 0, None)
        writer = Writer(self.model)
        rounded = self._fitter.write(writer, widths, encodings)
        for layer, weights in rounded.items():
            if layer.bias and self._fast:
                means, threshold = self._calibration.means, self._fast.threshold
                bias = corrected_bias(self.model, layer, layer.bias, weights, means, threshold)
                writer.constant(layer.bias.name, bias)
        model, biased = writer.finish(), [layer for layer in rounded if layer.bias]
        return self._measured.applied(model, biased) if self._measures and biased else model

    def sensitivities(self, widths: Widths, parts: Sequence[Part]) -> dict[Part, float]:
        """The outputs' error if only one of these parts is rounded, as it is at these widths."""
        encodings = self._encodings(widths)
        changes = [self._fitter.change(part, widths, encodings) for part in parts]
        return dict(zip(parts, self._probe.errors(changes), strict=True))

    def differences(self, quantized: ModelWrapper) -> dict[str, Difference]:
        """How far each output is from the original's, on all calibration frames."""
        total = len(self._frames)

        def pieces() -> Iterator[tuple[Tensors, Tensors]]:
            done = 0
            for inputs, outputs in self._calibration.answered(np.arange(total)):
                yield inputs, outputs
                done += frames_in(inputs)
                self._progress("Checking", done, total)

        self._progress("Checking", 0, total)
        return self._comparison.differences(quantized, pieces())

    @cached_property
    def _measured(self) -> MeasuredCorrection:
        return MeasuredCorrection(self.flow, self.layers, self._calibration, self._comparison)

    def _encodings(self, widths: Widths) -> Encodings:
        return self._fitter.encodings(widths, self.forecast.by_channel(widths))

    def _channels(self, rounded: Container[WeightedNode]) -> dict[Group, Channels]:
        """The groups that can have a scale for each channel, with their channels.

        Only float weights that are still to be rounded can take up their input's scales.
        """
        if not self._refine or len(self.roles.fitted) < _FEWEST_FOR_CHANNELS:
            return {}
        free = (x for x in self.layers if not x.mixes_channels or (x in rounded and not x.own_bits))
        absorbing = [x for x in free if x.position and x.node.op_type in WEIGHTED]
        return find_channels(self.flow, self._masks, self.groups, absorbing)
