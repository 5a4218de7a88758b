"""C simulation of an HLS folder."""

import json
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Lock

import numpy as np

from finnlike.backend.cache import CachedProgram
from finnlike.backend.hls._cppsim_process import SimulatorProcess
from finnlike.backend.hls.cppsim_build import build_simulator
from finnlike.backend.images import ImageMap
from finnlike.backend.tools import cores
from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray, container
from finnlike.dataflow.hardware_op import Port
from finnlike.dataflow.interface import DEFAULT_NAME
from finnlike.errors import InputError

_KNOWN_FORMATS = (1,)
_DEPTH = re.compile(
    r"^\s*#\s*pragma\s+HLS\s+stream\s+variable\s*=\s*(\w+)_stream\s+depth\s*=\s*(\d+)", re.MULTILINE
)
_DEFAULT_DEPTH = 2  # of Vitis HLS, for a stream without the pragma

# Batches grow until they take this long, or hold this much.
_BATCH_SECONDS = 0.05
_BATCH_BYTES = 1 << 20


class CppSimulator:
    """Runs the sources in a folder from `write_hls`, as they are when this object is made.

    Images and large ROMs are read at each run.
    `checked` asserts every range under UBSan, and `include_dir` holds AMD's ap_int.h, to compute
    with. Inputs and outputs are (frames, elements), one array for each port.
    """

    def __init__(
        self, directory: Path | str, *, checked: bool = False, include_dir: Path | None = None
    ) -> None:
        directory = self._directory = Path(directory).absolute()
        try:
            manifest = json.loads((directory / "manifest.json").read_bytes())
            if manifest["format"] not in _KNOWN_FORMATS:
                raise ValueError(f"its format {manifest['format']!r} needs a newer finnlike")
            self._inputs: list[str] = manifest["inputs"]
            self._outputs: list[str] = manifest["outputs"]
            streams = manifest["streams"].items()
            self._ports = {
                name: Port(DataType[each["datatype"]], each["elements"], each["lanes"])
                for name, each in streams
            }
            self._carrier: dict[str, str] = {name: each["carrier"] for name, each in streams}
            source = directory / f"{manifest.get('top', DEFAULT_NAME)}.cpp"
            top = source.read_text(encoding="utf-8", errors="replace")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{directory} is not a usable HLS folder: {error}") from error
        declared = {name: max(1, int(depth)) for name, depth in _DEPTH.findall(top)}
        self._depths = {name: declared.get(name, _DEFAULT_DEPTH) for name in self._carrier.values()}
        self._images = ImageMap.read(directory)
        self._program = CachedProgram(
            partial(build_simulator, directory, checked=checked, include_dir=include_dir)
        )

    @property
    def program(self) -> Path:
        return self._program.path()

    def run(
        self, inputs: Sequence[IntArray], *, progress: Callable[[int], None] | None = None
    ) -> list[IntArray]:
        """Simulates the frames, on as many cores as they can use.

        `progress` is called in this thread, with the number of frames just finished.
        """
        return self._spread("run", inputs, self._outputs, progress)

    def streams(self, inputs: Sequence[IntArray]) -> dict[str, IntArray]:
        """The values on every stream. Both sides of a FIFO are one stream here, and one array."""
        results = self._spread("record", inputs, [*self._outputs, *self._depths], None)
        carried = dict(zip(self._depths, results[len(self._outputs) :], strict=True))
        values = {name: carried[carrier] for name, carrier in self._carrier.items()}
        # What left through the ports has also been through their packing.
        return values | dict(zip(self._outputs, results, strict=False))

    def run_bounded(self, inputs: Sequence[IntArray]) -> list[IntArray]:
        """Simulates the frames in one process, with every stream held to its declared depth."""
        inputs = self._validated(inputs)
        results = self._empty(len(inputs[0]), self._outputs)
        if len(inputs[0]):
            with closing(self._start("bounded")) as process:
                process.frames_abreast()
                process.exchange(self._batch(inputs, slice(None)), results)
        return results

    def _spread(
        self,
        mode: str,
        inputs: Sequence[IntArray],
        answers: Sequence[str],
        progress: Callable[[int], None] | None,
    ) -> list[IntArray]:
        inputs = self._validated(inputs)
        frames = len(inputs[0])
        results = self._empty(frames, answers)
        if not frames:
            return results
        frame_bytes = sum(each[0].nbytes for each in (*self._batch(inputs, slice(1)), *results))
        supply = _Supply(frames)
        finished: SimpleQueue[int | Exception] = SimpleQueue()

        def work(process: SimulatorProcess, size: int) -> None:
            try:
                while (batch := supply.take(size)) is not None:
                    started = time.monotonic()
                    process.exchange(self._batch(inputs, batch), [each[batch] for each in results])
                    finished.put(batch.stop - batch.start)
                    quick = time.monotonic() - started < _BATCH_SECONDS
                    if quick and 2 * size * frame_bytes <= _BATCH_BYTES:
                        size *= 2
            except Exception as error:
                finished.put(error)

        # On the way out: stop the processes, wait for the threads, and only then close the pipes.
        with ExitStack() as pipes, ThreadPoolExecutor(cores()) as pool, ExitStack() as running:
            covered = 0
            for _ in range(cores()):
                process = pipes.enter_context(closing(self._start(mode)))
                running.callback(process.stop)
                abreast = process.frames_abreast()
                pool.submit(work, process, abreast)
                if (covered := covered + abreast) >= frames:
                    break
            while frames:
                if isinstance(news := finished.get(), Exception):
                    raise news
                frames -= news
                if progress:
                    progress(news)
        return results

    def _start(self, mode: str) -> SimulatorProcess:
        self._images.require_files(self._directory)
        arguments = [mode]
        for name, depth in self._depths.items():
            arguments += [name, str(depth), str(self._ports[name].elements)]
        return SimulatorProcess(self.program, arguments, self._directory)

    def _empty(self, frames: int, names: Sequence[str]) -> list[IntArray]:
        ports = (self._ports[name] for name in names)
        return [np.empty((frames, port.elements), container(port.datatype)) for port in ports]

    def _validated(self, inputs: Sequence[IntArray]) -> list[IntArray]:
        arrays = [np.asarray(each) for each in inputs]
        shapes = [each.shape for each in arrays]
        frames = shapes[0][0] if shapes and shapes[0] else 1
        expected = [(frames, self._ports[name].elements) for name in self._inputs]
        if shapes != expected:
            raise InputError(f"the inputs must have the shapes {expected}, not {shapes}")
        return arrays

    def _batch(self, inputs: Sequence[IntArray], frames: slice) -> list[IntArray]:
        """These frames as the simulator reads them. Refuses values that packing would wrap."""
        batch = []
        for name, array in zip(self._inputs, inputs, strict=True):
            datatype, values = self._ports[name].datatype, array[frames]
            whole = values.dtype.kind in "iub"
            if not (whole and datatype.min() <= values.min() and values.max() <= datatype.max()):
                illegal = np.argwhere(~datatype.allowed(values))
                if len(illegal):
                    frame, element = illegal[0]
                    raise InputError(
                        f"input {name}, frame {frame + (frames.start or 0)}, element {element}: "
                        f"{datatype.name} cannot hold {values[frame, element]}"
                    )
            batch.append(np.ascontiguousarray(values, container(datatype)))
        return batch


class _Supply:
    """Hands out consecutive frames to several threads."""

    def __init__(self, frames: int) -> None:
        self._frames = frames
        self._taken = 0
        self._lock = Lock()

    def take(self, count: int) -> slice | None:
        with self._lock:
            start, self._taken = self._taken, min(self._taken + count, self._frames)
            return slice(start, self._taken) if self._taken > start else None
