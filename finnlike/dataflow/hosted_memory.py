"""Memories that the host fills, since the bitstream cannot or should not."""

import math
from dataclasses import dataclass

from finnlike.dataflow.hardware_op import Memory

# What one transfer of AXI-Lite carries.
CONTROL_BITS = 32


def word_bits(memory: Memory) -> int:
    return math.prod(memory.values.shape[1:]) * memory.datatype.bitwidth()


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamedMemory(Memory):
    """Constants that stream in from external memory: all in order, `rounds` times a frame.

    Each word fills whole beats of its port.
    """

    port_bits: int
    rounds: int
    depth: int  # words that the operator may hold ahead of their use


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedMemory(Memory):
    """A RAM that is written over AXI-Lite. Its style may also be "ultra"."""

    writable: bool  # whether the design stays exact with other values of the type


@dataclass(frozen=True, eq=False, kw_only=True)
class AddressedMemory(Memory):
    """A table in external memory, read over AXI4. Each word is one beat of its port."""

    port_bits: int
