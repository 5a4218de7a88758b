"""How an operator describes its arithmetic, so that it can be cut into stages by the clock."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from finnlike.devices.banks import ultra_rams
from finnlike.devices.delays import Delays
from finnlike.devices.family import Family

# A block RAM lies as far from the logic around it as this many loads do from their driver.
_LOADS_A_BLOCK = 40


class Register(Enum):
    """Whether a stage ends in a register."""

    ALWAYS = auto()
    USUAL = auto()  # It may, and does where no clock was given. Estimates count these.
    SPARE = auto()  # It may.
    NEVER = auto()  # Logic behind an operator's last register.


class Stage(NamedTuple):
    """A piece of a pipeline, up to the next place where a register can stand."""

    work: str  # what a report calls it
    delay: float
    bits: int  # of its register
    cut: Register = Register.USUAL
    ripple: float = 0  # along its carry chains. Adders in a row ripple side by side.
    bypassed: float | None = None  # the delay without the register, if that differs
    launch: float = 0  # how much slower than a flip-flop the register is
    beside: float = 0  # a path from the operator's own registers that joins the data here

    @property
    def is_usual(self) -> bool:
        return self.cut in (Register.ALWAYS, Register.USUAL)

    @property
    def passed(self) -> float:
        """The stage's delay if it has no register."""
        return self.delay if self.bypassed is None else self.bypassed


def adder(
    delays: Delays, work: str, width: int, bits: int, cut: Register = Register.USUAL
) -> Stage:
    return Stage(work, delays.add(width), bits, cut, delays.carry * width)


def tree(levels: Sequence[Stage]) -> list[Stage]:
    """The levels of a tree, with a usual register behind every second one and behind the last."""
    spare = range(0, len(levels) - 1, 2)
    return [x._replace(cut=Register.SPARE) if n in spare else x for n, x in enumerate(levels)]


def adder_tree(delays: Delays, terms: int, width: int, copies: int, most_bits: int) -> list[Stage]:
    """The stages of `copies` of `fl_tree`, each of which adds `terms` values of `width` bits."""
    levels = range(1, (terms - 1).bit_length() + 1)
    shapes = ((-(-terms >> level), min(width + level, max(most_bits, width))) for level in levels)
    return tree([adder(delays, "an adder tree", w, copies * n * w) for n, w in shapes])


class Read(NamedTuple):
    """The delays of a memory: up to its read register, and from there on."""

    address: float = 0  # from the address to the read register
    loads: int = 0  # on the enable of that register
    data: float = 0  # how much later than a flip-flop it gives its data; only block RAM does
    to_hold: float = 0  # the same, if a holding register follows at once
    launch: float = 0  # how much later than a flip-flop that holding register gives it
    counted: float = 0  # like `address`, but from a counter, so it does not wait for the data

    def from_a_counter(self, delays: Delays) -> "Read":
        """The same read, at an address from a counter. The data only has to reach its register."""
        return self._replace(address=min(self.address, delays.wire), counted=self.address)

    @staticmethod
    def of(
        delays: Delays, family: Family, words: int, bits: int, style: str, *, written: bool = False
    ) -> "Read":
        if words == 1:
            return Read(loads=bits * written)
        if style == "distributed":
            return Read(delays.table(words, bits), bits)
        memories = family.memories
        count, banks = (
            ultra_rams(words, bits)
            if style == "ultra"
            else memories.in_banked_blocks(words, bits, written=written)
        )
        loads = round(_LOADS_A_BLOCK * count)
        address = delays.wire + delays.lut * (banks > 1) + delays.fan(loads)
        data = delays.block + delays.select(banks, bits)
        if delays.takes_registers and banks == 1:
            return Read(address, loads, data, 0, delays.block_held)
        return Read(address, loads, data, data + delays.wire * (banks == 1))


def reading(
    work: str, reads: Iterable[Read], bits: int, held: int, *, cut: Register, slow: bool = False
) -> list[Stage]:
    """The two stages that read some memories, and then hold what they gave.

    `bits` of data only wait in the first, and the second holds `held` bits. The first has a
    register as `cut` says, but always with block RAM. The second usually has one if the blocks are
    `slow`.
    """
    address, loads, data, to_hold, launch, counted = zip(*reads, strict=True)
    is_block = max(data) > 0
    hold = Register.USUAL if is_block and slow else Register.SPARE
    cut = Register.ALWAYS if is_block else cut
    passed = 0 if max(counted) else None  # Without the register, the data only passes by.
    read_bits = bits + sum(loads)
    return [
        Stage(
            f"reading {work}", max(address), read_bits, cut, bypassed=passed, beside=max(counted)
        ),
        Stage(
            f"the memory of {work}",
            max(to_hold),
            held,
            hold,
            bypassed=max(data),
            launch=max(launch),
        ),
    ]


def register(work: str, delay: float, bits: int) -> Stage:
    """A stage that always ends in a register."""
    return Stage(work, delay, bits, Register.ALWAYS)


def ring_read(
    delays: Delays, family: Family, words: int, bits: int, style: str, *, adds: bool = False
) -> Read:
    """The delays of reading a ring. One that `adds` finds each address from the start of a run."""
    read = Read.of(delays, family, words, bits, style, written=True)
    adding = adds * modular_add(delays, words)
    return read._replace(address=max(read.address, delays.wire) + adding)


def modular_add(delays: Delays, modulus: int) -> float:
    bits = (modulus - 1).bit_length()
    if 2 * bits <= delays.lut_inputs + 2:
        return delays.lut
    return delays.compare(bits) + (delays.adder + delays.lut) * (modulus != 1 << bits)


def delay_line(delays: Delays, family: Family, depth: int, bits: int, style: str) -> Read:
    """The delays of an `fl_delay_line`, whose own registers hold what it gives."""
    if depth <= 2:
        return Read(delays.wire, depth * bits)
    read = Read.of(delays, family, depth - 1, bits, style, written=True)
    return Read(max(read.address, read.to_hold), read.loads, read.launch)


def accumulator(
    delays: Delays, lanes: int, bits: int, bank: Read, *, compares: bool = False
) -> Stage:
    """The stage of `fl_accumulator`, with the delay from a new term to the total."""
    delay = delays.add(bits) + delays.carry * bits + compares * (delays.fan(bits) + delays.lut)
    return register("the accumulators", delay, lanes * bits + bank.loads)


def accumulating(delays: Delays, stage: Stage, bank: Read) -> dict[str, float]:
    """The delays of an accumulator's loops: from the earlier totals, and through their bank."""
    choosing = max(bank.data, delays.fan(stage.bits)) + delays.lut
    return {stage.work: choosing + stage.delay, "the bank of sums": bank.address}


def ring_control(delays: Delays, depth: int) -> float:
    """The delay of `fl_ring`'s loop: from its count, to the step that this allows, and back."""
    return 2 * delays.compare(depth.bit_length()) + 3 * delays.lut
