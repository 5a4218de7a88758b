"""Simulates an RTL folder with Verilator. It needs that folder and nothing else.

The compiled harness runs as a process of its own for each core. It reads the memory files when it
starts, so editing one needs no new build.
"""

import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from finnlike.backend import templates
from finnlike.backend.cache import CachedProgram
from finnlike.backend.images import ImageMap
from finnlike.backend.packing import pack, unpack
from finnlike.backend.rtl._reports import Measurement, describe_hang, steady_state
from finnlike.backend.rtl._verilator import Program, build
from finnlike.backend.rtl._verilator_signals import open_pyverilator
from finnlike.backend.rtl.manifest import Manifest, Stream, read_sources
from finnlike.backend.tools import cores
from finnlike.core.integers import IntArray
from finnlike.errors import InputError, ToolError, VerificationError

# Starting a process costs about as much as simulating this many cycles.
_CYCLES_PER_PROCESS = 10_000
# From so many cycles a frame on, even a verification runs for longer than it compiles.
_LONG_FRAME = 100_000


@dataclass(frozen=True, eq=False)
class Trace:
    """What crossed a stream, as (frames, elements), and the cycle after reset of each beat."""

    values: IntArray
    cycles: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class _Job:
    process: subprocess.Popen[str]
    lines: IO[str]
    folder: Path
    frames: int | None  # None: without end


