"""Runs frames through a built design, on any engine, in pieces of bounded size."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import ThreadpoolController

from finnlike.backend.tools import cores
from finnlike.core.integers import IntArray
from finnlike.errors import InputError, suggestion
from finnlike.runtime.frames import Tensors, frame_count, frame_shape
from finnlike.runtime.host import Host

if TYPE_CHECKING:
    from finnlike.backend.hls.cppsim import CppSimulator
    from finnlike.backend.rtl.rtlsim import RtlSimulator

ENGINES = ("python", "cppsim", "rtlsim")
Simulate = Callable[[Sequence[IntArray]], Sequence[IntArray]]

# Frames are run a piece at a time. For NumPy, a piece has so many elements in its largest stream,
# which is enough to hide the cost of each call.
_NUMPY_PIECE = 1 << 21
_MOST_FRAMES = 1 << 13
# Even large frames go several at a time, up to this many elements, so that BLAS reuses weights.
_LEAST_FRAMES, _LARGEST_NUMPY_PIECE = 16, 1 << 23
# Input elements that the host checks and quantizes at a time, so that its floats stay in the cache.
_HOST_PIECE = 1 << 18
# A simulator keeps only its ports in memory, and starts processes for each piece.
_SIMULATOR_PIECE = 1 << 23


@dataclass(frozen=True, eq=False)
class Result:
    outputs: Tensors
    seconds: float  # of simulation alone


def engine_named(name: str) -> str:
    if name not in ENGINES:
        raise InputError(f"unknown engine {name!r}; {suggestion(name, ENGINES)}")
    return name


class Engines:
    """The three ways to run a design. The simulators take their code from `folder`."""

    def __init__(self, host: Host, folder: Path, *, has_code: bool = True) -> None:
        self.host, self.folder, self._has_code = host, folder, has_code

    def run(
        self,
        frames: Tensors,
        engine: str,
        stall: float = 0.0,
        seed: int = 0,
        progress: Callable[[int], None] = lambda done: None,
    ) -> Result:
        if engine_named(engine) != "rtlsim" and stall:
            raise InputError("only the engine 'rtlsim' has stalls")
        if engine == "python":
            return run_python(self.host, frames, progress)
        if engine == "cppsim":
            simulate = partial(self.cppsim.run, progress=progress)
        else:
            simulate = partial(self.rtlsim.run, stall=stall, seed=seed, progress=progress)
        return run_simulator(self.host, frames, simulate)

    def measure(self, frames: Tensors) -> dict[str, float]:
        few = {name: values[:4] for name, values in frames.items()}
        measured = self.rtlsim.measure(self.host.to_streams(self.host.accept(few)))
        return {
            "cycles_per_frame": measured.cycles_per_frame,
            "latency_cycles": measured.latency_cycles,
        }

    def code(self, name: str) -> Path:
        if not self._has_code:
            raise InputError(
                f"{self.folder} holds estimates and no code; build it without --estimate-only"
            )
        return self.folder / name

    @cached_property
    def cppsim(self) -> "CppSimulator":
        from finnlike.backend.hls.cppsim import CppSimulator

        return CppSimulator(self.code("hls"))

    @cached_property
    def rtlsim(self) -> "RtlSimulator":
        from finnlike.backend.rtl.rtlsim import RtlSimulator

        return RtlSimulator(self.code("rtl"))


def _cut(whole: slice, size: int) -> list[slice]:
    firsts = range(whole.start, whole.stop, size)
    return [slice(first, min(first + size, whole.stop)) for first in firsts]


class _Collector:
    """Takes frames through the host and an engine, piece by piece, and gathers the outputs."""

    def __init__(self, host: Host, frames: Tensors, piece: int) -> None:
        self._host, self._frames = host, frames
        # Once glibc has freed a block this large, it stops handing temporaries back to the system.
        np.empty(30 << 20, np.uint8)
        count = frame_count(frames)
        self.pieces = _cut(slice(0, count), piece)
        self._host_frames = max(1, _HOST_PIECE // sum(x[0].size for x in frames.values()))
        self.outputs = {
            name: np.empty((count, *frame_shape(tensor)), tensor.dtype)
            for name, tensor in host.outputs.items()
        }

    def accepted(self, piece: slice) -> Iterator[Tensors]:
        for part in _cut(piece, self._host_frames):
            yield self._host.accept({name: x[part] for name, x in self._frames.items()}, part.start)

    def run(self, piece: slice, simulate: Simulate) -> float:
        """Runs one piece into `outputs`, and gives the seconds that `simulate` took."""
        host = self._host
        parts = [host.to_streams(feed) for feed in self.accepted(piece)]
        streams = [np.concatenate(each) for each in zip(*parts, strict=True)]
        start = time.perf_counter()
        results = simulate(streams)
        seconds = time.perf_counter() - start
        feed = {
            name: self._frames[name][piece].astype(tensor.dtype, copy=False)
            for name, tensor in host.inputs.items()
        }
        for name, values in host.from_streams(results, feed).items():
            self.outputs[name][piece] = values.reshape(self.outputs[name][piece].shape)
        return seconds


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def run_python(host: Host, frames: Tensors, progress: Callable[[int], None]) -> Result:
    design = host.design
    largest = max(port.elements for port in design.streams.values())
    together = min(_LEAST_FRAMES, _LARGEST_NUMPY_PIECE // largest)
    count = min(_MOST_FRAMES, max(1, together, _NUMPY_PIECE // largest))
    # A power of two of frames folds into long rows, whatever the number of channels.
    collector = _Collector(host, frames, 1 << (count.bit_length() - 1))

    def simulate(streams: Sequence[IntArray]) -> list[IntArray]:
        values = design.reference(dict(zip(design.inputs, streams, strict=True)))
        return [values[name] for name in design.outputs]

    def run(piece: slice) -> None:
        collector.run(piece, simulate)
        progress(piece.stop - piece.start)

    start = time.perf_counter()
    first, *rest = collector.pieces
    pool = ThreadPoolExecutor(cores())
    # The cores share out pieces, not single products.
    with _blas().limit(limits=1):
        try:
            run(first)  # Alone, since it prepares what the others share.
            list(pool.map(run, rest))
        finally:
            pool.shutdown(cancel_futures=True)
    return Result(collector.outputs, time.perf_counter() - start)


def run_simulator(host: Host, frames: Tensors, simulate: Simulate) -> Result:
    design = host.design
    largest = max(design.streams[name].elements for name in (*design.inputs, *design.outputs))
    collector = _Collector(host, frames, max(cores(), _SIMULATOR_PIECE // largest))
    # A bad value in the last frame should not come to light after an hour of simulation.
    for piece in collector.pieces[1:]:
        for _ in collector.accepted(piece):
            pass
    seconds = sum(collector.run(piece, simulate) for piece in collector.pieces)
    return Result(collector.outputs, seconds)
