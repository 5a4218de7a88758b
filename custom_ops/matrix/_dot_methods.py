"""The ways in which `fl_dot_array` builds dot products: the stages, excess and cost of each."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from finnlike.core.datatype import DataType
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.products import Products
from finnlike.custom_ops.shared.stages import Register, Stage, adder, adder_tree, register, tree
from finnlike.devices.delays import Delays
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources

# The values of the templates' parameter METHOD.
_MULTIPLIERS, _ROWS_BY_WEIGHT, _ROWS_BY_INPUT, _PLANES, _PLANES_IN_LUT6, _PACKED, _STAGGERED = (
    range(7)
)

# Working out more low bits of a product in LUTs costs too much of what the DSP saves.
_MAX_OVERLAP = 2


@dataclass(frozen=True)
class Operands:
    """One dot product of `lanes` inputs and weights, modulo the size of `total`."""

    lanes: int
    x: DataType
    w: DataType
    total: DataType
    family: Family
    constant: bool = False  # the weights never change, so synthesis folds them into the logic
    grain: int = 0

    @property
    def longest_chain(self) -> int:
        return min(self.grain or self.family.longest_chain, self.family.longest_chain)


@dataclass(frozen=True)
class _Tree:
    """An `fl_weighted_tree` over axes of (size, step), whose terms are at most `most`."""

    axes: tuple[tuple[int, int], ...]
    most: int
    out_bits: int

    def stages(self, delays: Delays, copies: int) -> list[Stage]:
        work, levels = "an adder tree", self._cells[1]
        return tree([adder(delays, work, bits, copies * sums * bits) for sums, bits in levels])

    @cached_property
    def _cells(self) -> tuple[int, list[tuple[int, int]]]:
        """The tree's LUTs, and for each level the number of its sums and their width.

        An adder takes a LUT for each bit in which its operands overlap.
        """
        nodes, most = math.prod(size for size, _ in self.axes), self.most
        luts, outputs = 0, []
        for size, step in self.axes:
            others, shift = nodes // size, step
            while size > 1:
                luts += others * (size // 2) * max(0, min(most.bit_length(), self.out_bits) - shift)
                size, most, shift = (size + 1) // 2, most + (most << shift), 2 * shift
                outputs.append((others * size, min(most.bit_length(), self.out_bits)))
            nodes = others
        return luts, outputs

    def estimate(self, costs: CostModel) -> Resources:
        luts, levels = self._cells
        registers = sum(map(math.prod, [*levels[1:-1:2], *levels[-1:]]))
        return costs.logic("dot.adders", luts) + Resources(ff=registers)


@dataclass(frozen=True)
class Method(ABC):
    """One way to build dot products. `columns` of them share their inputs."""

    of: Operands

    @abstractmethod
    def stages(self, delays: Delays, columns: int) -> list[Stage]: ...

    @property
    @abstractmethod
    def excess(self) -> int:
        """By how much every sum is too large. The accumulators start that much lower."""

    @abstractmethod
    def parameters(self) -> dict[str, int]: ...

    @abstractmethod
    def estimate(self, costs: CostModel, columns: int) -> Resources: ...


@dataclass(frozen=True)
class Multipliers(Method):
    """A multiplier a lane: for operands wider than a DSP, and for constants that are mostly 0."""

    style: str

    @cached_property
    def _products(self) -> Products:
        of = self.of
        bits = min(of.x.bitwidth() + of.w.bitwidth(), of.total.bitwidth())
        return Products(of.lanes, of.x, of.w, bits, self.style, of.family, of.grain)

    def stages(self, delays: Delays, columns: int) -> list[Stage]:
        first, *others = (x._replace(bits=x.bits * columns) for x in self._products.stages(delays))
        first = first._replace(delay=first.delay + delays.fan(columns))
        shape = self.of.lanes, self._products.bits, columns, self.of.total.bitwidth()
        return [first, *others, *adder_tree(delays, *shape)]

    @property
    def excess(self) -> int:
        return 0

    def parameters(self) -> dict[str, int]:
        x_piece, w_piece = self._products.pieces
        return {"METHOD": _MULTIPLIERS, "X_PIECE": x_piece, "W_PIECE": w_piece}

    def estimate(self, costs: CostModel, columns: int) -> Resources:
        of = self.of
        dot = costs.dot(of.lanes, of.x, of.w, of.total, self.style, constant=of.constant)
        return (dot + self._products.joining(costs)) * columns


@dataclass(frozen=True)
class BoothRows(Method):
    """Products in LUTs: one operand is recoded into Booth digits, each of which gives a row.

    See `fl_booth_dot`.
    """

    recodes_input: bool

    @property
    def _types(self) -> tuple[DataType, DataType]:
        """The types of the operand that makes the rows, and of the one that becomes digits."""
        return (self.of.w, self.of.x) if self.recodes_input else (self.of.x, self.of.w)

    @cached_property
    def _digits(self) -> int:
        return (self._types[1].bitwidth() + 2 - self._types[1].signed()) // 2

    @cached_property
    def _row_bits(self) -> int:
        a, b = self._types
        return a.bitwidth() + (not a.signed()) + (b.bitwidth() > 1)

    @cached_property
    def _chains(self) -> int:
        return math.ceil(self.of.lanes / self.of.longest_chain)

    @property
    def _chain(self) -> int:
        return math.ceil(self.of.lanes / self._chains)

    @cached_property
    def _tree(self) -> _Tree:
        a, b = self._types
        row = (1 << self._row_bits - 1) + (max(-int(a.min()), int(a.max())) << (b.bitwidth() > 1))
        axes = (self._chains, 0), (self._digits, 2)
        return _Tree(axes, self._chain * row, self.of.total.bitwidth())

    def stages(self, delays: Delays, columns: int) -> list[Stage]:
        a, b = (each.bitwidth() for each in self._types)
        loads = columns * (self._row_bits if self.recodes_input else self._digits * min(b, 2))
        gates = delays.gates(min(a, 2) + min(b, 3)) - delays.lut / 2 * (delays.lut_inputs >= 6)
        bits = self._tree.most.bit_length()
        delay = delays.fan(2 * loads) + gates + self._chain * delays.adder + delays.carry * bits
        rows = register("the products", delay, columns * self._digits * self._chains * bits)
        return [rows, *self._tree.stages(delays, columns)]

    @property
    def excess(self) -> int:
        return self.of.lanes * sum(1 << self._row_bits - 1 + 2 * n for n in range(self._digits))

    def parameters(self) -> dict[str, int]:
        method = _ROWS_BY_INPUT if self.recodes_input else _ROWS_BY_WEIGHT
        return {"METHOD": method, "CHAIN": self._chain}

    def estimate(self, costs: CostModel, columns: int) -> Resources:
        bits = self.of.lanes * self._digits * self._row_bits
        if self.of.constant:
            column = costs.logic("dot.constant_rows", bits / 2)
        elif self._types[1].bitwidth() == 1:
            column = costs.logic("dot.plain_rows", bits)
        else:
            column = costs.logic("dot.booth_rows", bits)
        column += Resources(ff=self._digits * self._chains * self._tree.most.bit_length())
        return (column + self._tree.estimate(costs)) * columns


@dataclass(frozen=True)
class BitPlanes(Method):
    """Narrow products without multipliers: for each pair of bit planes, set bits are counted.

    See `fl_plane_dot`.
    """

    @property
    def _weight_planes(self) -> int:
        return 2 if self.of.w == "BIPOLAR" else self.of.w.bitwidth()

    @property
    def _triples(self) -> int:
        return math.ceil(self.of.lanes / 3)

    @cached_property
    def _tree(self) -> _Tree:
        most = min(self._triples, 6 * self.of.longest_chain)
        chains = math.ceil(self._triples / most)
        axes = (chains, 0), (2, 1), (self.of.x.bitwidth(), 1), (self._weight_planes, 1)
        return _Tree(axes, most, self.of.total.bitwidth())

    def stages(self, delays: Delays, columns: int) -> list[Stage]:
        pairs, most = columns * self._weight_planes * self.of.x.bitwidth(), self._tree.most
        gates = delays.fan(2 * columns * self._weight_planes) + delays.gates(6)
        counting = delays.gates(min(most, 6)) + (most - 1) // 6 * delays.adder
        counts = 2 * pairs * self._tree.axes[0][0] * most.bit_length()
        return [
            register("the products", gates, 2 * pairs * self._triples),
            Stage("counting bits", counting, counts),
            *self._tree.stages(delays, columns),
        ]

    @property
    def excess(self) -> int:
        x, w = _places(self.of.x, self.of.x.bitwidth()), _places(self.of.w, self._weight_planes)
        return self.of.lanes * sum(-a * b for a in x for b in w if a * b < 0)

    def parameters(self) -> dict[str, int]:
        in_lut6 = self.of.family.lut_inputs >= 6 and not self.of.constant
        return {"METHOD": _PLANES_IN_LUT6 if in_lut6 else _PLANES, "CHAIN": self.of.longest_chain}

    def estimate(self, costs: CostModel, columns: int) -> Resources:
        triples, chains = self._triples, self._tree.axes[0][0]
        term = "dot.constant_triples" if self.of.constant else "dot.triples"
        counting = 3 * (triples // 6) + (0, 0, 2, 2, 3, 3)[triples % 6]
        pair = costs.logic(term, 2 * triples) + costs.logic("dot.counts", 2 * counting)
        pair += Resources(ff=2 * (triples + chains * self._tree.most.bit_length()))
        # With bipolar weights, all columns share a count of the inputs themselves.
        planes = columns + 1 if self.of.w == "BIPOLAR" else columns * self._weight_planes
        return pair * (planes * self.of.x.bitwidth()) + self._tree.estimate(costs) * columns


def _places(datatype: DataType, bits: int) -> list[int]:
    """What each bit of a two's-complement number counts."""
    return [-(1 << n) if datatype.signed() and n == bits - 1 else 1 << n for n in range(bits)]


