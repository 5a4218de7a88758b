"""The transport to a Zynq board under PYNQ: an AXI DMA for each port, and the shell between."""

from __future__ import annotations

import os
import re
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .description import Description, DriverError
from .packing import resized

if TYPE_CHECKING:
    from numpy.typing import NDArray

BITFILE = "bitfile/finn-accel.bit"
IMAGES = "images"
# The width of a DMA's length register.
LENGTH_BITS = 26

# The shell's registers.
_IDENTITY, _FRAMES, _CYCLES, _FAILED, _BASES = 0x00, 0x04, 0x08, 0x0C, 0x10
# A DMA's control registers, and the bit in either that resets both of its channels.
_SEND_CONTROL, _RECEIVE_CONTROL, _DMA_RESET = 0x00, 0x30, 4
# What starts the accelerator when written to its address 0, once its memories are filled.
_START = 0x81
# Contiguous memory is scarce. A batch takes about this much, and longer ones are split.
_BATCH_BYTES = 1 << 24
_PAGE = 4096
# The fabric's clock is a PLL's, divided by two of these.
_DIVISORS = range(1, 64)
# Vivado and PYNQ take a crystal of 33 1/3 MHz for 33.33 or 33.333.
_SAME_CLOCK = 1.0002
_TIMED_CLOCK = re.compile(
    rb'"(?:PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ|PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ)"'
    rb' VALUE="([\d.]+)"'
)


