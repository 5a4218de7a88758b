"""Bit widths as users give them: one for all, or by the name of a node."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import Literal

from finnlike.errors import InputError
from finnlike.quantization.structure.layers import WeightedNode
from finnlike.quantization.structure.placement import Group

WeightWidth = int | Literal["bf16"]
Part = WeightedNode | Group
"""What has a width: a layer's weights, or a group of activations."""

ALL_OTHERS = "*"
DEFAULT_BITS = 8


@dataclass(frozen=True)
class Widths:
    """The width of every part. `unstated` has those whose width the user has left open."""

    weights: dict[WeightedNode, WeightWidth]
    activations: dict[Group, int]
    unstated: frozenset[Part]

    @property
    def parts(self) -> list[Part]:
        return [*self.weights, *self.activations]

    def bits(self, part: Part) -> int:
        if isinstance(part, Group):
            return max(self.activations[part], part.least_bits)
        return 16 if (width := self.weights[part]) == "bf16" else width

    @property
    def is_narrow(self) -> bool:
        stated = (part for part in self.parts if part not in self.unstated)
        return any(self.bits(part) < DEFAULT_BITS for part in stated)

    def needs_table(self, group: Group) -> bool:
        """Whether a smooth activation is too wide for thresholds, and takes a shared table."""
        return bool(group.entry) and self.bits(group) > DEFAULT_BITS

    def thresholds(self, part: Part) -> int:
        if not isinstance(part, Group):
            return 0
        bits = self.bits(part)
        return 2**bits if self.needs_table(part) else part.curves.thresholds(bits)

    def changed(self, bits: Mapping[Part, int]) -> "Widths":
        weights = {layer: bits.get(layer, own) for layer, own in self.weights.items()}
        activations = {group: bits.get(group, own) for group, own in self.activations.items()}
        return Widths(weights, activations, self.unstated)


def widths_for(
    layers: Collection[WeightedNode],
    groups: Collection[Group],
    weight_bits: WeightWidth | Mapping[str, WeightWidth] | None,
    act_bits: int | Mapping[str, int] | None,
) -> Widths:
    weights, activations = _weight_widths(weight_bits, layers), _activation_widths(act_bits, groups)
    parts: list[Part] = [*layers, *groups]
    return Widths(
        {layer: weights.get(layer, layer.own_bits or DEFAULT_BITS) for layer in layers},
        {group: activations.get(group, DEFAULT_BITS) for group in groups},
        frozenset(parts).difference(weights, activations),
    )


def _weight_widths(
    given: object, layers: Collection[WeightedNode]
) -> dict[WeightedNode, WeightWidth]:
    named: dict[str, WeightWidth] = {
        name: "bf16" if width == "bf16" else _bits(width, name, "weights", " or 'bf16'")
        for name, width in _by_name(given, [layer.name for layer in layers], "weights").items()
    }
    others = named.get(ALL_OTHERS)
    return {layer: width for layer in layers if (width := named.get(layer.name, others))}


def _activation_widths(given: object, groups: Collection[Group]) -> dict[Group, int]:
    """The stated width of each group.

    A width is for the inputs of the named node. Where nodes share an input, the widest wins.
    """
    readers = [name for group in groups for name in group.readers]
    named = {
        name: _bits(width, name, "activations")
        for name, width in _by_name(given, readers, "activations").items()
    }
    others = named.get(ALL_OTHERS)
    return {
        group: width
        for group in groups
        if (width := max((named[n] for n in group.readers if n in named), default=others))
    }


def _by_name(given: object, nodes: list[str], what: str) -> dict[str, object]:
    if not isinstance(given, Mapping):
        return {} if given is None else {ALL_OTHERS: given}
    for name in given:
        if name != ALL_OTHERS and name not in nodes:
            near = get_close_matches(str(name), list(dict.fromkeys(nodes)), n=5, cutoff=0)
            raise InputError(f"no node {name!r} has {what} to quantize; the nearest are {near}")
    return dict(given)


def _bits(width: object, name: str, what: str, alternative: str = "") -> int:
    if not (isinstance(width, Integral) and 2 <= int(width) <= 16):
        whose = "" if name == ALL_OTHERS else f" of {name!r}"
        raise InputError(f"the {what}{whose} must have 2 to 16 bits{alternative}, not {width!r}")
    return int(width)
