"""A matrix product that takes a whole vector a step, through a graph of shared adders."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from finnlike.core.datatype import DataType
from finnlike.core.integers import type_of
from finnlike.custom_ops.matrix._adder_graph import AdderGraph, adder_graph, count_digits
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.dataflow.hardware_op import Kernel, Memory
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

# Beyond this many inputs, columns or signed digits, the tools take minutes over the graph.
_MAX_TERMS = 8192


@dataclass(frozen=True, eq=False)
class ConstantMatrix:
    """What `fl_constant_matrix` and `constant_matrix.hpp` need to give x @ factors + offsets."""

    factors: NDArray[np.int64]
    offsets: NDArray[np.int64]
    input_type: DataType
    output_type: DataType
    shallow: bool = False  # the fewest levels of adders, rather than the fewest adders

    @cached_property
    def _digits(self) -> int:
        return count_digits(self.factors)

    @property
    def is_practical(self) -> bool:
        if np.count_nonzero(self.factors) > _MAX_TERMS:
            return False
        return max(self._digits, *self.factors.shape) <= _MAX_TERMS

    @cached_property
    def _graph(self) -> AdderGraph:
        shape = len(self.factors), self.input_type.bitwidth()
        return _graph_of(self.factors.tobytes(), *shape, shallow=self.shallow)

    @cached_property
    def _depths(self) -> list[int]:
        depths = [0] * self._graph.inputs
        for each in self._graph.adders:
            depths.append(1 + max(depths[each.left], depths[each.right]))
        return depths

    @cached_property
    def _rule_of_thumb(self) -> tuple[float, float, int]:
        """A guess at the adders' bits and levels, fitted to random matrices; and the input bits."""
        x_bits = self.input_type.bitwidth()
        rows, columns = (max(1, int(self.factors.any(axis).sum())) for axis in (1, 0))
        places = rows * columns * max(1, int(np.abs(self.factors).max()).bit_length())
        sharing = 1 + 0.8 * columns ** (1 / 3) * (self._digits / places) ** 0.9
        levels = math.log2(max(1, self._digits / columns))
        bits = max(0, self._digits - columns) / sharing * (x_bits - 0.7 + 0.3 * levels)
        return bits, levels, rows * x_bits

    def rough_stages(self, delays: Delays) -> list[Stage]:
        """A guess at `stages`, since building the graph takes too long to do for every folding."""
        bits, levels, _ = self._rule_of_thumb
        count = math.ceil(levels) + 1
        held = [round(bits * 1.5 * (count - n) / count / count * 2) for n in range(count)]
        loads = [self._digits / len(self.factors) / 2] + [2] * count
        return self._stages(delays, held, loads, [self.output_type.bitwidth()] * count)

    def stages(self, delays: Delays) -> list[Stage]:
        graph, depths = self._graph, self._depths
        uses = Counter(node for each in graph.adders for node in (each.left, each.right))
        loads = [1.0] * max(depths)
        for node, count in uses.items():
            loads[depths[node]] = max(loads[depths[node]], count)
        held = np.zeros(len(loads) + 2, np.int64)
        np.add.at(held, depths, self._unsigned_nodes[0])
        np.subtract.at(held, self._last_reads(depths, len(loads) + 1), self._unsigned_nodes[0])
        widest = np.zeros(len(loads) + 1, np.int64)
        np.maximum.at(widest, depths, self._unsigned_nodes[0])
        return self._stages(delays, np.cumsum(held)[1:-1].tolist(), loads, widest[1:].tolist())

    def _stages(
        self, delays: Delays, held: list[int], loads: list[float], widest: list[int]
    ) -> list[Stage]:
        """A stage for the inputs, one for each level of adders, and one that adds the offsets."""
        width, levels = self.output_type.bitwidth(), []
        work, ripple = "the shared adders", delays.carry * width
        for number, (bits, load, most) in enumerate(zip(held, loads, widest, strict=False)):
            cut = Register.USUAL if number % 2 else Register.SPARE
            levels.append(Stage(work, delays.add(most) + delays.fan(load), bits, cut, ripple))
        inputs = Stage("the inputs", 0, self._rule_of_thumb[2])
        sums = Stage(work, delays.add(width), self.factors.shape[1] * width, ripple=ripple)
        return [inputs, *levels, sums]

    def estimate(self, costs: CostModel) -> Resources:
        bits, levels, input_bits = self._rule_of_thumb
        cells = costs.logic("constant_matrix.adders", bits)
        cells += costs.pipeline(2 + math.ceil(levels / 2))
        sum_bits = max(1, int(self.factors.any(0).sum())) * self.output_type.bitwidth()
        return cells + Resources(ff=input_bits + bits + sum_bits)

    def _kernel(self, constants: NDArray[np.int64], datatype: DataType) -> Kernel:
        adders, columns = self._graph.adders, self._graph.columns
        parameters: dict[str, int | tuple[int, ...]] = {
            "INPUTS": self._graph.inputs,
            "COLUMNS": len(columns),
            "ADDERS": len(adders),
            "LEFT": tuple(adder.left for adder in adders),
            "RIGHT": tuple(adder.right for adder in adders),
            "SHIFT": tuple(adder.right_shift - adder.left_shift for adder in adders),
            "SUBTRACTS": tuple(int(adder.subtracts) for adder in adders),
            "COLUMN_NODE": tuple(term.node for term in columns),
            "COLUMN_SHIFT": tuple(term.shift for term in columns),
            "COLUMN_SIGN": tuple(term.sign for term in columns),
        }
        return Kernel(
            "constant_matrix",
            parameters,
            {"IN": self.input_type, "OUT": self.output_type},
            {"CONSTANTS": Memory(constants[None], datatype)},
        )

    def kernel(self, vectors: int) -> Kernel:
        return adapted(self._kernel(self.offsets, type_of(self.offsets)), VECTORS=vectors)

    def rtl_kernel(self, cuts: str) -> Kernel:
        """The kernel with each node's width and pipeline stage, for `fl_constant_matrix`.

        All nodes are unsigned there, and each column's constant takes off what that adds.
        """
        bits, biases = self._unsigned_nodes
        half = 1 << self.output_type.bitwidth() - 1
        constants = [
            (offset - (term.sign * biases[term.node] << term.shift) + half) % (2 * half) - half
            for offset, term in zip(self.offsets.tolist(), self._graph.columns, strict=True)
        ]
        stages, final = [cuts[:depth].count("1") for depth in self._depths], cuts[:-1].count("1")
        return adapted(
            self._kernel(
                np.array(constants, np.int64), DataType[f"INT{self.output_type.bitwidth()}"]
            ),
            NODE_BITS=tuple(bits),
            NODE_STAGE=tuple(stages),
            LAST_READ=tuple(self._last_reads(stages, final)),
            REGISTERS=final,
            OUT_CUT=int(cuts[-1]),
        )

    def _last_reads(self, times: list[int], final: int) -> list[int]:
        """When each node is read for the last time.

        `times` says when each node is worked out, and `final` when the columns are.
        """
        last = times.copy()
        for each, time in zip(self._graph.adders, times[self._graph.inputs :], strict=True):
            for node in (each.left, each.right):
                last[node] = max(last[node], time)
        for term in self._graph.columns:
            last[term.node] = final
        return last

    @cached_property
    def _unsigned_nodes(self) -> tuple[list[int], list[int]]:
        """The bits of each node, and by how much it exceeds its true value.

        An input is raised to start at 0, and a node of B bits is subtracted from 2**B.
        """
        inputs, most_bits = self._graph.inputs, self.output_type.bitwidth()
        low, high = int(self.input_type.min()), int(self.input_type.max())
        forms = [{node: 1} for node in range(inputs)]
        bits, biases = [min(self.input_type.bitwidth(), most_bits)] * inputs, [-low] * inputs
        for left, left_shift, right, right_shift, subtracts in self._graph.adders:
            form = {row: factor << left_shift for row, factor in forms[left].items()}
            for row, factor in forms[right].items():
                form[row] = form.get(row, 0) + ((-factor if subtracts else factor) << right_shift)
            other = (1 << bits[right]) - biases[right] if subtracts else biases[right]
            bias = (biases[left] << left_shift) + (other << right_shift)
            most = bias + sum(max(factor * low, factor * high) for factor in form.values())
            wraps = most_bits in (bits[left], bits[right])
            forms.append(form)
            biases.append(bias)
            bits.append(most_bits if wraps else min(max(most.bit_length(), 1), most_bits))
        return bits, biases


@lru_cache(maxsize=64)
def _graph_of(factors: bytes, inputs: int, input_bits: int, *, shallow: bool) -> AdderGraph:
    """The graph of a matrix, cached by its bytes, as operators are copied throughout a build."""
    weights = np.frombuffer(factors, np.int64).reshape(inputs, -1)
    return adder_graph(weights, input_bits, shallow=shallow)
