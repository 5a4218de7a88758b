"""Shares the frames of a run out among the workers of a Dask cluster."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from finnlike.backend.cache import cached
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import TensorType
from finnlike.display.console import Advance
from finnlike.errors import FinnlikeError
from finnlike.parallel._cluster import Cluster, open_cluster
from finnlike.parallel._tasks import Task
from finnlike.runtime.accelerator import Accelerator
from finnlike.runtime.engines import Engines, Result
from finnlike.runtime.frames import Tensors, frame_count, frame_shape
from finnlike.runtime.host import edge_types
from finnlike.runtime.model_run import accept, run_model
from finnlike.storage import layout

# Elements of the inputs or outputs of one task.
_PIECE = 1 << 22
# More tasks than threads, so that a slow or dead worker holds up little.
_PIECES_A_THREAD = 4
_CODE = {"cppsim": "hls", "rtlsim": "rtl"}


@dataclass(frozen=True)
class _Simulation:
    engine: str
    stall: float
    seed: int


class RemoteEngines:
    """Stands in for `Engines`, and needs no simulator on this machine."""

    def __init__(self, design: Engines, scheduler: str) -> None:
        self._design, self._scheduler = design, scheduler

    def run(
        self, frames: Tensors, engine: str, stall: float, seed: int, progress: Advance
    ) -> Result:
        host, archive = self._design.host, _pack(self._design, engine)
        with open_cluster(self._scheduler) as cluster:
            pieces = _Pieces(cluster, frames, host.outputs)
            pieces.check(host.accept)
            return pieces.run(_simulate, archive, _Simulation(engine, stall, seed), progress)

    def measure(self, frames: Tensors) -> dict[str, float]:
        few = {name: np.array(values[:4]) for name, values in frames.items()}
        with open_cluster(self._scheduler) as cluster:
            [(_, outcome)] = cluster.map(_measure, _pack(self._design, "rtlsim"), [few])
        if isinstance(outcome, FinnlikeError):
            raise outcome
        return dict(outcome)


def run_model_remotely(
    scheduler: str, model: ModelWrapper, frames: Tensors, progress: Advance
) -> Result:
    with open_cluster(scheduler) as cluster:
        pieces = _Pieces(cluster, frames, edge_types(model)[1])
        pieces.check(partial(accept, model))
        return pieces.run(_execute, model.model.SerializeToString(), None, progress)


class _Pieces:
    """The frames of a run in slices, one for each task, and the arrays for their results."""

    def __init__(self, cluster: Cluster, frames: Tensors, outputs: Mapping[str, TensorType]):
        self._cluster, self._frames = cluster, frames
        count = frame_count(frames)
        self._outputs = {
            name: np.empty((count, *frame_shape(tensor)), tensor.dtype)
            for name, tensor in outputs.items()
        }
        largest = max(values[:1].size for values in (*frames.values(), *self._outputs.values()))
        share = math.ceil(count / (_PIECES_A_THREAD * max(2, cluster.threads())))
        size = max(1, min(share, _PIECE // largest))
        self._slices = [slice(first, min(first + size, count)) for first in range(0, count, size)]

    def check(self, accept: Callable[[Tensors, int], object]) -> None:
        """Checks all inputs locally, so that a bad one is found early and under its own number."""
        for piece in self._slices:
            accept(self._inputs(piece), piece.start)

    def run(self, task: Task, shared: bytes, how: _Simulation | None, progress: Advance) -> Result:
        seconds = 0.0
        items = ((self._inputs(piece), how) for piece in self._slices)
        for position, outcome in self._cluster.map(task, shared, items):
            piece = self._slices[position]
            if isinstance(outcome, FinnlikeError):
                outcome.add_note(f"This was on a worker, in frames {piece.start}-{piece.stop - 1}")
                raise outcome
            for name, values in self._outputs.items():
                values[piece] = outcome.outputs[name].reshape(values[piece].shape)
            seconds += outcome.seconds
            progress(piece.stop - piece.start)
        return Result(self._outputs, seconds)

    def _inputs(self, piece: slice) -> Tensors:
        return {name: np.asarray(values[piece]) for name, values in self._frames.items()}


def _pack(design: Engines, engine: str) -> bytes:
    """A zip of what the engine reads of the folder. Having no dates, it is cached by content."""
    folder = design.folder
    paths = [folder / layout.SUMMARY, folder / layout.DESIGN]
    if engine in _CODE:
        paths += sorted(path for path in design.code(_CODE[engine]).rglob("*") if path.is_file())
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in paths:
            entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


# The rest runs on the workers.


def _unpack(packed: bytes) -> Engines:
    def fill(folder: Path) -> None:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(folder)

    return Accelerator(cached("designs", [packed], fill)).engines


def _simulate(packed: bytes, item: tuple[Tensors, _Simulation]) -> Result:
    frames, how = item
    return _unpack(packed).run(frames, how.engine, how.stall, how.seed)


def _measure(packed: bytes, frames: Tensors) -> dict[str, float]:
    return _unpack(packed).measure(frames)


def _execute(data: bytes, item: tuple[Tensors, None]) -> Result:
    return run_model(ModelWrapper(data), item[0], lambda done: None)
