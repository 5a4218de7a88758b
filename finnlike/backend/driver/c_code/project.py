"""Writes `driver/c/`. Each file and each public name starts with the name of the design."""

import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from finnlike.backend.driver.c_code._functions import Types, functions
from finnlike.backend.driver.c_code._host import HostInC
from finnlike.backend.driver.c_code._terms import DType, c_type, literal
from finnlike.backend.driver.host_code.module import HostCode
from finnlike.backend.driver.host_code.values import Array, Untranslatable
from finnlike.backend.driver.package.description import Description, Grid, Port, Tensor
from finnlike.backend.driver.package.zynq import LENGTH_BITS
from finnlike.backend.templates import comment_text, render, source

_PACKAGE = "backend.driver.c_code"
# What the sources have in place of the design's name.
_STAND_IN = re.compile("finn_design|FINN_DESIGN")
_ALWAYS = ("status.h", "internal.h", "operators.h", "frames.c")
_LAYERS = ("linux.h", "linux.c", "standalone.h", "standalone.c")


@dataclass(frozen=True)
class _Values:
    """What the templates say of a tensor or a stream.

    Its texts need no escapes, in a string or in a comment.
    """

    label: str
    takes: str
    remark: str
    dtype: DType
    elements: int
    units: tuple[str, str, str] | None  # the unit, and the least and most of them
    bipolar: bool
    is_mask: bool = False


def write_c_driver(
    design: Description, code: HostCode | None, directory: Path, name: str
) -> str | None:
    """Writes the driver. If it has to leave out the host's steps in `code`, returns the reason."""
    host, refusal = None, None
    if code:
        streams = [(port, _stream_type(port)) for port in design.outputs]
        try:
            host = HostInC(code, (design.model_inputs, design.model_outputs), streams)
        except Untranslatable as reason:
            refusal = f"{reason}; in C, only the functions for streams are there"
    for file, text in _files(design, host, name, refusal or design.refusal or ""):
        path = directory / ("layers" if file in _LAYERS else "") / f"{name}_{file}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return refusal


def _files(
    design: Description, host: HostInC | None, name: str, refusal: str
) -> Iterator[tuple[str, str]]:
    for file in (*_ALWAYS, *(("zynq.h", "zynq.c", *_LAYERS) if design.shell else ())):
        text = source(_PACKAGE, file)
        yield file, _STAND_IN.sub(lambda found: name if found[0].islower() else name.upper(), text)

    inputs = [_tensor(x, x.name in design.masks) for x in design.model_inputs if host]
    outputs = [_tensor(y, is_mask=False) for y in design.model_outputs if host]
    ins = [_stream(port, "input") for port in design.inputs]
    outs = [_stream(port, "output") for port in design.outputs]
    types = Types(*([c_type(x.dtype) for x in each] for each in (inputs, outputs, ins, outs)))
    rereads = bool(host and host.reads_inputs)
    values = {
        "name": name,
        "NAME": name.upper(),
        "host": host,
        "refusal": re.sub(r"[^A-Za-z0-9_./:;,'()` -]", "_", refusal),
        "inputs": inputs,
        "outputs": outputs,
        "in_ports": [{"port": p, "stream": s} for p, s in zip(design.inputs, ins, strict=True)],
        "out_ports": [{"port": p, "stream": s} for p, s in zip(design.outputs, outs, strict=True)],
        "functions": list(functions(name, types, shell=bool(design.shell), rereads=rereads)),
        "shell": design.shell and _shell(design.shell),
        "clock_mhz": design.clock_mhz,
        "cycles": design.cycles_per_frame,
        "c_type": c_type,
        "listed": _listed,
    }
    for file in ("driver.h", "driver.c", *(["host.c"] if host else [])):
        yield file, render(_PACKAGE, f"{file}.j2", **values)


def _stream_type(port: Port) -> DType:
    size = next(size for size in (1, 2, 4, 8) if 8 * size >= port.bits)
    return np.dtype(f"{'i' if port.grid.low < 0 or size == 8 else 'u'}{size}")


def _tensor(tensor: Tensor, is_mask: bool) -> _Values:
    grid, shape = tensor.grid, " x ".join(map(str, tensor.frame_shape or [1]))
    return _Values(
        f"input {comment_text(tensor.name)}",
        grid.name if grid else f"finite {tensor.dtype} values",
        f"{comment_text(tensor.name)}: {shape}, {grid.name if grid else tensor.dtype}",
        np.dtype(tensor.dtype),
        math.prod(tensor.shape),
        _units(grid) if grid else None,
        bool(grid and grid.bipolar),
        is_mask,
    )


def _stream(port: Port, side: str) -> _Values:
    return _Values(
        f"the stream of {side} {comment_text(port.name)}",
        port.grid.name,
        f"{comment_text(port.name)}: {port.grid.name}",
        _stream_type(port),
        port.elements,
        _units(port.grid),
        port.grid.bipolar,
    )


def _units(grid: Grid) -> tuple[str, str, str]:
    low, high = (literal(np.int64(min(x // grid.unit, 2**63 - 1))) for x in (grid.low, grid.high))
    return repr(grid.unit), low, high


def _listed(values: Array) -> str:
    text = ", ".join(map(literal, values))
    return textwrap.fill(
        text, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
    )


def _shell(layout: dict[str, Any]) -> dict[str, Any]:
    windows, images = layout["addresses"], layout["images"]
    kinds = (
        ("WEIGHT_STREAM", "streams", ("", "")),
        ("BLOCK", "blocks", ("address", "")),
        ("TABLE", "tables", ("base_register", "out_of_range_register")),
    )
    return {
        "identity": layout["identity"],
        "address": windows["shell"][0],
        "accelerator": windows.get("accelerator", [0])[0],
        "dmas": [address for cell, (address, _) in windows.items() if cell.startswith("dma")],
        "register_bytes": max(map(sum, windows.values())) - windows["shell"][0],
        "length_bits": LENGTH_BITS,
        "strides": {"in": layout["input_strides"], "out": layout["output_strides"]},
        "images": [
            image | {"kind": kind, "offsets": tuple(image.get(key, 0) for key in keys)}
            for kind, group, keys in kinds
            for image in images[group]
        ],
    }
