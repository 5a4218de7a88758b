"""Counts of FPGA cells."""

from dataclasses import dataclass, field

# As reports and device files call them.
KINDS = ("LUT", "FF", "BRAM_18K", "URAM", "DSP")


@dataclass(frozen=True, slots=True)
class Resources:
    """What a piece of hardware takes, or a board offers. LUTs used as memory count as LUTs."""

    lut: float = 0
    ff: float = 0
    bram18: float = 0
    uram: float = 0
    dsp: float = 0
    # Bits a cycle from external memory, while the hardware runs. No cell, so not in `counts`.
    bandwidth: float = 0
    # False if some part has no cost model. The counts are then lower bounds.
    known: bool = field(default=True, kw_only=True)

    @property
    def fillable_bits(self) -> float:
        """The most bits of constants that a bitstream can put into these block RAMs and LUTs."""
        return self.bram18 * (18 << 10) + self.lut * 64

    def __add__(self, other: "Resources") -> "Resources":
        # Spelt out, since folding adds these up for every candidate of every layer.
        return Resources(
            self.lut + other.lut,
            self.ff + other.ff,
            self.bram18 + other.bram18,
            self.uram + other.uram,
            self.dsp + other.dsp,
            self.bandwidth + other.bandwidth,
            known=self.known and other.known,
        )

    def __mul__(self, times: float) -> "Resources":
        lut, ff, bram18, uram, dsp = self.counts
        cells = lut * times, ff * times, bram18 * times, uram * times, dsp * times
        return Resources(*cells, self.bandwidth * times, known=self.known)

    @property
    def counts(self) -> tuple[float, ...]:
        return (self.lut, self.ff, self.bram18, self.uram, self.dsp)

    def as_report(self) -> dict[str, int]:
        """Whole numbers under the keys that reports use."""
        return {key: round(count) for key, count in zip(KINDS, self.counts, strict=True)}


UNKNOWN = Resources(known=False)
