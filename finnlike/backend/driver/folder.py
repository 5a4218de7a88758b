"""Writes `driver/`: the Python driver, what it needs to know of one design, and the C driver."""

import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from finnlike.backend.driver.c_code.project import write_c_driver
from finnlike.backend.driver.host_code.module import HostCode
from finnlike.backend.driver.host_code.values import Untranslatable
from finnlike.backend.driver.package import conversion, description
from finnlike.backend.driver.package.description import Description, Grid, Port, Tensor
from finnlike.core.datatype import DataType
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import declared_type
from finnlike.dataflow import hardware_op
from finnlike.dataflow.interface import DEFAULT_NAME
from finnlike.dataflow.partition import HostPort, Partition
from finnlike.devices.board import Board
from finnlike.folding.models import MODELS
from finnlike.transformation.mask_input import takes_minus_infinity

PACKAGE = "finnlike_driver"
C_DRIVER = "c"

_SCRIPT = '''"""{purpose}"""

import sys
from pathlib import Path

{imports}from {package}.commands import {command}

if __name__ == "__main__":
    sys.exit({command}(Path(__file__).absolute().parent))
'''
_SCRIPTS = {
    "driver.py": _SCRIPT.format(
        purpose="Runs the accelerator: `python driver.py --help`, or `from driver import Driver`.",
        imports=f"from {PACKAGE}.description import DriverError  # noqa: F401\n"
        f"from {PACKAGE}.driver import Driver  # noqa: F401\n",
        package=PACKAGE,
        command="run_driver",
    ),
    "validate.py": _SCRIPT.format(
        purpose="Checks the accelerator's answers: `python validate.py --help`.",
        imports="",
        package=PACKAGE,
        command="run_validation",
    ),
}


def write_driver(
    partition: Partition,
    directory: Path,
    board: Board,
    clock_mhz: float,
    shell: dict[str, Any] | None = None,
    name: str = DEFAULT_NAME,
    backend: str = "rtl",
) -> str | None:
    """Writes the drivers of a folded design.

    Returns the reason why one of them lacks the host's steps, or None if both have them.
    """
    (directory / PACKAGE).mkdir(parents=True)
    for source in files("finnlike.backend.driver.package").iterdir():
        if source.name.endswith(".py"):
            (directory / PACKAGE / source.name).write_bytes(source.read_bytes())
    for script, text in _SCRIPTS.items():
        (directory / script).write_bytes(text.encode())

    model, design, code, refusal = partition.model, partition.design, None, None
    try:
        code = HostCode(model, partition)
        _write_host(code, directory)
    except Untranslatable as reason:
        refusal = f"{reason}; take it out of the model, or give `execute_streams` the integers"
    ports = {
        key: [_port(host, design.streams[name]) for host, name in zip(hosts, names, strict=True)]
        for key, hosts, names in (
            ("inputs", partition.inputs, design.inputs),
            ("outputs", partition.outputs, design.outputs),
        )
    }
    fields: dict[str, Any] = {
        "format": description.FORMAT,
        "board": board.name,
        "family": board.family.name,
        "clock_mhz": float(clock_mhz),
        "cycles_per_frame": int(MODELS[backend].cycles(design)),
        "model_inputs": [_tensor(model, info.name) for info in model.graph.input],
        "model_outputs": [_tensor(model, info.name) for info in model.graph.output],
        **ports,
        "refusal": refusal,
        "shell": shell,
    }
    if board.wiring:
        fields["serial"] = True
    if masks := [x.name for x in model.graph.input if takes_minus_infinity(model, x.name)]:
        fields["masks"] = masks
    (directory / description.FILE).write_text(json.dumps(fields, indent=1, default=asdict) + "\n")
    return write_c_driver(Description.read(directory), code, directory / C_DRIVER, name) or refusal


def _write_host(code: HostCode, directory: Path) -> None:
    (directory / conversion.HOST).write_bytes(code.text.encode())
    for number, values in enumerate(code.constants):
        (directory / conversion.CONSTANTS).mkdir(exist_ok=True)
        np.save(directory / conversion.CONSTANTS / f"{number}.npy", values)


def grid_of(datatype: DataType) -> Grid:
    low, high = datatype.min(), datatype.max()
    if datatype.is_integer():
        return Grid(f"{datatype} values", int(low), int(high))
    return Grid(f"{datatype} values", low, high, -low / 2 ** (datatype.bitwidth() - 1))


def _tensor(model: ModelWrapper, name: str) -> Tensor:
    tensor, datatype = declared_type(model, name), model.get_tensor_datatype(name)
    on_grid = datatype.is_integer() or datatype.is_fixed_point()
    return Tensor(
        name, list(tensor.shape), tensor.dtype.name, grid_of(datatype) if on_grid else None
    )


def _port(host: HostPort, port: hardware_op.Port) -> Port:
    grid = grid_of(port.datatype)
    if host.index_range:
        low, high = max(host.index_range[0], grid.low), min(host.index_range[1], grid.high)
        grid = Grid(f"indices from {low} to {high}", low, high)
    return Port(host.name, grid, port.datatype.bitwidth(), int(port.lanes), int(port.beats))
