"""The files from which `$readmemh` fills a design's constant memories."""

import math
import re

import numpy as np

from finnlike.backend.packing import pack
from finnlike.dataflow.hardware_op import Memory
from finnlike.devices.banks import in_block_ram

_NOTE = "// {} words of {} bits in {} banks side by side, the first in the lowest bits\n"
_NOTED = re.compile(_NOTE.replace("{}", r"(\d+)").encode())


def as_hex(memory: Memory, *, banked: bool) -> bytes:
    """One word a line or, for block RAM that is `banked`, one row of `fl_banked_memory`."""
    words, note = memory.values.reshape(len(memory.values), -1), ""
    bits = words.shape[1] * memory.datatype.bitwidth()
    banks = in_block_ram(len(words), bits, written=False)
    if banked and memory.style == "block" and banks.count > 1:
        note = _NOTE.format(len(words), bits, banks.count)
        filled = np.resize(words, (banks.count, banks.rows, words.shape[1]))
        words, bits = filled.swapaxes(0, 1).reshape(banks.rows, -1), bits * banks.count
    packed = pack(words, memory.datatype)[:, ::-1]
    text = np.frombuffer(f"{packed.tobytes().hex(' ', packed.shape[1])} ".encode(), np.uint8)
    lines = text.reshape(len(words), -1)[:, -math.ceil(bits / 4) - 1 :]
    return lines.tobytes().replace(b" ", b"\n") + note.encode()


def word_by_word(file: bytes) -> bytes:
    """The same words without banks, so that files compare whichever way they were written."""
    if not (note := _NOTED.search(file)):
        return file
    words, bits, banks = map(int, note.groups())
    try:
        rows = [int(line, 16) for line in file[: note.start()].split()]
    except ValueError:
        return file
    mask = (1 << bits) - 1
    values = [(row >> (bank * bits)) & mask for bank in range(banks) for row in rows]
    return b"".join(b"%0*x\n" % (math.ceil(bits / 4), value) for value in values[:words])
