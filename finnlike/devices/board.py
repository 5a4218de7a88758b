"""A part, which is one FPGA, and a board that carries it."""

from dataclasses import dataclass, replace

from finnlike.devices.family import Family
from finnlike.devices.open_flow import Wiring
from finnlike.devices.resources import Resources


@dataclass(frozen=True)
class Part:
    name: str  # as its vendor's tools spell it
    device: str  # the name without package and speed grade
    family: Family
    capacity: Resources
    speed: float = 1  # how many times as fast as the family's `delays` it is


@dataclass(frozen=True)
class Dram:
    """The external memory that weights can stream from."""

    gigabytes_a_second: float  # at its pins
    port_bits: int  # of each port from the fabric
    ports: int = 3  # that the shell has for weights

    def bandwidth(self, clock_mhz: float) -> float:
        """Bits a cycle that a design can count on. Refresh and the processor take the rest."""
        sustained = 0.6 * 8000 * self.gigabytes_a_second / clock_mhz
        return min(sustained, self.ports * self.port_bits)


@dataclass(frozen=True, eq=False)
class Board:
    name: str
    part: Part
    dram: Dram = Dram(0, 0, 0)
    zynq_board_file: str | None = None  # its name in Vivado's board store, for the Zynq shell
    wiring: Wiring | None = None  # for the serial shell
    # For a board of the user's own: its device file as JSON, which goes into what is built for it.
    definition: str | None = None

    @property
    def family(self) -> Family:
        return self.part.family

    @property
    def capacity(self) -> Resources:
        return self.part.capacity

    @property
    def has_shell(self) -> bool:
        return bool(self.zynq_board_file or self.wiring)

    def sped_up(self, factor: float) -> "Board":
        return replace(self, part=replace(self.part, speed=factor * self.part.speed))

    def shares(self, used: Resources) -> dict[str, float]:
        """The part of each resource that is used, under the keys of reports."""
        have = self.capacity.as_report()
        return {key: count / max(have[key], 1e-9) for key, count in used.as_report().items()}

    def shortfall(self, used: Resources) -> str:
        """What the board lacks for `used`, to follow the word "needs". Empty if that fits."""
        need, have = used.as_report(), self.capacity.as_report()
        if not (short := [key for key in need if need[key] > have[key]]):
            return ""
        first, *rest = short
        others = ", ".join(f"{key} ({need[key]:,} for {have[key]:,})" for key in rest)
        return (
            f"{need[first]:,} {first}, {need[first] - have[first]:,} more than the {self.name} has"
            + (f", and too many {others}" if others else "")
        )