class RtlSimulator:
    """Compiles an RTL folder on first use, and runs frames through it.

    Inputs and outputs are one array of shape (frames, elements) for each port, in port order.
    """

    def __init__(self, directory: Path | str) -> None:
        self._directory = Path(directory).absolute()
        self._manifest = Manifest.read(self._directory)
        self._streams = self._manifest.streams
        self._inputs, self._outputs = self._manifest.ports()
        self._images = ImageMap.read(self._directory)
        values = {"streams": self._streams, "inputs": self._inputs, "outputs": self._outputs}
        render = partial(templates.render, images=self._images, interface=self._manifest.interface)
        own = {
            name: render("rtl_templates", f"{name}.j2", **values)
            for name in ("bench.sv", "bench.cpp")
        }
        shared = {
            name: templates.source("rtl_templates", name)
            for name in ("bench.h", "host_memory.h", "harness.cpp")
        }
        bench = Program("bench", own, shared, runs_long=self._manifest.least_cycles >= _LONG_FRAME)
        self._program = CachedProgram(partial(build, read_sources(self._directory), bench))

    @property
    def program(self) -> Path:
        return self._program.path()

    def run(
        self,
        inputs: Sequence[IntArray],
        *,
        stall: float = 0.0,
        seed: int = 0,
        progress: Callable[[int], None] | None = None,
    ) -> list[IntArray]:
        """The outputs for these frames, which are shared among the cores.

        `stall` is the chance in each cycle that a port drops valid or ready. `progress` is called
        now and then with the number of frames done since its last call.
        """
        with self._spread("run", inputs, stall, seed) as jobs:
            self._wait(jobs, progress)
            return [self._values(jobs, stream) for stream in self._outputs]

    def streams(self, inputs: Sequence[IntArray]) -> dict[str, IntArray]:
        """The values that cross every stream."""
        with self._spread("trace", inputs, 0.0, 0) as jobs:
            self._wait(jobs)
            return {stream.name: self._values(jobs, stream) for stream in self._streams}

    def trace(
        self, inputs: Sequence[IntArray], *, stall: float = 0.0, seed: int = 0
    ) -> dict[str, Trace]:
        """Every stream in one unbroken simulation, with the time of each handshake."""
        with self._start("trace", self._checked(inputs), stall, seed) as job:
            self._wait([job])
            return {
                stream.name: Trace(
                    self._values([job], stream),
                    np.fromfile(self._file(job.folder, stream, "cycles"), np.int64),
                )
                for stream in self._streams
            }

    def measure(self, inputs: Sequence[IntArray]) -> Measurement:
        """Repeats the frames, without stalls, until the interval between them is steady."""
        inputs = self._checked(inputs)
        if not len(inputs[0]):
            raise InputError("a measurement needs at least one frame")
        with self._start("measure", inputs, 0.0, 0) as job:
            return steady_state(self._manifest, self._reports(job))

    def pyverilator(self) -> Any:
        """A `PyVerilator` on the design's ports, which can write VCD files of all its signals."""
        return open_pyverilator(self._directory, self._manifest, self._images)

    def _checked(self, inputs: Sequence[IntArray]) -> list[IntArray]:
        if len(inputs) != len(self._inputs):
            raise InputError(f"the design has {len(self._inputs)} inputs, not {len(inputs)}")
        arrays = [np.asarray(values) for values in inputs]
        for stream, values in zip(self._inputs, arrays, strict=True):
            shape, datatype = (*arrays[0].shape[:1], stream.elements), stream.datatype
            if values.shape != shape or values.ndim != 2 or values.dtype.kind not in "iu":
                raise InputError(
                    f"{stream.name} takes integers of shape (frames, {stream.elements}), with as "
                    f"many frames as the other inputs, not {values.dtype} of shape {values.shape}"
                )
            for extreme in (values.min(initial=0), values.max(initial=0)):
                if not datatype.allowed(extreme):
                    raise InputError(f"{stream.name} is {datatype}, which cannot hold {extreme}")
        return arrays

    @contextmanager
    def _spread(
        self, mode: str, inputs: Sequence[IntArray], stall: float, seed: int
    ) -> Iterator[list[_Job]]:
        """Starts a job for each core, with consecutive shares of the frames."""
        inputs = self._checked(inputs)
        frames = len(inputs[0])
        worthwhile = frames * self._manifest.least_cycles // _CYCLES_PER_PROCESS
        count = max(1, min(cores(), frames, worthwhile))
        shares = pairwise(frames * n // count for n in range(count + 1))
        with ExitStack() as running:
            yield [
                running.enter_context(self._start(mode, [x[a:b] for x in inputs], stall, seed + a))
                for a, b in shares
            ]

    @contextmanager
    def _start(
        self, mode: str, inputs: Sequence[IntArray], stall: float, seed: int
    ) -> Iterator[_Job]:
        if not 0 <= stall < 1:
            raise InputError(f"stall must be at least 0 and below 1, not {stall}")
        self._images.require_files(self._directory)
        frames, manifest = len(inputs[0]), self._manifest
        chance = int(stall * 2**32)
        numbers = frames, chance, seed % 2**64, manifest.quiet_cycles, manifest.most_frames
        with tempfile.TemporaryDirectory(prefix="finnlike-rtlsim-") as name:
            folder = Path(name).absolute()
            for stream, values in zip(self._inputs, inputs, strict=True):
                beats = pack(values.reshape(-1, stream.lanes), stream.datatype)
                beats.tofile(self._file(folder, stream, "in"))
            with subprocess.Popen(
                [self.program, mode, folder, *map(str, numbers)],
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            ) as process:
                assert process.stdout is not None
                try:
                    yield _Job(
                        process, process.stdout, folder, None if mode == "measure" else frames
                    )
                finally:
                    process.kill()

    def _reports(self, job: _Job) -> Iterator[list[int]]:
        """The numbers of each line that tells of progress. Any other line is an error."""
        for line in job.lines:
            match line.split():
                case ["frames" | "snapshot", *numbers]:
                    yield [int(number) for number in numbers]
                case ["hang", *numbers]:
                    report = [int(number) for number in numbers]
                    raise VerificationError(describe_hang(self._manifest, job.frames, report))
                case ["fault", cycle, stream, *words]:
                    name = self._streams[int(stream)].name
                    raise VerificationError(f"the output {name} {' '.join(words)} in cycle {cycle}")
                case _ if "$readmem" in line:
                    raise InputError(f"a memory file in {self._directory} is unusable: {line}")
                case _:
                    raise ToolError(f"the RTL simulation stopped: {line.strip()}")
        if status := job.process.wait():
            raise ToolError(f"the RTL simulation ended with status {status}")

    def _wait(self, jobs: Sequence[_Job], progress: Callable[[int], None] | None = None) -> None:
        """Follows all jobs at once, and raises the first error of any."""
        events: SimpleQueue[int | Exception | None] = SimpleQueue()

        def follow(job: _Job) -> None:
            try:
                for (before,), (done,) in pairwise(chain([[0]], self._reports(job))):
                    events.put(done - before)
                events.put(None)
            except Exception as error:
                events.put(error)

        for job in jobs:
            threading.Thread(target=follow, args=(job,), daemon=True).start()
        for _ in jobs:
            for event in iter(events.get, None):
                if isinstance(event, Exception):
                    raise event
                if progress and event:
                    progress(event)

    def _file(self, folder: Path, stream: Stream, suffix: str) -> Path:
        return folder / f"{self._streams.index(stream)}.{suffix}"

    def _values(self, jobs: Sequence[_Job], stream: Stream) -> IntArray:
        parts = [np.fromfile(self._file(job.folder, stream, "out"), np.uint8) for job in jobs]
        beats = np.concatenate(parts).reshape(-1, stream.bytes)
        return unpack(beats, stream.datatype, stream.lanes).reshape(-1, stream.elements)
