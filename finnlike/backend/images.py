"""The images of the memories that the host fills, and the map that says where each one goes."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from finnlike.backend.packing import pack
from finnlike.dataflow.design import Layer
from finnlike.dataflow.hardware_op import Kernel, Memory
from finnlike.dataflow.hosted_memory import (
    CONTROL_BITS,
    AddressedMemory,
    LoadedMemory,
    StreamedMemory,
    power_of_two,
    word_bits,
)
from finnlike.errors import InputError

IMAGE_DIR = "images"
CONTROL = "s_axi_control"
# Written to address 0 once all is loaded. To Vitis it says: start, and restart by yourself.
START = 0x81

_MAP = "map.json"
_FORMAT = 1
_REGISTER_BYTES = 0x1000
# The first table's registers, and the distance to the next one's, as Vitis would place them.
_BASE_REGISTER, _OUT_OF_RANGE_REGISTER, _TABLE_BYTES = 0x10, 0x20, 0x20
_NAME = re.compile(r"\w[\w.]*", re.ASCII)


class Pin(NamedTuple):
    direction: str  # "input" or "output"
    bits: int
    name: str


@dataclass(frozen=True)
class WeightStream:
    """An AXI-Stream port that takes the image over and over, `rounds` times a frame."""

    port: str
    layer: str
    file: str
    bits: int
    bytes: int
    rounds: int
    bits_a_cycle: float

    def pins(self) -> list[Pin]:
        return _pins(self.port, {"tdata": self.bits, "tvalid": 1}, {"tready": 1})


@dataclass(frozen=True)
class Block:
    """An image to be copied to an address of the AXI-Lite port."""

    layer: str
    file: str
    address: int
    bytes: int
    writable: bool

    @property
    def window_bits(self) -> int:
        return window_bits(self.bytes)


@dataclass(frozen=True)
class Table:
    """An image anywhere in external memory, which an AXI4 port reads."""

    port: str
    layer: str
    file: str
    bits: int
    bytes: int
    base_register: int
    out_of_range_register: int

    def pins(self) -> list[Pin]:
        inputs = {"arready": 1, "rdata": self.bits, "rresp": 2, "rlast": 1, "rvalid": 1}
        outputs = {"araddr": 64, "arlen": 8, "arsize": 3, "arburst": 2, "arvalid": 1, "rready": 1}
        return _pins(self.port, inputs, {**outputs, "oob_irq": 1})


@dataclass(frozen=True)
class ImageMap:
    address_bits: int = 0  # of the AXI-Lite port, if there is one
    streams: tuple[WeightStream, ...] = ()
    blocks: tuple[Block, ...] = ()
    tables: tuple[Table, ...] = ()

    @property
    def images(self) -> tuple[WeightStream | Block | Table, ...]:
        return (*self.streams, *self.blocks, *self.tables)

    def control_pins(self) -> list[Pin]:
        inputs = {"awaddr": self.address_bits, "awvalid": 1, "wdata": CONTROL_BITS, "wstrb": 4}
        inputs |= {"wvalid": 1, "bready": 1, "araddr": self.address_bits, "arvalid": 1, "rready": 1}
        outputs = {"awready": 1, "wready": 1, "bresp": 2, "bvalid": 1, "arready": 1}
        outputs |= {"rdata": CONTROL_BITS, "rresp": 2, "rvalid": 1}
        return _pins(CONTROL, inputs, outputs) if self.address_bits else []

    def pins(self) -> list[Pin]:
        """All pins that the RTL's top has for these memories."""
        ports: tuple[WeightStream | Table, ...] = (*self.streams, *self.tables)
        return [*(pin for port in ports for pin in port.pins()), *self.control_pins()]

    @staticmethod
    def read(directory: Path) -> "ImageMap":
        """The map of an HLS or RTL folder. It is empty if the folder has no images."""
        path = directory / IMAGE_DIR / _MAP
        if not path.parent.exists():
            return ImageMap()
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != _FORMAT:
                raise ValueError(f"its format {stored['format']!r} needs a newer finnlike")
            found = ImageMap(
                int(stored["address_bits"]),
                tuple(WeightStream(**each) for each in stored["streams"]),
                tuple(Block(**each) for each in stored["blocks"]),
                tuple(Table(**each) for each in stored["tables"]),
            )
            for image in found.images:
                if not _NAME.fullmatch(image.file):
                    raise ValueError(f"{image.file!r} is no plain file name")
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} is not a usable map of images: {error}") from None
        return found

    def require_files(self, directory: Path) -> None:
        for image in self.images:
            path = directory / IMAGE_DIR / image.file
            if not path.is_file() or path.stat().st_size != image.bytes:
                raise InputError(f"{path} must be an image of {image.bytes:,} bytes")


