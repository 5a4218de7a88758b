"""Where an operator's C++ and SystemVerilog are looked for, ahead of finnlike's own templates."""

import inspect
from pathlib import Path

from finnlike.dataflow.hardware_op import HardwareOp


def operator_folders(operator: type | None) -> list[Path]:
    """The folders of the operator's class and of its bases.

    For a class that was made in a notebook, that is the current folder.
    """
    ancestors = (
        each for each in inspect.getmro(operator or object) if issubclass(each, HardwareOp)
    )
    files = (getattr(inspect.getmodule(each), "__file__", None) for each in ancestors)
    return list(dict.fromkeys(Path(file).parent if file else Path.cwd() for file in files))