@dataclass(frozen=True)
class PackedProducts(Method):
    """Products in DSPs, each of which multiplies one input by the weights of `packed` columns.

    The weights stand `spacing` bits apart. `chain` products are added before the columns are
    parted, and their sum may reach `overlap` bits into the next column. See `fl_packed_dots`.
    """

    packed: int
    chain: int
    spacing: int
    overlap: int
    staggered: bool = False  # Each DSP of a chain works a stage later. See `fl_dsp_cascade`.

    @classmethod
    def choices(cls, of: Operands, columns: int) -> Iterator["PackedProducts"]:
        """All packings that take one DSP a lane. A chain too long for one stage is staggered."""
        wide, narrow = of.family.dsp.wide, of.family.dsp.narrow
        x_bits, w_bits = (each.bitwidth() + (not each.signed()) for each in (of.x, of.w))
        if of.w == "BIPOLAR" or x_bits > narrow:
            return
        most_overlap = min(_MAX_OVERLAP, of.x.bitwidth(), of.w.bitwidth() - 1)
        longest = of.family.longest_chain if of.family.dsp.has_cascade else of.longest_chain
        for chain in range(1, min(of.lanes, longest) + 1):
            for overlap in range(most_overlap + 1):
                spacing = max(_field_bits(of, chain, overlap) - overlap, of.w.bitwidth())
                most = min(columns, 1 + (wide - w_bits) // spacing)
                for packed in range(2 if overlap else 1, most + 1):
                    choice = cls(of, packed, chain, spacing, overlap, chain > of.longest_chain)
                    if choice._fills_dsp(columns % packed or packed):
                        yield choice

    def _fills_dsp(self, columns: int) -> bool:
        """Whether a pack of so many columns has a product that synthesis leaves to a DSP."""
        x_bits, w_bits = self.of.x.bitwidth(), self.of.w.bitwidth()
        exact = x_bits + w_bits + (self.of.x.signed() != self.of.w.signed())
        bits = (columns - 1) * self.spacing + min(exact, self.spacing + self.overlap)
        return self.of.family.dsp.count(x_bits, w_bits, bits) > 0

    @property
    def _chains(self) -> int:
        return math.ceil(self.of.lanes / self.chain)

    @property
    def _lag(self) -> int:
        return self.chain - 1 if self.staggered else 0

    @property
    def _is_corrected(self) -> bool:
        """Whether weights are made unsigned, which the sum of the inputs makes up for."""
        return self.packed > 1 and self.of.w.signed()

    @cached_property
    def _tree(self) -> _Tree:
        most = (1 << self.spacing + self.overlap) - 1
        return _Tree(((self._chains, 0),), most, self.of.total.bitwidth())

    @cached_property
    def _input_tree(self) -> _Tree:
        most = (1 << self.of.x.bitwidth()) - 1
        return _Tree(((self.of.lanes, 0),), most, self.of.total.bitwidth())

    def stages(self, delays: Delays, columns: int) -> list[Stage]:
        packs, field = math.ceil(columns / self.packed), self.spacing + self.overlap
        bits, total = columns * self._chains * field, self.of.total.bitwidth()
        in_a_row = 1 if self.staggered else max(self.chain - 1, 1)
        adding = in_a_row * delays.adder + delays.carry * self.packed * field
        dsp = (delays.dsp_held if delays.takes_registers else delays.dsp) + delays.fan(packs)
        parting = 2 * delays.adder + delays.carry * field
        correcting = delays.adder + delays.fan(columns) + delays.compare(total)
        return [
            *[register("a DSP", max(dsp, delays.block_held + adding), bits)] * self._lag,
            Stage("a DSP", dsp, bits, Register.ALWAYS, launch=delays.block_held),
            register("the sums of DSPs", adding, bits),
            *[register("parting the products", parting, bits)] * (self.overlap > 0),
            *self._tree.stages(delays, columns),
            *[register("correcting the sums", correcting, columns * total)] * self._is_corrected,
        ]

    @property
    def excess(self) -> int:
        signed = self.of.x.signed() or self.of.w.signed()
        half = 1 << (self.spacing + self.overlap - 1) if signed else 0
        return self._chains * (half + _parting_offset(self.overlap))

    def parameters(self) -> dict[str, int]:
        sizes = {"PACKED": self.packed, "SPACING": self.spacing, "OVERLAP": self.overlap}
        return {"METHOD": _STAGGERED if self.staggered else _PACKED, "CHAIN": self.chain, **sizes}

    def estimate(self, costs: CostModel, columns: int) -> Resources:
        lanes, packs = self.of.lanes, math.ceil(columns / self.packed)
        total = self.beside_dsps(costs, columns)
        if not costs.family.dsp.takes_sums:
            bits = columns * self.spacing + packs * self.overlap
            total += costs.logic("dot.adders", (lanes - self._chains) * bits)
            total += Resources(ff=(lanes + (lanes if self.staggered else self._chains)) * bits)
        return total

    def beside_dsps(self, costs: CostModel, columns: int) -> Resources:
        """The DSPs, and what is left to the fabric if they take their adders and registers in."""
        lanes, packs = self.of.lanes, math.ceil(columns / self.packed)
        total = Resources(dsp=packs * lanes) + self._tree.estimate(costs) * columns
        if self.staggered and not costs.of_hls:
            operand_bits = self.of.x.bitwidth() + columns * self.of.w.bitwidth()
            total += Resources(ff=lanes * self._lag / 2 * operand_bits)
        if self.overlap:
            fields, overlap = (columns - packs) * self._chains, self.overlap
            total += costs.logic("dot.overlap", fields * (self.chain * (2 * overlap - 1) + overlap))
            total += Resources(ff=(self._lag + 2) * overlap * fields)
            total += Resources(ff=columns * self._chains * (self.spacing + overlap))
        if self._is_corrected:
            sum_bits = self.of.total.bitwidth()
            bits = min(sum_bits, (self._chains * self._tree.most).bit_length())
            total += self._input_tree.estimate(costs) + Resources(ff=columns * sum_bits)
            total += costs.logic("dot.adders", (columns - packs) * max(0, bits - 3))
        return total


def _parting_offset(overlap: int) -> int:
    """What parting columns that overlap by so many bits adds to the sum of each."""
    return 1 << overlap if overlap else 0


def _field_bits(of: Operands, chain: int, overlap: int) -> int:
    """The width that holds the sum of `chain` products in any column, once it is parted."""
    x_ends, w_ends = (int(of.x.min()), int(of.x.max())), (int(of.w.min()), int(of.w.max()))
    spare = _parting_offset(overlap)

    def needed(weights: tuple[int, int], *, signed: bool) -> int:
        sums = [chain * x * w for x in x_ends for w in weights]
        return max(max(sums) + spare, -min(sums) - 1).bit_length() + signed

    lower = needed((0, w_ends[1] - w_ends[0]), signed=of.x.signed())
    return max(lower, needed(w_ends, signed=of.x.signed() or of.w.signed()))
