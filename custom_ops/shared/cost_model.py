"""What the shared modules of `rtl_templates` cost in each FPGA family, as Yosys maps them.

Memories, DSPs and flip-flops are counted. Logic is counted in named terms, each a first guess in
6-input LUTs, and each family has a measured factor for each term. `benchmarks/fit_estimates`
writes those, and needs LUTs to be linear in the factors.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import ClassVar

from finnlike.core.datatype import DataType
from finnlike.custom_ops.shared.rtl_kernel import tree_stages
from finnlike.devices.banks import ultra_rams
from finnlike.devices.families import REFERENCE
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources

# The factor of a term that has none of its own, and of an operator that counts only 6-input LUTs.
OTHER = "other"

# Folding prices thousands of candidates, which have most of their parts in common.
_remembered = lru_cache(maxsize=1 << 14)


@dataclass(frozen=True, eq=False)
class CostModel:
    """Prices the parts from which operators are built, in the cells of one family."""

    family: Family
    factors: Mapping[str, float]
    of_hls: ClassVar[bool] = False  # for operators whose C++ is built otherwise than their RTL

    def logic(self, term: str, luts: float) -> Resources:
        """The cost of logic that is guessed at `luts`, corrected by the factor fitted to `term`."""
        factor = self.factors.get(term)
        return Resources(lut=luts * (self.factors[OTHER] if factor is None else factor))

    def select(self, choices: int, bits: int, term: str = "select") -> Resources:
        """A multiplexer. A 6-input LUT chooses among four."""
        if choices == 1:
            return Resources()
        if choices <= 4:
            return self.logic(f"{term}.of_{choices}", bits)
        return self.logic(f"{term}.of_many", bits * (choices - 1) / 3)

    @_remembered
    def rom(self, depth: int, bits: int, style: str = "distributed") -> Resources:
        """A ROM with its read register. `bits` counts the columns that are not constant."""
        if depth == 1:
            return Resources()
        if style != "distributed":
            return self._blocks(depth, bits, style, written=False)
        if depth <= 16:
            # Few words allow only so many different columns, and equal ones are merged.
            patterns = 2**depth
            distinct = (patterns - 2) * (1 - (1 - 1 / patterns) ** bits)
            return self.logic("rom.16_words", distinct) + Resources(ff=distinct)
        if depth <= 256:
            words = 1 << (depth - 1).bit_length()
            cells = self.logic(f"rom.{words}_words", bits * max(1, words / 64))
        else:
            # Tables of 256 words, and a multiplexer.
            cells = self.logic("rom.256_words", bits * depth / 64)
            cells += self.logic("rom.joining", bits * depth / 256)
        return cells + Resources(ff=bits)

    def table(self, depth: int, values: int, bits: int, style: str) -> Resources:
        """A ROM with so many values of so many bits in a word."""
        return self.rom(depth, values * bits, style)

    def bank(self, depth: int, lanes: int, bits: int, style: str) -> Resources:
        """The memory in which `depth` - 1 sums wait, while one more is being added to."""
        return self.delay_line(depth - 1, lanes * bits, style)

    @_remembered
    def ram(self, depth: int, bits: int, style: str = "distributed") -> Resources:
        """A RAM with one port that writes and one that reads, and its read register."""
        if depth == 1:
            return Resources(ff=2 * bits)
        if style != "distributed":
            return self._blocks(depth, bits, style, written=True)
        return self._lut_ram(depth, bits, one_port=False)

    def _lut_ram(self, depth: int, bits: int, *, one_port: bool) -> Resources:
        if not self.family.memories.two_port_luts:
            return Resources(ff=(depth + 1) * bits) + self._banks(depth, bits)
        luts, banks = self.family.memories.in_luts(depth, bits, one_port=one_port)
        return Resources(lut=luts, ff=bits) + self._banks(banks, bits)

    def _blocks(self, depth: int, bits: int, style: str, *, written: bool) -> Resources:
        """A memory in block RAM or UltraRAM, with the logic that joins its banks.

        The RTL chooses its banks itself. The C++ leaves them to the tool.
        """
        memories = self.family.memories
        if style == "ultra":
            count, banks = (memories.in_ultra_ram if self.of_hls else ultra_rams)(depth, bits)
            return Resources(uram=count) + self._banks(banks, bits)
        in_blocks = memories.in_blocks if self.of_hls else memories.in_banked_blocks
        count, banks = in_blocks(depth, bits, written=written)
        return Resources(bram18=count) + self._banks(banks, bits)

    def _banks(self, banks: int, bits: int) -> Resources:
        return self.select(banks, bits, "banks") + self.logic("banks.enable", banks - 1)

    def delay_line(self, depth: int, bits: int, style: str = "distributed") -> Resources:
        if depth <= 2:
            return Resources(ff=depth * bits)
        if style == "distributed":
            return self._lut_ram(depth - 1, bits, one_port=True) + self.counters(depth - 1)
        return self._blocks(depth - 1, bits, style, written=True) + self.counters(depth - 1)

    @_remembered
    def ring(self, depth: int, bits: int, style: str, *, words: int, run: int = 1) -> Resources:
        """A ring buffer of `depth` beats in `words` of RAM, which frees `run` beats at a time."""
        width = depth.bit_length()
        control = self.counters(words, words) + self.logic("ring.count", width + 2)
        if run > 1:
            control += self.modular_add(words) * 1.5 + self.logic("ring.runs", width)
        return self.ram(words, bits, style) + control + Resources(ff=width)

    def modular_add(self, modulus: int) -> Resources:
        bits = (modulus - 1).bit_length()
        if modulus == 1 << bits:
            return self.logic("modular_add.wraps", bits)
        return self.logic("modular_add.subtracts", 2 * bits)

    @_remembered
    def counters(self, *limits: int) -> Resources:
        widths = [(limit - 1).bit_length() for limit in limits if limit > 1]
        ends = self.logic("counter.end", len(widths))
        return ends + self.logic("counter.bits", sum(widths) / 5) + Resources(ff=sum(widths))

    @_remembered
    def pipeline(self, stages: int, *, flags: int = 0) -> Resources:
        """The control of so many stages, through which `flags` bits travel with each step."""
        return self.logic("pipeline", 2 * stages + 1) + Resources(ff=stages * (1 + flags))

    def tree(self, terms: int, bits: int, term: str = "tree") -> Resources:
        """A tree of adders or comparators that joins `terms` values of so many bits."""
        registers = sum(
            math.ceil(terms / 4**stage) * (bits + 2 * stage)
            for stage in range(1, tree_stages(terms) + 1)
        )
        return self.logic(term, (terms - 1) * (bits + 1)) + Resources(ff=registers)

    def multiplier(
        self, a_bits: int, b_bits: int, style: str, *, product_bits: int = 0, constant: bool = False
    ) -> Resources:
        """A multiplier with its register. A `constant` b has about half of its bits set."""
        narrow, wide = sorted((a_bits, b_bits))
        product_bits = product_bits or a_bits + b_bits
        if style == "dsp" and (dsps := self.family.dsp.count(a_bits, b_bits, product_bits)):
            return Resources(dsp=dsps)
        luts = narrow * wide + (math.ceil(narrow / 4) - 1) * (wide + 2)
        if constant:
            cells = self.logic("multiplier.constant", luts / 3)
        elif style == "dsp":
            cells = self.logic("multiplier.inferred", 1.6 * luts)
        else:
            cells = self.logic("multiplier.rows", luts)
        return cells + Resources(ff=product_bits)

    def dot(
        self, lanes: int, x: DataType, w: DataType, total: DataType, style: str, *, constant: bool
    ) -> Resources:
        bits, least = x.bitwidth() + w.bitwidth(), self.family.dsp.least_product_bits
        if style == "dsp" and bits + (x.signed() != w.signed()) == least:
            bits = least
        bits = min(bits, total.bitwidth())
        widths = x.bitwidth(), w.bitwidth()
        each = self.multiplier(*widths, style, product_bits=bits, constant=constant)
        # A DSP's own adder joins a pair.
        return each * lanes + self.tree(lanes - lanes // 2 if each.dsp else lanes, bits)


@cache
def costs_of(family: Family) -> CostModel:
    return CostModel(family, family.factors)


@cache
def unfitted(family: Family) -> CostModel:
    """The cost model without fitted factors, for choices that shape the hardware.

    A new fit must not change the hardware that it was fitted to.
    """
    return CostModel(family, {OTHER: 1.0})


UNFITTED = unfitted(REFERENCE)
