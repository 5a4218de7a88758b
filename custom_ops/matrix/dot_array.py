"""The arithmetic of one step of a matrix product: PE dot products of SIMD inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.custom_ops.matrix._dot_methods import (
    BitPlanes,
    BoothRows,
    Method,
    Multipliers,
    Operands,
    PackedProducts,
)
from finnlike.custom_ops.shared.cost_model import UNFITTED, CostModel, unfitted
from finnlike.custom_ops.shared.stages import Read, Register, Stage, accumulator, reading
from finnlike.dataflow.hardware_op import Memory
from finnlike.devices.delays import Delays
from finnlike.devices.families import REFERENCE
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources

# Methods are compared for at most so many columns: among more, what they share is negligible.
_MANY_COLUMNS = 12
# With more pairs of bit planes than this, rows always take fewer LUTs.
_MAX_PLANE_PAIRS = 12
# Folding prices so many flip-flops as one LUT.
_FLIP_FLOPS_A_LUT = 8


@dataclass(frozen=True, kw_only=True)
class DotArray:
    """PE dot products of the same SIMD inputs, as `fl_dot_array` and `dot_array.hpp` build them.

    It chooses its method from the types, so it serves any weights of its `weight_type`.
    """

    pe: int
    simd: int
    input_type: DataType
    weight_type: DataType
    sum_type: DataType
    multiplier: str = "lut"
    xnor: int = 0
    family: Family = REFERENCE
    grain: int = 0
    # If every step has the same weights, the share of them that are not 0.
    constant_density: float | None = None

    @cached_property
    def _method(self) -> Method:
        density = self.constant_density
        types = self.input_type, self.weight_type, self.sum_type
        operands = Operands(self.simd, *types, self.family, density is not None, self.grain)
        if self.xnor:
            return BitPlanes(operands)
        if density is not None and (self.multiplier == "dsp" or density < 1 / 2):
            return Multipliers(operands, self.multiplier)
        if self.multiplier == "dsp":
            return _in_dsps(operands, self.pe)
        return _in_luts(operands, min(self.pe, _MANY_COLUMNS))

    @property
    def usual_stages(self) -> int:
        return sum(stage.is_usual for stage in _stages(self._method, self.family.delays, self.pe))

    def stages(
        self,
        delays: Delays,
        reads: Iterable[Read],
        bank: Read,
        copies: int = 1,
        *,
        slow: bool = False,
    ) -> list[Stage]:
        """The stages from reading the operands to the accumulators, for `copies` side by side.

        `reads` are the memories of the operands, `slow` if they are slow block RAM. `bank` is where
        sums wait.
        """
        weights = 0 if self.constant_density is not None else self.pe * self.weight_type.bitwidth()
        held = copies * self.simd * (self.input_type.bitwidth() + weights)
        own: Iterable[Stage] = _stages(self._method, delays, self.pe)
        if copies > 1:
            own = (stage._replace(bits=stage.bits * copies) for stage in own)
        fetch, hold = reading("the operands", reads, 0, held, cut=Register.ALWAYS, slow=slow)
        # The wider the array, the further its operands lie from where they are read.
        return [
            fetch,
            hold._replace(bypassed=hold.passed + delays.fan(held)),
            *own,
            accumulator(delays, copies * self.pe, self.sum_type.bitwidth(), bank),
        ]

    def start(self, steps: int) -> int:
        """The value at which the RTL's accumulators start, to cancel the excess of `steps` sums."""
        half = 1 << self.sum_type.bitwidth() - 1
        return (half - steps * self._method.excess) % (2 * half) - half

    def parameters(self) -> dict[str, int]:
        """The template parameters that both back ends take."""
        return {
            "PE": self.pe,
            "SIMD": self.simd,
            "XNOR": self.xnor,
            "USE_DSP": int(self.multiplier == "dsp"),
            **{"METHOD": 0, "CHAIN": 1, "PACKED": 1, "SPACING": 0, "OVERLAP": 0},
            **{"X_PIECE": 0, "W_PIECE": 0},
            **self._method.parameters(),
            "W_BITS": self.weight_type.bitwidth(),
            "W_SIGNED": int(self.weight_type.signed()),
            "W_BIPOLAR": int(self.weight_type == "BIPOLAR"),
        }

    @property
    def takes_planes(self) -> bool:
        """Whether a word of the RTL holds (PE, bit, SIMD) rather than (PE, SIMD, bit)."""
        return isinstance(self._method, BitPlanes) and self.weight_type.bitwidth() > 1

    def rtl_weights(self, words: Memory) -> Memory:
        """Words of (PE, SIMD) weights, as the RTL wants them."""
        if not self.takes_planes:
            return words
        planes = [(words.values >> bit) & 1 for bit in range(self.weight_type.bitwidth())]
        return replace(words, values=np.stack(planes, axis=2), datatype=DataType["BINARY"])

    def estimate(self, costs: CostModel) -> Resources:
        method = self._method
        # The C++ counts agreements and packs products as the RTL does. All else is a plain product.
        if costs.of_hls and not self.xnor and self.parameters()["PACKED"] == 1:
            method = Multipliers(method.of, self.multiplier)
        cells = method.estimate(costs, self.pe)
        if isinstance(method, Multipliers) and self.constant_density is not None:
            return cells * self.constant_density
        return cells


@lru_cache(maxsize=1 << 14)
def _stages(method: Method, delays: Delays, columns: int) -> tuple[Stage, ...]:
    return tuple(method.stages(delays, columns))


@lru_cache(maxsize=4096)
def _in_luts(operands: Operands, columns: int) -> Method:
    """The method without DSPs that takes the fewest LUTs."""
    methods: list[Method] = [BoothRows(operands, recodes_input=False)]
    if operands.w != "BIPOLAR":
        methods.append(BoothRows(operands, recodes_input=True))
    if operands.x.bitwidth() * operands.w.bitwidth() <= _MAX_PLANE_PAIRS:
        methods.append(BitPlanes(operands))
    return min(methods, key=lambda method: method.estimate(UNFITTED, columns).lut)


@lru_cache(maxsize=4096)
def _in_dsps(operands: Operands, columns: int) -> Method:
    """The method in DSPs that takes the fewest of them, and then the fewest LUTs.

    Where DSPs have a cascade, the vendor's tool builds their sums in it, whether Yosys can or not.
    """
    family = operands.family

    def fabric(method: PackedProducts) -> Resources:
        cells = method.beside_dsps if family.dsp.has_cascade else method.estimate
        return cells(unfitted(family), columns)

    def by_luts(method: PackedProducts) -> tuple[float, float, int]:
        cells, stages = fabric(method), method.stages(family.delays, columns)
        return cells.dsp, cells.lut, sum(stage.is_usual for stage in stages)

    def with_registers(method: PackedProducts) -> tuple[float, float]:
        cells = fabric(method)
        return cells.dsp, cells.lut + cells.ff / _FLIP_FLOPS_A_LUT

    choices = PackedProducts.choices(operands, columns)
    useful = [choice for choice in choices if choice.packed > 1 or choice.chain > 1]
    at_once = sorted((choice for choice in useful if not choice.staggered), key=by_luts)[:1]
    rivals = [*at_once, *(choice for choice in useful if choice.staggered)]
    return min(rivals, key=with_registers) if rivals else Multipliers(operands, "dsp")
