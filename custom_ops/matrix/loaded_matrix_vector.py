"""Matrix-vector products whose weights the host writes into RAM: UltraRAM, or writable ones."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from finnlike.core.integers import Range
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.loaded_ram import loaded_ram
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.dataflow.hardware_op import HardwareOp, Kernel, Memory, folding
from finnlike.dataflow.hosted_memory import LoadedMemory
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedMatrixVector(MatrixVector):
    """A `MatrixVector` whose weights the host loads before the first frame.

    If it is `writable`, nothing but the memory's image depends on the values of the weights.
    """

    has_registers = True

    writable: int = 0
    mem_mode: str = folding("internal_decoupled", "mem_mode")

    def output_range(self, *ranges: Range) -> Range:
        if not self.writable:
            return super().output_range(*ranges)
        groups, inputs, _ = self.weights.shape
        if self.xnor:
            return Range.of(0, inputs)
        each = ranges[0].per(groups * inputs)
        ends = [int(self.weight_type.min()), int(self.weight_type.max())]
        products = np.outer(ends, [each.low, each.high]).reshape(4, groups, inputs)
        low, high = products.min(axis=0).sum(axis=1), products.max(axis=0).sum(axis=1)
        return Range.of(low.min(), high.max())

    def foldings(self) -> Iterator[HardwareOp]:
        """Only itself: `hosted.foldings_of` lists the others, as they depend on the board."""
        yield self

    def estimate(self, costs: CostModel) -> Resources:
        lanes = self.pe * self.simd
        words, bits = self.weights.size // lanes, lanes * self.weight_type.bitwidth()
        memory = loaded_ram(costs, words, bits, self.ram_style) + costs.counters(words)
        return self.engine.estimate(costs) + memory

    def _loaded(self, words: Memory) -> LoadedMemory:
        writable = bool(self.writable)
        return LoadedMemory(words.values, words.datatype, self.ram_style, writable=writable)

    def kernel(self) -> Kernel:
        kernel = super().kernel()
        return adapted(kernel, {"WEIGHTS": self._loaded(kernel.memories["WEIGHTS"])})

    def rtl_kernel(self) -> Kernel:
        kernel = self._engine_kernel()
        memories = {"WEIGHTS": self._loaded(kernel.memories["WEIGHTS"])}
        return Kernel("loaded_matrix_vector", kernel.parameters, kernel.types, memories)
