"""Makes sense of what the simulation harness reports: steady intervals, and hangs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from finnlike.backend.rtl.manifest import Manifest, Stream

# The harness remembers the handshakes of so many cycles: more than any pipeline has stages.
_RECENT_CYCLES = 64


@dataclass(frozen=True)
class Measurement:
    """The steady interval between frames, and the latency of the first.

    The interval is an `int`, unless the frames leave in an uneven, repeating pattern.
    """

    cycles_per_frame: float
    latency_cycles: int


@dataclass(frozen=True)
class _Progress:
    """Where a stream stands at the moment when a frame is complete."""

    lead: int  # beats beyond the complete frames
    age: int  # cycles since its last handshake
    recent: int  # bit i: a handshake i cycles ago

    def is_level_with_or_ahead_of(self, other: "_Progress") -> bool:
        if self.lead == other.lead and self.age < other.age:
            return False
        return all(self._lead_at(ago) >= other._lead_at(ago) for ago in range(_RECENT_CYCLES + 1))

    def _lead_at(self, cycles_ago: int) -> int:
        return self.lead - (self.recent & ((1 << cycles_ago) - 1)).bit_count()


def steady_state(manifest: Manifest, snapshots: Iterable[Sequence[int]]) -> Measurement:
    """Reads one snapshot a frame until the interval can no longer change.

    That is so once every stream stands where it stood some frames before. It is also so, while
    FIFOs are still filling, once a frame has taken the least possible time and no stream has lost
    ground: layers are monotone, so no later frame takes longer.
    """
    seen: dict[tuple[_Progress, ...], tuple[int, int]] = {}
    previous: tuple[_Progress, ...] = ()
    latency = 0
    for frames, (cycle, first_input, *numbers) in enumerate(snapshots, 1):
        columns = zip(manifest.streams, numbers[::3], numbers[1::3], numbers[2::3], strict=True)
        state = tuple(_Progress(n - frames * s.beats, age, recent) for s, n, age, recent in columns)
        if state in seen:
            cycles, count = cycle - seen[state][1], frames - seen[state][0]
            return Measurement(cycles / count if cycles % count else cycles // count, latency)
        if not previous:
            latency = cycle - first_input
        elif cycle - seen[previous][1] == manifest.least_cycles and all(
            map(_Progress.is_level_with_or_ahead_of, state, previous)
        ):
            return Measurement(manifest.least_cycles, latency)
        seen[state], previous = (frames, cycle), state
    raise AssertionError("the harness measures until it is stopped")


def describe_hang(manifest: Manifest, frames: int | None, report: Sequence[int]) -> str:
    """The message for a hang: which streams are full, which starve, and what may help.

    `frames` is how many were sent, if there is an end to them.
    """
    cycle, *numbers = report
    rows = list(zip(manifest.streams, numbers[::2], numbers[1::2], strict=True))
    full = {stream: beats for stream, beats, valid in rows if valid}
    starved = {
        stream: beats
        for stream, beats, valid in rows
        if not valid and (frames is None or beats < frames * stream.beats)
    }
    lines = [f"the RTL simulation hangs: nothing has moved since cycle {cycle}"]
    for empty in starved:
        lines += [
            f"{empty.reader} waits for {empty.name} while {stream.name} is full; "
            f"a deeper FIFO on the way to {stream.name} may cure that"
            for stream in full
            if stream.reader == empty.reader and stream.reader
        ]
    for title, streams in (("full", full), ("starved", starved)):
        lines += [f"  {title}: {_route(s)}, after {beats} beats" for s, beats in streams.items()]
    return "\n".join(lines)


def _route(stream: Stream) -> str:
    return f"{stream.name} from {stream.writer or 'the input'} to {stream.reader or 'the output'}"
