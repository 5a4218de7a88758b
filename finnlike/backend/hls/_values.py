"""Types, parameters, constants and port data as the text that an HLS project holds."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from finnlike.backend.packing import pack
from finnlike.core.datatype import DataType
from finnlike.core.integers import IntArray
from finnlike.custom_ops.shared.hls_costs import values_per_chunk
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, Memory, Port

_STORAGE = {"auto": "auto", "block": "bram", "distributed": "lutram"}
STREAM_STORAGE = {"shifted": "srl", "distributed": "lutram", "block": "bram", "ultra": "uram"}
_LINE_WIDTH = 100
# A simulation reads a ROM with more literals when it starts, rather than compiling it.
_MOST_COMPILED = 1 << 14


def element_type(datatype: DataType) -> str:
    if datatype == DataType["BIPOLAR"]:
        return "Bipolar"
    return f"{'Signed' if datatype.signed() else 'Unsigned'}<{datatype.bitwidth()}>"


def stream_type(port: Port) -> str:
    return f"Stream<{element_type(port.datatype)}, {port.lanes}>"


def stream_parts(port: Port) -> int:
    """The number of hls::streams that carry this port, as `SplitStream` counts them."""
    return -(-port.lanes // (MAX_BEAT_BITS // port.datatype.bitwidth()))


def parameter(name: str, value: int | tuple[int, ...]) -> str:
    """A member of a layer's configuration struct."""
    if isinstance(value, tuple):
        return f"using {name} = List<{', '.join(str(int(each)) for each in value)}>"
    return f"static constexpr {'int' if abs(value) < 1 << 31 else 'long long'} {name} = {value:d}"


@dataclass(frozen=True, eq=False)
class Rom:
    """A `Memory` in the layout of rom.hpp: (rows, words, chunks), packed along its last axis.

    With several `turns`, it is an array of that many.
    """

    name: str
    path: str
    memory: Memory
    turns: int = 1

    @property
    def _columns(self) -> int:
        return int(self.memory.values.shape[-1]) if self.memory.values.ndim > 1 else 1

    @property
    def _per_chunk(self) -> int:
        return values_per_chunk(self._columns, self.memory.datatype.bitwidth())

    @property
    def shape(self) -> tuple[int, int, int]:
        words, *others = self.memory.values.shape
        return (
            math.prod(others[:-1]),
            words // self.turns,
            math.ceil(self._columns / self._per_chunk),
        )

    @property
    def argument(self) -> str:
        return f"{self.name}[step]" if self.turns > 1 else self.name

    @property
    def is_large(self) -> bool:
        return self.turns * math.prod(self.shape) > _MOST_COMPILED

    @property
    def chunk_type(self) -> str:
        bits = self._per_chunk * self.memory.datatype.bitwidth()
        return f"std::uint{max(8, 1 << (bits - 1).bit_length())}_t"

    @property
    def storage(self) -> str | None:
        """The kind of memory for Vitis, or None for a single word, which becomes logic."""
        return _STORAGE[self.memory.style] if len(self.memory.values) > 1 else None

    @property
    def member(self) -> str:
        rows, words, _ = self.shape
        sizes = f"{words}, {rows}, {self._columns}, {self.chunk_type}, {self._per_chunk}"
        return f"using {self.name} = Rom<{element_type(self.memory.datatype)}, {sizes}>"

    def initializer(self) -> str:
        rows, words, chunks = self.shape
        datatype = self.memory.datatype
        codes = np.zeros((self.turns, rows, words, chunks * self._per_chunk), np.uint64)
        values = self.memory.values.reshape(-1, words, rows, self._columns).swapaxes(1, 2)
        codes[..., : self._columns] = _codes(values, datatype)
        shifts = np.arange(self._per_chunk, dtype=np.uint64) * np.uint64(datatype.bitwidth())
        packed = np.bitwise_or.reduce(codes.reshape(-1, self._per_chunk) << shifts, axis=1)
        digits = math.ceil(min(self._per_chunk, self._columns) * datatype.bitwidth() / 4)
        return _literals(packed, digits)


def _literals(numbers: NDArray[np.uint64], digits: int) -> str:
    hexadecimal = np.frombuffer(numbers.astype(">u8").tobytes().hex().encode(), np.uint8)
    text = np.tile(np.frombuffer(f"0x{'0' * digits}, ".encode(), np.uint8), (len(numbers), 1))
    text[:, 2:-2] = hexadecimal.reshape(-1, 16)[:, -digits:]
    per_line = _LINE_WIDTH // text.shape[1]
    text[per_line - 1 :: per_line, -1] = text[-1, -1] = ord("\n")
    return text.tobytes().decode()


def data_file(frames: IntArray, port: Port) -> str:
    """One beat a line, in hexadecimal, as it is on TDATA."""
    beats = pack(frames.reshape(-1, port.lanes).astype(np.int64), port.datatype)
    return beats[:, ::-1].tobytes().hex("\n", beats.shape[1]) + "\n"


def _codes(values: IntArray, datatype: DataType) -> NDArray[np.uint64]:
    if datatype == DataType["BIPOLAR"]:
        return np.ascontiguousarray(values > 0, np.uint64)
    mask = np.uint64((1 << datatype.bitwidth()) - 1)
    return np.ascontiguousarray(values, np.int64).view(np.uint64) & mask
