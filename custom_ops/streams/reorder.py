"""Any fixed read pattern over a frame: windows, transposes, upsampling, slices, padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, Range, divisors, type_of
from finnlike.custom_ops.shared import styles
from finnlike.custom_ops.shared.cost_model import CostModel
from finnlike.custom_ops.shared.pipelined import Pipelined
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.custom_ops.shared.stages import Register, Stage, reading, ring_read
from finnlike.custom_ops.streams._walk import Walk
from finnlike.custom_ops.streams.shuffle import Shuffle
from finnlike.dataflow.hardware_op import (
    WIDEST_BEAT_BITS,
    HardwareOp,
    HlsForm,
    Kernel,
    Memory,
    Port,
    folding,
    require_divisor,
)
from finnlike.dataflow.loop_nest import Guard, LoopNest, extremes, sweep
from finnlike.dataflow.schedule import Buffered, Schedule, every
from finnlike.dataflow.series import Series, block_for
from finnlike.devices.delays import Delays
from finnlike.devices.resources import Resources

# Each read port is a copy of the ring.
_MAX_PORTS = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class Reorder(Pipelined):
    """Writes its input into a ring of `depth` beats, and reads it as a `LoopNest` says.

    An input beat has SIMD elements; an output beat holds `ports` of them, read at once. A step
    waits for the highest address of its ports, clamped to the frame, whether it pads or not.
    """

    hls_form = HlsForm.RING
    has_ring = True
    ready_luts = 1

    datatype: DataType
    elements: int
    counts: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    guards: tuple[int, ...] = ()  # for each: a stride for every loop, offset, extent
    table: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    pad_value: int = 0
    simd: int = folding(1, "SIMD")
    ports: int = folding(1, "ports")
    ram_style: str = folding("distributed", "ram_style")
    depth: int = folding(0, "depth")  # 0 until sized

    def __post_init__(self) -> None:
        require_divisor("SIMD", self.simd, self._simd_choices)
        require_divisor("ports", self.ports, self._port_choices(self.simd))
        styles.require_style(self.ram_style)

    @staticmethod
    def of(nest: LoopNest, datatype: DataType, elements: int, pad_value: int = 0) -> "Reorder":
        nest = nest.simplified()
        return Reorder(
            datatype=datatype,
            elements=elements,
            counts=nest.counts,
            strides=nest.strides,
            offset=nest.offset,
            guards=tuple(n for g in nest.guards for n in (*g.strides, g.offset, g.extent)),
            table=np.zeros(0, np.int64) if nest.table is None else nest.table,
            pad_value=pad_value,
        )

    @cached_property
    def nest(self) -> LoopNest:
        each = len(self.counts) + 2
        rows = (self.guards[at : at + each] for at in range(0, len(self.guards), each))
        guards = tuple(Guard(row[:-2], *row[-2:]) for row in rows)
        table = self.table.astype(np.int64) if self.table.size else None
        return LoopNest(self.counts, self.strides, self.offset, guards, table)

    @property
    def _simd_choices(self) -> tuple[int, ...]:
        if self.strides[-1] != 1 or any(guard.strides[-1] for guard in self.nest.guards):
            return (1,)
        starts = int(np.gcd.reduce(self.table[self.table > 0].astype(np.int64)))
        aligned = (self.elements, self.counts[-1], self.offset, starts, *self.strides[:-1])
        return divisors(math.gcd(*aligned))

    def _port_choices(self, simd: int) -> tuple[int, ...]:
        """The legal numbers of read ports.

        Ports unroll the innermost loops: some of them whole, and a part of the next.
        """
        choices, inner = {1}, 1
        for count in reversed((*self.counts[:-1], self.counts[-1] // simd)):
            choices.update(inner * part for part in divisors(count))
            inner *= count
        return tuple(sorted(ports for ports in choices if ports <= _MAX_PORTS))

    @cached_property
    def _walk(self) -> Walk:
        counts = [*self.counts[:-1], self.counts[-1] // self.simd]
        unrolled, left = [], self.ports
        for count in reversed(counts):
            unrolled.append(min(left, count))
            left //= unrolled[-1]
        unrolled.reverse()
        rolled = [k for k, count in enumerate(counts) if count > unrolled[k]] or [0]

        def per_step(strides: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(strides[k] * unrolled[k] for k in rolled)

        in_beats = (*(stride // self.simd for stride in self.strides[:-1]), self.strides[-1])
        strides = per_step(in_beats)
        loops = tuple(counts[k] // unrolled[k] for k in rolled)
        port_offsets = sweep(unrolled, in_beats)
        floor_loops = 0 if self.table.size else _rising_loops(loops, strides)
        bases = (self._entries() + self.offset) // self.simd
        lowest = (
            bases + extremes(loops[floor_loops:], strides[floor_loops:])[0] + port_offsets.min()
        )
        guards = self.nest.guards
        return Walk(
            counts=loops,
            strides=strides,
            guards=tuple(Guard(per_step(g.strides), g.offset, g.extent) for g in guards),
            port_offsets=port_offsets,
            guard_port_offsets=tuple(sweep(unrolled, guard.strides) for guard in guards),
            bases=bases,
            floors=np.minimum.accumulate(lowest[::-1])[::-1],
            floor_loops=floor_loops,
        )

    def _entries(self) -> NDArray[np.int64]:
        """The table, in which an entry that pads stays where the one before it was."""
        if not self.table.size:
            return np.zeros(1, np.int64)
        real = np.flatnonzero(self.table >= 0)
        latest = np.maximum(np.searchsorted(real, np.arange(self.table.size), "right") - 1, 0)
        return self.table[real[latest]].astype(np.int64)

    @property
    def _ring_depth(self) -> int:
        """`depth`, or until it is sized, what one block of reads spans and room for the next."""
        if self.depth:
            return self.depth
        walk, inner = self._walk, slice(self._walk.floor_loops, None)
        top = extremes(walk.counts[inner], walk.strides[inner])[1] + int(walk.port_offsets.max())
        span = min(int((walk.bases - walk.floors).max()) + top + 1, self.inputs[0].beats)
        return span + span // 2 + 1

    @property
    def _slots(self) -> int:
        return styles.slots(self._ring_depth, self.ports * self.inputs[0].bits, self.ram_style)

    @property
    def _position_bits(self) -> int:
        walk, depth = self._walk, self._ring_depth
        return max(
            walk.signed_bits(walk.strides, walk.bases + walk.port_offsets.max()),
            walk.signed_bits(walk.floor_strides, walk.floors + depth),
            (self.inputs[0].beats + depth).bit_length() + 1,
        )

    @property
    def inputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.elements, self.simd),)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return (Port(self.datatype, self.nest.size, self.simd * self.ports),)

    @cached_property
    def _run_length(self) -> int:
        """The most consecutive elements that are always read together."""
        return self._simd_choices[-1]

    @cached_property
    def _runs(self) -> tuple[int, NDArray[np.int64]]:
        """The length of a run, and the number of each run that is read, with -1 for padding."""
        widest = self._run_length
        counts = (*self.counts[:-1], self.counts[-1] // widest)
        strides = (*self.strides[:-1], self.strides[-1] * widest)
        return widest, replace(self.nest, counts=counts, strides=strides).positions() // widest

    def reference(self, *frames: IntArray) -> tuple[IntArray, ...]:
        length, runs = self._runs
        count = len(frames[0])
        padded = np.empty((count, self.elements // length + 1, length), frames[0].dtype)
        padded[:, :-1] = frames[0].reshape(count, -1, length)
        padded[:, -1] = self.pad_value
        return (padded.take(runs, axis=1, mode="wrap").reshape(count, -1),)

    def output_range(self, *ranges: Range) -> Range:
        each = ranges[0].per(self._run_length)
        pads = self.guards or (self.table < 0).any()
        return each.including(self.pad_value) if pads else each

    def foldings(self) -> Iterator[HardwareOp]:
        for simd in self._simd_choices:
            widest = simd == self._simd_choices[-1]
            for ports in self._port_choices(simd) if widest else (1,):
                folded = replace(self, simd=simd, ports=ports)
                for style in styles.buffer_styles(folded._ring_depth, folded.inputs[0].bits):
                    yield replace(folded, ram_style=style)
        if (wires := self._as_shuffle()) is not None:
            yield wires

    def _as_shuffle(self) -> Shuffle | None:
        """The pattern as a `Shuffle`, if it repeats in blocks that each fit one beat."""
        most = WIDEST_BEAT_BITS // self.datatype.bitwidth()
        common = divisors(math.gcd(self.elements, self.nest.size))
        for blocks in reversed(common):
            lanes, picked = self.elements // blocks, self.nest.size // blocks
            if max(lanes, picked) > most:
                break
            if (picks := self._picks(blocks)) is not None:
                shape = {"blocks": blocks, "lanes": lanes, "pad_value": self.pad_value}
                return Shuffle(datatype=self.datatype, picks=picks, **shape)
        return None

    def _picks(self, blocks: int) -> tuple[int, ...] | None:
        """What is read from each of so many equal blocks, or None if that differs among them."""
        nest, lanes = self.nest, self.elements // blocks
        picked = nest.size // blocks
        if lanes % self._run_length or picked % self._run_length:
            return None
        first = nest.positions(0, picked)
        if first.max() >= lanes or not nest.repeats(picked, lanes):
            return None
        return tuple(first.tolist())

    def schedule(self) -> Schedule:
        walk, beats = self._walk, self.inputs[0].beats
        highest = walk.series(walk.bases + walk.port_offsets.max(), walk.strides)
        awaited = highest.running_max(0).at_most(beats - 1)
        # The outermost loop goes through the rows, if there are any.
        row = beats if self.table.size else math.gcd(walk.strides[0], beats)
        rows = beats // row, 1 if self.table.size or len(walk.counts) == 1 else walk.counts[0]
        each_beat = Series.counting(beats, block_for(beats, row))
        needs = awaited.count_up_to(each_beat - 1)
        frees = walk.series(walk.floors, walk.floor_strides).count_up_to(each_beat) - 1
        source, writes = Buffered(self._ring_depth, needs, frees), every(len(awaited))
        return Schedule(
            len(awaited), self.latency, (source,), (writes.in_blocks(awaited.block),), rows
        )

    def stages(self, delays: Delays) -> list[Stage]:
        walk, bits = self._walk, self.outputs[0].bits
        shape = self._slots, self.inputs[0].bits, self.ram_style
        read = ring_read(delays, self.family, *shape, adds=self.ports > 1)
        read = read._replace(loads=read.loads * self.ports + 3 * self._position_bits)
        if walk.guards or self.table.size:
            widest = max((guard.extent.bit_length() + 1 for guard in walk.guards), default=0)
            padding = delays.compare(widest) + delays.lut + delays.fan(bits) + delays.wire
            late = bool(read.data) * (delays.fan(bits) + delays.lut)
            read = read._replace(address=max(read.address, padding), launch=read.launch + late)
        return reading("a ring", [read], 0, bits, cut=Register.ALWAYS)

    def loops(self, delays: Delays) -> dict[str, float]:
        walk, bits = self._walk, self._position_bits
        jump = max(delays.gates(len(walk.counts)), delays.table(len(walk.bases), 4 * bits))
        jump += delays.fan(bits) + delays.lut * (len(walk.bases) > 1)
        return {"the addresses of a ring": jump + delays.compare(bits) + delays.lut}

    def estimate(self, costs: CostModel) -> Resources:
        walk, bits = self._walk, self._position_bits
        slots = self._ring_depth if costs.of_hls else self._slots
        guard_bits = sum(guard.extent.bit_length() + 1 for guard in walk.guards)
        port = costs.ram(slots, self.inputs[0].bits, self.ram_style)
        port += costs.modular_add(slots) + costs.logic("reorder.checks", len(walk.guards))
        positions = costs.logic("reorder.positions", 6 * bits + 2 * guard_bits)
        positions += Resources(ff=3 * bits + guard_bits)
        control = costs.counters(*walk.counts, slots, slots, len(walk.bases)) + costs.pipeline(1)
        return port * self.ports + positions + control + costs.rom(len(walk.bases), 3 * bits)

    def kernel(self) -> Kernel:
        """The kernel, whose parameters are those of its `Walk`.

        Without a table, ENTRIES has one word. The lists of the guards go guard by guard.
        """
        walk = self._walk
        pads = self.table < 0 if self.table.size else np.zeros(1, np.int64)
        entries = np.stack([walk.bases, walk.floors, pads.astype(np.int64)], axis=1)
        return Kernel(
            "reorder",
            {
                "IN_BEATS": self.inputs[0].beats,
                "SIMD": self.simd,
                "PORTS": self.ports,
                "DEPTH": self._ring_depth,
                "RAM_STYLE": styles.RAM_STYLES.index(self.ram_style),
                "PAD_VALUE": self.pad_value,
                "LOOPS": len(walk.counts),
                "COUNTS": walk.counts,
                "STRIDES": walk.strides,
                "FLOOR_STRIDES": walk.floor_strides,
                "PORT_OFFSETS": tuple(walk.port_offsets.tolist()),
                "GUARDS": len(walk.guards),
                "GUARD_STRIDES": tuple(s for guard in walk.guards for s in guard.strides),
                "GUARD_OFFSETS": tuple(guard.offset for guard in walk.guards),
                "GUARD_EXTENTS": tuple(guard.extent for guard in walk.guards),
                "GUARD_PORT_OFFSETS": tuple(
                    int(n) for each in walk.guard_port_offsets for n in each
                ),
            },
            {"DATA": self.datatype},
            {"ENTRIES": Memory(entries, type_of(entries), "distributed")},
        )

    def rtl_kernel(self) -> Kernel:
        """The kernel with jumps in place of strides, as the hardware only adds.

        Each of its ENTRIES holds the jumps that lead on to the next.
        """
        kernel, walk, slots, bits = self.kernel(), self._walk, self._slots, self._position_bits
        awaited, limits = walk.bases + walk.port_offsets.max(), walk.floors + self._ring_depth
        pads, loops = kernel.memories["ENTRIES"].values[:, 2], len(walk.counts)

        def jumps(starts: NDArray[np.int64], strides: tuple[int, ...]) -> NDArray[np.int64]:
            """The change of position when each loop advances, and then after each entry."""
            onward = np.diff(starts, append=starts[0] + self.inputs[0].beats) - walk.travel(strides)
            return np.concatenate([walk.jumps(strides), onward])

        moves = jumps(walk.bases, walk.strides)
        kinds = np.stack(
            [-moves, -jumps(walk.floors, walk.floor_strides), moves % slots, moves % slots - slots]
        )
        bits = max(bits + 1, type_of(kinds).bitwidth())
        entries = np.column_stack([kinds[:, loops:].T, np.roll(pads, -1)])
        return adapted(
            kernel,
            {"ENTRIES": Memory(entries, DataType[f"INT{bits}"])},
            CUTS=self.cut_parameters()["CUTS"],
            SLOTS=slots,
            BLOCK_RAM=self.ram_style == "block",
            ULTRA_RAM=self.ram_style == "ultra",
            FIRST_AWAITED=int(awaited[0]),
            FIRST_LIMIT=int(limits[0]),
            FIRST_SLOT=int(walk.bases[0]) % slots,
            FIRST_PADS=int(pads[0]),
            JUMPS=tuple(kinds[:, :loops].ravel().tolist()),
            PORT_SLOTS=tuple((walk.port_offsets % slots).tolist()),
            GUARD_BITS=tuple(walk.signed_bits(g.strides, g.offset) for g in walk.guards),
            GUARD_JUMPS=tuple(jump for g in walk.guards for jump in walk.jumps(g.strides)),
        )


def _rising_loops(counts: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many outer loops together never step backwards."""
    for loops in range(len(counts), 0, -1):
        rewinds = (extremes(counts[k + 1 : loops], strides[k + 1 : loops])[1] for k in range(loops))
        if all(stride >= rewind for stride, rewind in zip(strides[:loops], rewinds, strict=True)):
            return loops
    return 0
