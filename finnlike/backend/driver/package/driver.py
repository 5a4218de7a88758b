"""Runs frames through an accelerator on a board."""

from __future__ import annotations

import os
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Sequence

import numpy as np

from .conversion import Conversion, pack_stream, unpack_stream
from .description import SERIAL_LINK, Description, DriverError
from .frames import as_frames, require_equally_many, shaped

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Transport(Protocol):
    """Carries bytes to the input ports and from the output ports."""

    def exchange(self, inputs: list[NDArray[np.uint8]]) -> list[NDArray[np.uint8]]:
        """Sends the inputs' bytes and gives the outputs', each as (frames, bytes a frame)."""

    def close(self) -> None: ...


class Driver:
    """An accelerator on a board, ready to run frames.

    `folder` holds `design.json`, and is by default the one that this driver came in.
    On a Zynq board this programs the fabric with `bitfile`, by default that of the same build.
    The serial shell is reached through its `port`, and anything else through a `transport`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        bitfile: str | os.PathLike[str] | None = None,
        port: str | None = None,
        transport: Transport | None = None,
    ) -> None:
        self._design = Description.read(Path(folder or Path(__file__).parent.parent).absolute())
        self._conversion = None if self._design.refusal else Conversion(self._design)
        self._transport: Transport | None = transport or _open(self._design, bitfile, port)

    def execute(self, frames: Any) -> Any:
        """The model's outputs for these frames, both in the model's own units and layout.

        Frames replace the batch axis. Several inputs or outputs go in a dict, by name.
        """
        conversion = self._conversion or Conversion(self._design)
        inputs = as_frames(frames, self._design.model_inputs)
        outputs = conversion.from_bytes(self._link.exchange(conversion.to_bytes(inputs)), inputs)
        named = {
            tensor.name: values.reshape(len(values), *tensor.frame_shape)
            for tensor, values in zip(self._design.model_outputs, outputs)
        }
        return named if len(named) > 1 else next(iter(named.values()))

    def execute_streams(self, streams: Sequence[Any]) -> list[NDArray[Any]]:
        """Runs the fabric alone, on a list of integers as (frames, elements) for each port."""
        ports = self._design.inputs
        if not isinstance(streams, (list, tuple)) or len(streams) != len(ports):
            raise DriverError(f"give a list with an array for each of the {len(ports)} input ports")
        arrays = [
            shaped(stream, [port.elements], f"the stream of input {port.name!r}")
            for stream, port in zip(streams, ports)
        ]
        require_equally_many(arrays, "the streams")
        packed = self._link.exchange([pack_stream(x, port) for x, port in zip(arrays, ports)])
        return [unpack_stream(rows, port) for rows, port in zip(packed, self._design.outputs)]

    def throughput_test(self, batch_size: int = 1000) -> dict[str, float]:
        """Times one batch of constant frames: the exchange with the fabric, and the host's work."""
        if batch_size < 1:
            raise DriverError(f"the batch size must be at least 1, not {batch_size}")
        design, conversion, link = self._design, self._conversion, self._link
        inputs = [
            np.full((batch_size, *tensor.shape), _a_legal_value(tensor.grid), tensor.dtype)
            for tensor in design.model_inputs
        ]
        sent = [np.zeros((batch_size, port.frame_bytes), np.uint8) for port in design.inputs]
        start = time.perf_counter()
        sent = conversion.to_bytes(inputs) if conversion else sent
        packed = time.perf_counter()
        received = link.exchange(sent)
        exchanged = time.perf_counter()
        if conversion:
            conversion.from_bytes(received, inputs)
        end = time.perf_counter()

        seconds = exchanged - packed
        results = {
            "batch_size": batch_size,
            "runtime[ms]": 1e3 * seconds,
            "throughput[images/s]": batch_size / seconds,
            "DRAM_in_bandwidth[MB/s]": sum(rows.size for rows in sent) / seconds / 1e6,
            "DRAM_out_bandwidth[MB/s]": sum(rows.size for rows in received) / seconds / 1e6,
            "fclk[mhz]": getattr(link, "clock_mhz", design.clock_mhz),
        }
        if conversion:
            results["pack_input[ms]"] = 1e3 * (packed - start)
            results["unpack_output[ms]"] = 1e3 * (end - exchanged)
            results["overall_throughput[images/s]"] = batch_size / (end - start)
        if hasattr(link, "cycles"):
            results["cycles"] = link.cycles
        return results

    def load_weights(self, folder: str | os.PathLike[str]) -> None:
        """Goes over to the model of another `driver/`, which was built for the same hardware."""
        design = Description.read(Path(folder).absolute())
        conversion = None if design.refusal else Conversion(design)
        self._feature("load_images")(design)
        self._design, self._conversion = design, conversion

    def out_of_range(self) -> dict[str, int]:
        """For each table in external memory, how many indices have missed it and got row 0."""
        return dict(self._feature("out_of_range")())

    def close(self) -> None:
        if self._transport:
            self._transport.close()
            self._transport = None

    def __enter__(self) -> Driver:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _feature(self, name: str) -> Any:
        if not hasattr(self._link, name):
            raise DriverError("only the Zynq shell reaches a design's weights and tables")
        return getattr(self._link, name)

    @property
    def _link(self) -> Transport:
        if self._transport is None:
            raise DriverError("this driver is closed; open a new one")
        return self._transport


def _a_legal_value(grid: Any) -> int:
    return 1 if grid and grid.bipolar else 0


def _open(design: Description, bitfile: str | os.PathLike[str] | None, port: str | None) -> Any:
    if design.serial or (design.folder / SERIAL_LINK).exists():
        if port is None:
            raise DriverError(f"name the serial port of the {design.board}, such as /dev/ttyUSB0")
        return import_module(".uart", __package__).UartTransport(design, port)
    if port is not None:
        raise DriverError(f"there is no serial shell for the {design.board}; leave the port out")
    if design.shell is None:
        raise DriverError(
            f"there is no shell for the {design.board}; put the design in a project of your "
            "own, and give the driver a transport"
        )
    return import_module(".zynq", __package__).ZynqTransport(design, bitfile)
