"""Matrix-vector products: dense layers, and convolutions behind a `Window`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range, container, divisors, magnitude_of, type_of
from finnlike.custom_ops.matrix._constant_matrix import ConstantMatrix
from finnlike.custom_ops.matrix._exact_product import ExactProduct
from finnlike.custom_ops.matrix._sparse_tables import partly_inverted
from finnlike.custom_ops.matrix.dot_array import DotArray
from finnlike.custom_ops.matrix.matrix_engine import MatrixEngine
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import GRAINS, Pipelined
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Read, Stage, accumulating, accumulator
from finnlike.dataflow.hardware_op import (
    MAX_BEAT_BITS,
    HardwareOp,
    Kernel,
    Memory,
    Port,
    folding,
    require_divisor,
)
from finnlike.dataflow.schedule import Schedule, beat_by_beat
from finnlike.dataflow.turns import TakesTurns
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources


@dataclass(frozen=True, eq=False, kw_only=True)
class MatrixVector(TakesTurns, Pipelined):
    """Multiplies each input vector by a matrix; vector v uses `weights[v % groups]`.

    With `xnor`, inputs and weights are bits, and an output counts the positions where they agree.
    A step multiplies SIMD inputs by PE columns. Unless PE covers all columns, vectors wait in a
    ring of `depth` beats and are read once for every PE columns.
    """

    result_field = "output_type"

    weights: IntArray  # (groups, inputs, columns)
    vectors: int  # a frame, a multiple of the groups
    input_type: DataType
    weight_type: DataType  # may be BIPOLAR
    output_type: DataType = DataType["INT64"]
    xnor: int = 0
    pe: int = folding(1, "PE")
    simd: int = folding(1, "SIMD")
    multiplier: str = folding("lut", "resType")
    ram_style: str = folding("distributed", "ram_style")
    mem_mode: str = folding("internal_embedded", "mem_mode")
    depth: int = folding(0, "depth")  # 0 until sized: two vectors

    def __post_init__(self) -> None:
        require_divisor("SIMD", self.simd, divisors(self.weights.shape[1]))
        require_divisor("PE", self.pe, divisors(self.weights.shape[2]))

    @property
    def _words(self) -> int:
        return self.weights.size // (self.pe * self.simd)

    @property
    def _is_unrolled(self) -> bool:
        """Whether the weights are constants in the logic. Subclasses get theirs at run time."""
        return self._words == 1 and type(self) is MatrixVector

    @cached_property
    def engine(self) -> MatrixEngine:
        density = np.count_nonzero(self.weights) / self.weights.size if self._is_unrolled else None
        array = DotArray(
            pe=self.pe,
            simd=self.simd,
            input_type=self.input_type,
            weight_type=self.weight_type,
            sum_type=self.output_type,
            multiplier=self.multiplier,
            xnor=self.xnor,
            family=self.family,
            grain=self.grain,
            constant_density=density,
        )
        _, inputs, columns = self.weights.shape
        return MatrixEngine(array, inputs, columns, self.depth, self.ram_style)

    @cached_property
    def _adders(self) -> ConstantMatrix | None:
        """The graph of shared adders that takes the engine's place where weights are constants."""
        if not self._is_unrolled or self.multiplier != "lut":
            return None
        factors, offsets = self._linear_form
        types = self.input_type, self.output_type
        matrix = ConstantMatrix(factors[0], offsets[0], *types, shallow=bool(self.grain))
        return matrix if matrix.is_practical else None

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.input_type, self.vectors * self.weights.shape[1], self.simd),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.output_type, self.vectors * self.weights.shape[2], self.pe),)

    @cached_property
    def _linear_form(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Factors and offsets with which the result is x @ factors + offsets, also with `xnor`."""
        weights = self.weights.astype(np.int64)
        if self.xnor:
            return 2 * weights - 1, (1 - weights).sum(axis=1)
        return weights, np.zeros_like(weights[:, 0])

    @cached_property
    def _product(self) -> ExactProduct:
        return ExactProduct(self._linear_form[0], magnitude_of(self.input_type))

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        vectors = frames[0].reshape(-1, *self.weights.shape[:2])
        if self.xnor:
            counts = np.min_scalar_type(-self.weights.shape[1] - 1)
            sums = self._product(vectors, counts) + self._linear_form[1].astype(counts)
        else:
            sums = self._product(vectors, container(self.output_type))
        return (sums.reshape(len(frames[0]), -1),)

    def output_range(self, *ranges: Range) -> Range:
        factors, offset = self._linear_form
        groups, inputs, _ = factors.shape
        each = ranges[0].per(groups * inputs)
        at_low = each.low.reshape(groups, inputs, 1) * factors
        at_high = each.high.reshape(groups, inputs, 1) * factors
        low, high = np.minimum(at_low, at_high), np.maximum(at_low, at_high)
        return Range.of(low.sum(axis=1) + offset, high.sum(axis=1) + offset)

    def foldings(self) -> Iterator[HardwareOp]:
        _, inputs, columns = self.weights.shape
        input_bits, weight_bits = self.input_type.bitwidth(), self.weight_type.bitwidth()
        for pe in divisors(columns):
            for simd in divisors(inputs):
                words = self.weights.size // (pe * simd)
                for style in styles.styles(words, pe * simd * weight_bits):
                    for kind in styles.multiplier_styles(input_bits, weight_bits):
                        yield replace(self, pe=pe, simd=simd, multiplier=kind, ram_style=style)
        if not self.xnor:
            most = MAX_BEAT_BITS // (inputs * input_bits)
            groups = len(self.weights) // self.turns
            yield from (self._merged(n) for n in divisors(groups)[1:] if n <= most)

    def _merged(self, together: int) -> "MatrixVector":
        """The folding that takes several groups a step, as one block-diagonal matrix.

        The zeros of that matrix leave no logic.
        """
        _, inputs, columns = self.weights.shape
        blocks = self.weights.reshape(-1, together, inputs, 1, columns)
        weights = blocks * np.eye(together, dtype=blocks.dtype)[:, None, :, None]
        return replace(
            self,
            weights=weights.reshape(-1, together * inputs, together * columns),
            vectors=self.vectors // together,
            weight_type=type_of(weights),
            pe=together * columns,
            simd=together * inputs,
        )

    @property
    def cycles(self) -> int:
        _, inputs, columns = self.weights.shape
        return int(self.vectors * inputs * columns // (self.pe * self.simd))

    @property
    def has_ring(self) -> bool:
        return self.pe < int(self.weights.shape[2])

    @property
    def hls_backlog(self) -> int:
        return self.engine.beats * (self.engine.passes > 1)

    def schedule(self) -> Schedule:
        if self._adders:
            return beat_by_beat(self.vectors, latency=self.latency)
        return self.engine.schedule(self.vectors, self.latency)

    @property
    def grains(self) -> tuple[int, ...]:
        """The grains to try. With shared adders, any grain asks for the shallowest graph.

        Where a frame is one vector, its time through the adders counts most, so only that is tried.
        """
        return (1,) if self.vectors == 1 and self._adders else GRAINS

    def stages(self, delays: Delays) -> list[Stage]:
        if self._adders:
            return self._adders.stages(delays)
        shape = self._words, self.pe * self.simd * self.weight_type.bitwidth(), self.ram_style
        weights = Read.of(delays, self.family, *shape, written=self.has_registers)
        return self.engine.stages(delays, weights)

    def rough_stages(self, delays: Delays) -> list[Stage]:
        return self._adders.rough_stages(delays) if self._adders else self.stages(delays)

    def loops(self, delays: Delays) -> dict[str, float]:
        if self.engine.beats == 1:
            return {}
        return accumulating(
            delays, accumulator(delays, self.pe, self.output_type.bitwidth(), Read()), Read()
        )

    def estimate(self, costs: CostModel) -> Resources:
        if self._adders:
            return self._adders.estimate(costs)
        shape = self._words, self.pe * self.simd, self.weight_type.bitwidth()
        memory = costs.table(*shape, self.ram_style) + costs.counters(self._words)
        return self.engine.estimate(costs) + memory

    def cells(self, costs: CostModel) -> Resources:
        used = super().cells(costs)
        if not (self._adders and self.cuts):
            return used
        stages = compress(self.stages(self.family.delays), map(int, self.cuts))
        return replace(used, ff=sum(stage.bits + 2 for stage in stages))

    def kernel(self) -> Kernel:
        if self._adders:
            return self._adders.kernel(self.vectors)
        words = self.engine.words(self.weights).reshape(self._words, -1)
        return Kernel(
            "matrix_vector",
            {"VECTORS": self.vectors, "GROUPS": len(self.weights), **self.engine.parameters()},
            {"IN": self.input_type, "OUT": self.output_type},
            {"WEIGHTS": Memory(words, self.weight_type, self.ram_style)},
        )

    def _engine_kernel(self) -> Kernel:
        kernel = self.kernel()
        flat = kernel.memories["WEIGHTS"]
        words = replace(flat, values=flat.values.reshape(-1, self.pe, self.simd))
        weights = self.engine.array.rtl_weights(words)
        parameters = self.engine.rtl_parameters() | self.cut_parameters()
        return adapted(kernel, {"WEIGHTS": weights}, **parameters)

    def rtl_kernel(self) -> Kernel:
        if self._adders:
            return self._adders.rtl_kernel(self.registers)
        kernel = self._engine_kernel()
        # Inverting keeps Yosys from sharing logic among columns, which smaller LUTs gain from.
        weights = kernel.memories["WEIGHTS"]
        flagged = partly_inverted(weights) if self.family.lut_inputs >= 6 else None
        if flagged is None:
            return adapted(kernel, FLAGGED=False)
        return adapted(kernel, {"WEIGHTS": flagged}, FLAGGED=True)
