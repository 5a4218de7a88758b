"""Finds the parameters of all quantizers, for given widths."""

from collections.abc import Container, Mapping
from functools import cache, partial

import numpy as np

from finnlike.core.kernels.in_numpy import Array
from finnlike.quantization.fitting.activations import encoding_for
from finnlike.quantization.fitting.encoding import Encoding
from finnlike.quantization.fitting.own_levels import on_own_levels
from finnlike.quantization.fitting.ranges import Ranges
from finnlike.quantization.fitting.sums import aligned_for_sums
from finnlike.quantization.fitting.weights import Rounded, round_to_bfloat16, round_weights
from finnlike.quantization.fitting.writer import Writer
from finnlike.quantization.measuring.calibration import Calibration
from finnlike.quantization.measuring.sensitivity import Change
from finnlike.quantization.structure.channels import is_padded
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.layers import WeightedNode
from finnlike.quantization.structure.placement import Group
from finnlike.quantization.widths import Part, Widths

Encodings = Mapping[Group, Encoding]

# The width of the quantizer before a shared table. It adds little to the error of the one after.
_ENTRY_BITS = 14


class Fitter:
    def __init__(
        self, flow: Flow, group_of: Mapping[str, Group], calibration: Calibration, ranges: Ranges
    ) -> None:
        self._flow, self._group_of = flow, group_of
        self._calibration, self._ranges = calibration, ranges
        # The same is asked for again and again.
        self._encoding = cache(self._fitted_encoding)
        self._latest: dict[WeightedNode, tuple[tuple[int, bytes], Rounded]] = {}

    def encodings(self, widths: Widths, by_channel: Container[Group]) -> Encodings:
        found = {}
        for group in widths.activations:
            found[group] = self._encoding(group, widths.bits(group), group in by_channel)
            if (entry := group.entry) and group not in by_channel:
                found[entry] = self._encoding(entry, max(_ENTRY_BITS, widths.bits(group)), False)
        return aligned_for_sums(self._flow, self._group_of, self._calibration, found)

    def write(
        self, writer: Writer, widths: Widths, encodings: Encodings
    ) -> dict[WeightedNode, Array]:
        """Has the writer add all quantizers. Returns the weights that had to be rounded."""
        rounded = {}
        for layer, width in widths.weights.items():
            name = layer.node.input[layer.position]
            if (scales := self._input_scales(layer, encodings)) is not None:
                writer.divided_input(layer, scales)
            if layer.is_exact_at(width):
                continue
            if width == "bf16":
                writer.bfloat16_weights(name, weights := round_to_bfloat16(layer))
            else:
                weights, scales = self._weights(layer, width, self._units(layer, encodings))
                writer.integer_weights(name, weights, scales, width)
            rounded[layer] = weights.astype(np.float32, copy=False)
        for group, encoding in encodings.items():
            for name in group.sources:
                writer.activation(name, encoding, self._calibration.numbers(group, name))
        return rounded

    def change(self, part: Part, widths: Widths, encodings: Encodings) -> Change:
        """What this part's quantizers do to the float model."""
        if isinstance(part, Group):
            numbers = self._calibration.numbers
            return {
                name: partial(encodings[group].rounded, numbers=numbers(group, name))
                for group in (part, part.entry)
                if group and group in encodings
                for name in group.sources
            }
        if part.is_exact_at(width := widths.weights[part]):
            return {}
        if width == "bf16":
            weights = round_to_bfloat16(part).astype(np.float32)
        else:
            units = self._units(part, encodings)
            weights = np.asarray(self._weights(part, width, units).values / units, np.float32)
        return {part.node.input[part.position]: lambda _: weights}

    def _fitted_encoding(self, group: Group, bits: int, by_channel: bool) -> Encoding:
        padded, levels = is_padded(self._flow, group), self._calibration.levels.get(group)
        if levels and (own := on_own_levels(levels, bits, padded=padded)):
            return own
        values = self._calibration.distributions[group]
        return encoding_for(
            values, bits, self._ranges, by_channel=by_channel, padded=padded, raw=group.is_raw
        )

    def _input_scales(self, layer: WeightedNode, encodings: Encodings) -> Array | None:
        """The scales of the layer's input channels, if its weights have to absorb them."""
        group = self._group_of.get(layer.input)
        if group is None or not layer.mixes_channels:
            return None
        scales, _ = encodings[group].over(self._calibration.numbers(group, layer.input))
        return scales if scales.size > 1 else None

    def _units(self, layer: WeightedNode, encodings: Encodings) -> Array:
        scales = self._input_scales(layer, encodings)
        return np.ones((), np.float32) if scales is None else layer.along_weights(scales)

    def _weights(self, layer: WeightedNode, bits: int, units: Array) -> Rounded:
        key = bits, units.tobytes()
        if layer not in self._latest or self._latest[layer][0] != key:
            seen = self._calibration.correlations.get(layer)
            self._latest[layer] = key, round_weights(layer, bits, self._ranges, units, seen)
        return self._latest[layer][1]
