"""Finds the SystemVerilog module of a kernel, and the values of its parameters."""

import re
from collections.abc import Mapping
from functools import cache

from finnlike.backend import templates
from finnlike.backend.images import stride, window_bits
from finnlike.backend.operator_files import operator_folders
from finnlike.core.datatype import DataType
from finnlike.dataflow.hardware_op import Flags, Kernel
from finnlike.dataflow.hosted_memory import LoadedMemory
from finnlike.errors import InputError

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INSTANCE = re.compile(r"\b(fl_\w+)\s*(?:#|\w+\s*[(\[])")
_PARAMETER = re.compile(r"\bparameter\b([^=]*?)(\w+)\s*=")
# Only an operator that takes turns sets these.
_OF_TURNS = ("TURNS", "FRAME_STEPS")


def module_sources(module: str, operator: type | None) -> dict[str, str]:
    """The text of a module and of all that it instantiates.

    `<module>.sv` is looked for beside the operator's Python file, and then in `rtl_templates`.
    """
    sources: dict[str, str] = {}
    wanted = [module]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = _source(name, operator)
            wanted += _instantiated(sources[name])
    return sources


def with_prefix(sources: Mapping[str, str], prefix: str) -> dict[str, str]:
    """These modules, sorted, and renamed wherever they are named."""

    def renamed(word: re.Match[str]) -> str:
        return prefix + word[0] if word[0] in sources else word[0]

    return {prefix + name: re.sub(r"\bfl_\w+", renamed, sources[name]) for name in sorted(sources)}


def _source(module: str, operator: type | None) -> str:
    for folder in operator_folders(operator):
        if (path := folder / f"{module}.sv").is_file():
            # Memory files are .mem, which Vivado's IP packager takes, whichever a module asks for.
            return path.read_text(encoding="utf-8").replace('.hex"', '.mem"')
    try:
        return templates.source("rtl_templates", f"{module}.sv")
    except FileNotFoundError:
        raise InputError(f"{module}.sv is not beside the Python file of its operator") from None


@cache
def _instantiated(source: str) -> tuple[str, ...]:
    return tuple(_INSTANCE.findall(_COMMENT.sub("", source)))


def parameter_settings(source: str, kernel: Kernel, latency: int, prefix: str) -> dict[str, str]:
    """A value for each parameter that the module declares. It need not declare all on offer."""
    offered = {"LATENCY": latency, "BANKED": True, **_described(kernel), **kernel.parameters}
    settings = {}
    for kind, name in _PARAMETER.findall(_COMMENT.sub("", source)):
        if name == "MEMORY_PREFIX":
            settings[name] = f'{{MEMORY_DIR, "{prefix}"}}'
        elif name in offered:
            settings[name] = _literal(offered[name], wide="longint" in kind)
        elif name not in _OF_TURNS:
            raise InputError(f"the kernel {kernel.name!r} has no value for its parameter {name}")
    return settings


def _described(kernel: Kernel) -> dict[str, int | tuple[int, ...]]:
    """The kernel's types and memories as parameters, which are plain numbers."""
    numbers: dict[str, int | tuple[int, ...]] = {}
    types: dict[str, DataType] = dict(kernel.types)
    for name, memory in kernel.memories.items():
        types[name] = memory.datatype
        numbers[f"{name}_WORDS"] = len(memory.values)
        numbers[f"{name}_LANES"] = memory.values[0].size
        numbers[f"{name}_BLOCK"] = memory.style == "block"
        if isinstance(memory, LoadedMemory):
            numbers[f"{name}_ULTRA"] = memory.style == "ultra"
            numbers[f"{name}_ADDRESS_BITS"] = window_bits(len(memory.values) * stride(memory)) - 2
    for name, datatype in types.items():
        numbers[f"{name}_BITS"] = datatype.bitwidth()
        numbers[f"{name}_SIGNED"] = datatype.signed()
        numbers[f"{name}_BIPOLAR"] = datatype == "BIPOLAR"
    return numbers


def _literal(value: int | tuple[int, ...], *, wide: bool) -> str:
    """The value in SystemVerilog.

    A tuple becomes a vector of 32 bits an entry, entry 0 lowest; an empty one becomes 0.
    """
    if isinstance(value, Flags):
        return f"{value.width}'b{value:0{value.width}b}"
    if not isinstance(value, tuple):
        return _sized(value, 64) if wide else str(int(value))
    return "{" + ", ".join(_sized(n, 32) for n in reversed(value)) + "}" if value else "0"


def _sized(value: int, bits: int) -> str:
    return f"{'-' if value < 0 else ''}{bits}'sd{abs(int(value))}"
