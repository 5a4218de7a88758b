"""What more bits for one tensor add to the hardware, roughly."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from onnx import NodeProto

from finnlike.core.tensor_types import declared_type
from finnlike.quantization.choosing.hardware_cost import lane_luts
from finnlike.quantization.measuring.effort import products
from finnlike.quantization.structure.flow import Flow
from finnlike.quantization.structure.placement import Group
from finnlike.quantization.widths import DEFAULT_BITS, Part, Widths

# The assumed width of a layer's sums, and so of the thresholds that they are compared with.
_SUM_BITS = 20


@dataclass(frozen=True)
class _Multipliers:
    lanes: int
    operands: tuple[Part | None, Part | None]  # None has a width that is not ours to choose.

    def luts(self, widths: Widths) -> float:
        a, b = (widths.bits(part) if part else DEFAULT_BITS for part in self.operands)
        return self.lanes * lane_luts(a, b)


class Prices:
    """Prices a change of width, where the largest activation streams at one element a cycle."""

    def __init__(self, flow: Flow, group_of: Mapping[str, Group], widths: Widths) -> None:
        self._flow = flow
        cycles = max(map(self._size, (*flow.inputs, *flow.producers)))
        part_of: dict[str, Part] = {x.node.input[x.position]: x for x in widths.weights}
        part_of |= group_of
        self._multipliers: dict[Part | None, list[_Multipliers]] = defaultdict(list)
        self._held: dict[Part, int] = {layer: layer.weights.size for layer in widths.weights}
        self._held |= dict.fromkeys(widths.activations, 0)
        self._luts = 1.0
        for node in flow.nodes:
            read = [x for x in node.input if x in group_of and node.name in group_of[x].readers]
            if count := products(flow, node) or (read and self._size(node.output[0])):
                first, second, *_ = *map(part_of.get, node.input), None
                self._add(_Multipliers(math.ceil(count / cycles), (first, second)), widths)
            for name in read:
                self._held[group_of[name]] += self._buffered(node, name)
        for group in widths.activations:
            lanes = math.ceil(sum(map(self._size, group.sources)) / cycles)
            self._add(_Multipliers(lanes, (group, None)), widths)
        self._bits = sum(self._memory(part, widths) for part in widths.parts) or 1

    def of(self, part: Part, before: Widths, after: Widths) -> float:
        """The share by which this part's change grows the logic, plus that for the memory."""
        logic = sum(each.luts(after) - each.luts(before) for each in self._multipliers[part])
        memory = max(self._memory(part, after) - self._memory(part, before), 0)
        return logic / self._luts + memory / self._bits

    def _add(self, multipliers: _Multipliers, widths: Widths) -> None:
        self._luts += multipliers.luts(widths)
        for part in set(multipliers.operands):
            self._multipliers[part].append(multipliers)

    def _memory(self, part: Part, widths: Widths) -> int:
        return self._held[part] * widths.bits(part) + widths.thresholds(part) * _SUM_BITS

    def _buffered(self, node: NodeProto, name: str) -> int:
        """The elements of an input that a node holds: rows for a window, a frame for a join."""
        shape = declared_type(self._flow.model, name).shape
        if node.op_type.startswith("Conv"):
            rows = declared_type(self._flow.model, node.input[1]).shape[2] - 1
            return self._size(name) * rows // shape[2]
        return self._size(name) if len(self._flow.operands(node)) > 1 else 0

    def _size(self, name: str) -> int:
        return declared_type(self._flow.model, name).size