class ZynqTransport:
    def __init__(self, design: Description, bitfile: str | os.PathLike[str] | None) -> None:
        self._bitfile = Path(bitfile or design.folder.parent / BITFILE).absolute()
        for path in (self._bitfile, self._bitfile.with_suffix(".hwh")):
            if not path.is_file():
                raise DriverError(
                    f"{path} is missing; build with --generate bitfile, or name another"
                )
        try:
            self._pynq: Any = import_module("pynq")
        except ImportError as error:
            raise DriverError(f"this needs PYNQ, on the board: {error}") from None
        assert design.shell is not None
        self._design, self._layout = design, design.shell
        self._images = _read_images(design)
        self._buffers: dict[str, Any] = {}
        self._dmas: list[Any] = []
        self._sound = False  # whether the fabric is known to stand between two batches
        self.cycles = 0  # of the last exchange
        try:
            self._program()
        except BaseException:
            self.close()
            raise

    def exchange(self, inputs: list[NDArray[np.uint8]]) -> list[NDArray[np.uint8]]:
        ports, count = self._design.inputs + self._design.outputs, len(inputs[0])
        strides = self._layout["input_strides"] + self._layout["output_strides"]
        step = max(1, _BATCH_BYTES // sum(port.beats * n for port, n in zip(ports, strides)))
        outputs = [np.empty((count, port.frame_bytes), np.uint8) for port in self._design.outputs]
        if not self._sound:
            self._program()
        self._sound, self.cycles = False, 0
        try:
            for first in range(0, count, step):
                batch = slice(first, first + step)
                self._run([rows[batch] for rows in inputs], [rows[batch] for rows in outputs])
        except BaseException:
            self._stop_dmas()
            raise
        self._sound = True
        return outputs

    def load_images(self, design: Description) -> None:
        """Takes the weights of another build of the same hardware."""
        if design.shell is None or design.shell["identity"] != self._layout["identity"]:
            raise DriverError(
                f"{design.folder} is for other hardware; build it with --same-hardware-as"
            )
        self._images = _read_images(design)
        # Weights from external memory are fetched ahead, so only a fresh start is rid of them.
        # Vitis assumes that no memory changes once its design is started.
        rewritable = self._layout["backend"] == "rtl" and not self._layout["images"]["streams"]
        if self._sound and rewritable:
            self._sound = False
            self._fill_memories()
        else:
            self._program()
        self._sound = True

    def out_of_range(self) -> dict[str, int]:
        tables = self._layout["images"]["tables"]
        return {
            t["layer"]: self._overlay.accelerator.read(t["out_of_range_register"]) for t in tables
        }

    def close(self) -> None:
        while self._buffers:
            self._buffers.popitem()[1].freebuffer()

    def _program(self) -> None:
        self._sound = False
        self._overlay = self._pynq.Overlay(str(self._bitfile), download=False)
        # `download` sets the clocks that the overlay lists, and then programs and resets.
        self._overlay.clock_dict = {**self._overlay.clock_dict, 0: self._slowed_clock()}
        self._overlay.download()
        self.clock_mhz = self._pynq.Clocks.fclk0_mhz
        self._shell: Any = getattr(self._overlay, "shell", None)
        if self._shell is None or self._shell.read(_IDENTITY) != self._layout["identity"]:
            raise DriverError(f"{self._bitfile} is of another design than {self._design.folder}")
        count = max(len(self._design.inputs), len(self._design.outputs))
        self._dmas = [getattr(self._overlay, f"dma_{n}") for n in range(count)]
        self._fill_memories()
        for n, stream in enumerate(self._layout["images"]["streams"]):
            self._shell.write(_BASES + 4 * n, self._placed(stream["file"]))
        self._sound = True

    def _slowed_clock(self) -> dict[str, int]:
        """Slows the clock to its least. Returns the setting for the fastest that the design bears.

        Vivado's own divisors will not do: they are for the PLL as it would have set it up.
        """
        timed = _TIMED_CLOCK.search(self._bitfile.with_suffix(".hwh").read_bytes())
        limit = min(self._design.clock_mhz, float(timed[1]) if timed else np.inf)
        # PYNQ writes one divisor after the other. From here, no step on the way is too fast.
        clocks, most = self._pynq.Clocks, _DIVISORS[-1]
        clocks.set_pl_clk(0, most, most)
        least = clocks.fclk0_mhz * most * most / (limit * _SAME_CLOCK)
        pairs = [(a, b) for b in _DIVISORS for a in _DIVISORS if a * b >= least]
        if not pairs:
            raise DriverError(f"the board cannot make a clock of {limit:g} MHz or less")
        first, second = min(pairs, key=lambda pair: pair[0] * pair[1])
        return {"enable": 1, "divisor0": first, "divisor1": second}

    def _fill_memories(self) -> None:
        images = self._layout["images"]
        if images["address_bits"]:
            control = self._overlay.accelerator
            for block in images["blocks"]:
                control.write(block["address"], self._images[block["file"]].tobytes())
            for table in images["tables"]:
                control.write(table["base_register"], self._placed(table["file"]))
                control.write(table["base_register"] + 4, 0)
            control.write(0, _START)

    def _placed(self, file: str) -> int:
        """The address of a copy of this image in contiguous memory."""
        image = self._images[file]
        buffer = self._buffer(file, image.size)
        buffer[: image.size] = image
        buffer.flush()
        return int(buffer.device_address)

    def _buffer(self, name: str, size: int) -> Any:
        if name in self._buffers and self._buffers[name].size < size:
            self._buffers.pop(name).freebuffer()
        if name not in self._buffers:
            try:
                buffer = self._pynq.allocate((size + -size % _PAGE,), np.uint8)
            except (RuntimeError, MemoryError) as error:
                raise DriverError(f"no {size:,} bytes of contiguous memory: {error}") from None
            start = int(buffer.device_address)
            if start % _PAGE or not 0 < start <= 2**32 - buffer.size:
                buffer.freebuffer()
                raise DriverError(f"the shell reaches whole pages below 4 GB, not {start:#x}")
            self._buffers[name] = buffer
        return self._buffers[name]

    def _run(self, inputs: list[NDArray[np.uint8]], outputs: list[NDArray[np.uint8]]) -> None:
        design, frames = self._design, len(inputs[0])
        sending, receiving = [], []
        for n, (port, stride) in enumerate(zip(design.inputs, self._layout["input_strides"])):
            padded = resized(inputs[n].reshape(-1, port.beat_bytes), stride).ravel()
            buffer = self._buffer(f"input {n}", padded.size)
            buffer[: padded.size] = padded
            sending.append((self._dmas[n].sendchannel, buffer, padded.size))
        for n, (port, stride) in enumerate(zip(design.outputs, self._layout["output_strides"])):
            size = frames * port.beats * stride
            receiving.append((self._dmas[n].recvchannel, self._buffer(f"output {n}", size), size))

        self._shell.write(_FRAMES, frames)
        # All must run before any is waited for, since the design may need all to go on.
        for channel, buffer, size in receiving + sending:
            channel.transfer(buffer, 0, size)
        self._wait([channel for channel, _, _ in receiving + sending], frames)
        if self._shell.read(_FAILED):
            raise DriverError("external memory refused to give the weights")
        self.cycles += self._shell.read(_CYCLES)

        for (channel, buffer, size), port, rows in zip(receiving, design.outputs, outputs):
            if channel.transferred != size:
                raise DriverError(
                    f"output {port.name!r} gave {channel.transferred} of {size} bytes"
                )
            beats = np.asarray(buffer[:size]).reshape(frames * port.beats, -1)
            rows[:] = resized(beats, port.beat_bytes).reshape(rows.shape)

    def _wait(self, channels: list[Any], frames: int) -> None:
        """Waits for all transfers, with the time limit that PYNQ's own `wait` lacks."""
        cycles = (frames + 100) * self._design.cycles_per_frame
        patience = 2 + 20 * cycles / (1e6 * self.clock_mhz)
        deadline = time.monotonic() + patience
        while True:
            late = time.monotonic() > deadline
            if all(channel.idle for channel in channels):
                break
            if any(channel.error for channel in channels):
                raise DriverError("a DMA has stopped with an error")
            if late:
                raise DriverError(f"the accelerator has not answered in {patience:.1f} s")
        for channel in channels:
            channel.wait()

    def _stop_dmas(self) -> None:
        """Resets the DMAs, so that none writes to a buffer that may soon be freed."""
        for n, dma in enumerate(self._dmas):
            sends = n < len(self._design.inputs)
            dma.write(_SEND_CONTROL if sends else _RECEIVE_CONTROL, _DMA_RESET)


def _read_images(design: Description) -> dict[str, NDArray[np.uint8]]:
    assert design.shell is not None
    images = {}
    for kind in ("streams", "blocks", "tables"):
        for image in design.shell["images"][kind]:
            path = design.folder / IMAGES / image["file"]
            if not path.is_file() or path.stat().st_size != image["bytes"]:
                raise DriverError(f"{path} must be an image of {image['bytes']:,} bytes")
            images[image["file"]] = np.fromfile(path, np.uint8)
    return images
