"""Between the model's own values and the bytes on the accelerator's ports."""

from __future__ import annotations

import runpy
from typing import TYPE_CHECKING, Any, Iterator, Sequence

import numpy as np

from . import operators
from .description import Description, DriverError, Port
from .frames import accepted, load_arrays, require_on_grid
from .packing import pack, unpack

if TYPE_CHECKING:
    from numpy.typing import NDArray

HOST = "host.py"
CONSTANTS = "constants"

# Elements at a time: few enough to stay in the cache from one step to the next.
_PIECE = 1 << 16


class Conversion:
    """Runs a design's `host.py`, and packs and unpacks its streams.

    Inputs and outputs are (frames, *shape), and a port's bytes are (frames, bytes a frame).
    """

    def __init__(self, design: Description) -> None:
        if design.refusal:
            raise DriverError(design.refusal)
        self._design = design
        try:
            self._host = runpy.run_path(str(design.folder / HOST))
            self._constants = [
                load_arrays(design.folder / CONSTANTS / f"{number}.npy")
                for number in range(self._host["CONSTANTS"])
            ]
        except (OSError, ValueError, DriverError) as error:
            raise DriverError(f"{design.folder} is not whole; copy it again: {error}") from None

    def to_bytes(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[np.uint8]]:
        ports, count = self._design.inputs, len(inputs[0])
        packed = [np.empty((count, port.frame_bytes), np.uint8) for port in ports]
        with np.errstate(all="ignore"):
            for piece in _pieces(count, ports):
                streams = self._run("to_streams", inputs, piece, [])
                for port, stream, rows in zip(ports, streams, packed):
                    rows[piece] = pack_stream(stream, port, piece.start)
        return packed

    def from_bytes(
        self, packed: Sequence[NDArray[np.uint8]], inputs: Sequence[NDArray[Any]]
    ) -> list[NDArray[Any]]:
        ports, tensors, count = self._design.outputs, self._design.model_outputs, len(packed[0])
        outputs = [np.empty((count, *tensor.shape), tensor.dtype) for tensor in tensors]
        needed = inputs if self._host["OUTPUTS_READ_INPUTS"] else []
        with np.errstate(all="ignore"):
            for piece in _pieces(count, ports):
                streams = [unpack_stream(x[piece], port)[:, None] for x, port in zip(packed, ports)]
                for output, values in zip(
                    outputs, self._run("from_streams", needed, piece, streams)
                ):
                    output[piece] = values
        return outputs

    def _run(
        self, name: str, inputs: Sequence[NDArray[Any]], piece: slice, streams: list[NDArray[Any]]
    ) -> Any:
        feed = [
            accepted(x[piece], tensor, piece.start, tensor.name in self._design.masks)
            for x, tensor in zip(inputs, self._design.model_inputs)
        ]
        return self._host[name](operators, self._constants, *feed, *streams)


def pack_stream(stream: NDArray[Any], port: Port, first: int = 0) -> NDArray[np.uint8]:
    """From integers as (frames, ...) to (frames, bytes)."""
    frames = stream.reshape(len(stream), port.elements)
    require_on_grid(frames, port.grid, f"the stream of input {port.name!r}", first)
    if port.grid.bipolar:
        frames = frames > 0
    elif frames.dtype.kind == "f":
        frames = frames.astype(np.int64)
    return pack(frames.reshape(-1, port.lanes), port.bits).reshape(len(frames), port.frame_bytes)


def unpack_stream(packed: NDArray[np.uint8], port: Port) -> NDArray[Any]:
    """From (frames, bytes) to (frames, elements)."""
    beats = packed.reshape(-1, port.beat_bytes)
    values = unpack(beats, port.bits, port.lanes, signed=port.grid.low < 0)
    if port.grid.bipolar:
        values = -2 * values - 1  # As one signed bit, a 1 reads -1.
    return values.reshape(len(packed), port.elements)


def _pieces(frames: int, ports: Sequence[Port]) -> Iterator[slice]:
    step = max(1, _PIECE // max(port.elements for port in ports))
    return (slice(first, first + step) for first in range(0, frames, step))
