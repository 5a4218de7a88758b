"""The layout of the Zynq shell: what lies between the DMAs, external memory and a design."""

import hashlib
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from finnlike.backend.images import ImageMap, Pin, WeightStream
from finnlike.backend.rtl.manifest import (
    CLOCK_AND_RESET,
    MEMORY_DIR,
    Manifest,
    Stream,
    axis,
    read_sources,
)

_REGISTER_ADDRESS_BITS = 12


@dataclass(frozen=True)
class Channel:
    """A port of the design. In memory, each of its beats takes `stride` bytes."""

    beats: int
    bytes: int
    stride: int

    @staticmethod
    def of(stream: Stream, word_bytes: int) -> "Channel":
        """Lays out a stream so that no beat straddles two words unless it fills them.

        That spares the shell a shifter.
        """
        size = stream.bytes
        stride = 1 << (size - 1).bit_length() if size < word_bytes else size + -size % word_bytes
        return Channel(stream.beats, size, stride)


@dataclass(frozen=True)
class Shell:
    word_bytes: int
    inputs: list[Channel]
    outputs: list[Channel]
    images: ImageMap
    # Tells the driver whether a bitstream is of its design.
    identity: int
    backend: str
    design: Manifest

    @staticmethod
    def around(folder: Path, backend: str, word_bytes: int) -> "Shell":
        """The shell for the design in an output folder."""
        manifest = Manifest.read(folder / "rtl")
        channels = {stream.name: Channel.of(stream, word_bytes) for stream in manifest.streams}
        return Shell(
            word_bytes,
            [channels[name] for name in manifest.inputs],
            [channels[name] for name in manifest.outputs],
            ImageMap.read(folder / backend),
            _identity(folder / "rtl", f"{backend} {word_bytes}"),
            backend,
            manifest,
        )

    def reader_depth(self, stream: WeightStream) -> int:
        """The words that a weight reader buffers, since memory takes 100 cycles or so to answer."""
        return 64 if stream.bits <= 2 * self.word_bytes else 128

    def for_driver(self) -> dict[str, Any]:
        return {
            "identity": self.identity,
            "backend": self.backend,
            "input_strides": [port.stride for port in self.inputs],
            "output_strides": [port.stride for port in self.outputs],
            "images": asdict(self.images),
        }

    def pins(self) -> list[Pin]:
        word = {"tdata": 8 * self.word_bytes, "tkeep": self.word_bytes, "tlast": 1}
        pins = [*CLOCK_AND_RESET, *ImageMap(_REGISTER_ADDRESS_BITS).control_pins()]
        for n, port in enumerate(self.inputs):
            pins += axis(f"s_axis_dma_{n}", word) + axis(f"m_axis_{n}", {"tdata": 8 * port.bytes})
        for n, port in enumerate(self.outputs):
            beat = {"tdata": 8 * port.bytes, "tlast": 1}
            pins += axis(f"s_axis_{n}", beat) + axis(f"m_axis_dma_{n}", word)
        for n, stream in enumerate(self.images.streams):
            pins += _axi_reader(f"m_axi_weights_{n}", 8 * self.word_bytes)
            pins += axis(f"m_axis_weights_{n}", {"tdata": stream.bits})
        return pins


def buses(pins: list[Pin]) -> list[str]:
    """The AXI interfaces that Vivado infers from these pins' names."""
    names = (pin.name.rpartition("_") for pin in pins)
    return list(dict.fromkeys(bus for bus, _, signal in names if signal in ("tvalid", "arvalid")))


def _axi_reader(bus: str, data_bits: int) -> list[Pin]:
    asked = {"araddr": 32, "arlen": 8, "arsize": 3, "arburst": 2, "arcache": 4, "arvalid": 1}
    answered = {"arready": 1, "rdata": data_bits, "rresp": 2, "rlast": 1, "rvalid": 1}
    sides = ("output", asked), ("input", answered), ("output", {"rready": 1})
    return [
        Pin(side, bits, f"{bus}_{name}") for side, widths in sides for name, bits in widths.items()
    ]


def _identity(rtl: Path, settings: str) -> int:
    """A checksum of all that goes into a bitstream.

    Memory images do not, and nor do comments, which name nodes.
    """
    digest = hashlib.sha256(settings.encode())
    for text in read_sources(rtl).values():
        digest.update(re.sub(rb"//.*", b"", text))
    for path in sorted((rtl / MEMORY_DIR).glob("*")):
        digest.update(path.read_bytes())
    return int.from_bytes(digest.digest()[:4])
