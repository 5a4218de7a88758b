"""What the compiler needs to know of a family of FPGAs. Each file in `families/` states one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from finnlike.devices.delays import Delays
from finnlike.devices.memories import Memories
from finnlike.devices.open_flow import OpenFlow
from finnlike.devices.resources import Resources


@dataclass(frozen=True, kw_only=True)
class Dsp:
    """The hard multiplier, as Yosys uses it."""

    name: str
    wide: int  # bits of its two signed operands
    narrow: int
    least_product_bits: int = 0  # A narrower product goes into LUTs, whatever is asked for.
    takes_sums: bool = False  # Whether the adder and the register behind a product go in too.
    has_cascade: bool = False  # Whether it can add its neighbour's sum, if only in another tool.

    def count(self, a_bits: int, b_bits: int, product_bits: int) -> int:
        """The number of DSPs that a product of signed operands takes, which may be 0."""
        if product_bits < self.least_product_bits:
            return 0
        (narrow, wide), piece = sorted((a_bits, b_bits)), self.narrow - 1
        return math.ceil((narrow - 1) / piece) * (1 + math.ceil(max(wide - self.wide, 0) / piece))


@dataclass(frozen=True, kw_only=True)
class Synthesis:
    """How Yosys counts a design's cells."""

    script: str  # with `{top}` for the top module
    files: Mapping[str, str] = field(default_factory=dict)  # that the script reads, by name
    # What a cell takes up, by a regular expression for its type. Others take nothing.
    cells: Mapping[str, Resources]
    # Whose cells those are, if Yosys does not know the family's own. Its estimates are then rough.
    stand_in: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Family:
    name: str  # in device files, reports and saved graphs
    title: str
    lut_inputs: int
    memories: Memories
    dsp: Dsp
    delays: Delays
    # How many times as fast as the slowest each speed grade is, by the start of its name.
    speeds: Mapping[str, float] = field(default_factory=dict)
    longest_chain: int  # adders in a row, behind an operand that many of them read
    # Whether block RAM has a second register, if no clock says otherwise.
    slow_blocks: bool = False
    synthesis: Synthesis
    # LUTs for each unit of the cost model's terms, with "other" for the terms that are not listed.
    factors: Mapping[str, float]
    in_vivado: bool = False
    open_flow: OpenFlow | None = None

    @property
    def has_uram(self) -> bool:
        return any(cell.uram for cell in self.synthesis.cells.values())

    def speed_of(self, grade: str) -> float:
        return self.speeds.get(max(filter(grade.startswith, self.speeds), key=len, default=""), 1)

    def __repr__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: object) -> "Family":
        return self  # Families are told apart by identity.