def _pins(port: str, inputs: dict[str, int], outputs: dict[str, int]) -> list[Pin]:
    sides = ("input", inputs), ("output", outputs)
    return [Pin(side, bits, f"{port}_{name}") for side, of in sides for name, bits in of.items()]


def window_bits(size: int) -> int:
    """The address bits that select within a block of so many bytes. Its own address has 0 there."""
    return max(3, (size - 1).bit_length())


def is_hosted(memory: Memory) -> bool:
    return isinstance(memory, StreamedMemory | LoadedMemory | AddressedMemory)


def stride(memory: Memory) -> int:
    """Bytes from one word of an image to the next."""
    if isinstance(memory, StreamedMemory | AddressedMemory):
        return math.ceil(word_bits(memory) / memory.port_bits) * memory.port_bits // 8
    return power_of_two(max(word_bits(memory), CONTROL_BITS)) // 8


class Images:
    """Gives the hosted memories of a design their ports and addresses."""

    def __init__(self, kernels: Sequence[tuple[Layer, Kernel]]) -> None:
        self._memories: dict[str, Memory] = {}
        streams: list[WeightStream] = []
        blocks: list[Block] = []
        tables: list[Table] = []
        end = _REGISTER_BYTES
        for layer, file, memory in _hosted(kernels):
            self._memories[file], size = memory, len(memory.values) * stride(memory)
            if isinstance(memory, StreamedMemory):
                port, rate = f"s_axis_weights_{len(streams)}", 8 * size * memory.rounds
                numbers = memory.port_bits, size, memory.rounds, round(rate / layer.op.cycles, 2)
                streams.append(WeightStream(port, layer.name, file, *numbers))
            elif isinstance(memory, AddressedMemory):
                port, shift = f"m_axi_gmem{len(tables)}", _TABLE_BYTES * len(tables)
                registers = _BASE_REGISTER + shift, _OUT_OF_RANGE_REGISTER + shift
                tables.append(Table(port, layer.name, file, memory.port_bits, size, *registers))
            elif isinstance(memory, LoadedMemory):
                window = 1 << window_bits(size)
                address = math.ceil(end / window) * window
                blocks.append(Block(layer.name, file, address, size, memory.writable))
                end = address + window
        if tables and tables[-1].out_of_range_register >= _REGISTER_BYTES:
            raise InputError(f"{len(tables)} external tables are more than a design can have")
        address_bits = (end - 1).bit_length() if blocks or tables else 0
        self.map = ImageMap(address_bits, tuple(streams), tuple(blocks), tuple(tables))

    def of(self, layer: Layer, name: str) -> WeightStream | Block | Table:
        return next(image for image in self.map.images if image.file == _file(layer, name))

    def write(self, directory: Path) -> None:
        if not self._memories:
            return
        folder = directory / IMAGE_DIR
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps({"format": _FORMAT, **asdict(self.map)}, indent=1)
        (folder / _MAP).write_text(text + "\n", encoding="utf-8", newline="\n")
        for file, memory in self._memories.items():
            words = pack(memory.values.reshape(len(memory.values), -1), memory.datatype)
            np.pad(words, ((0, 0), (0, stride(memory) - words.shape[1]))).tofile(folder / file)


def _file(layer: Layer, name: str) -> str:
    return f"{layer.name}.{name.lower()}.bin"


def _hosted(kernels: Sequence[tuple[Layer, Kernel]]) -> Iterator[tuple[Layer, str, Memory]]:
    for layer, kernel in kernels:
        for name, memory in kernel.memories.items():
            if is_hosted(memory):
                yield layer, _file(layer, name), memory
