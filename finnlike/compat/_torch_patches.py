"""Gives Brevitas and PyTorch back what FINN's scripts expect of their older releases."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

_BREVITAS = "brevitas.export"
_EXPORTERS = ("FINNManager", "export_finn_onnx")


def _add_exporters(module: ModuleType) -> None:
    from finnlike.export import FINNManager

    for name, exporter in zip(_EXPORTERS, (FINNManager, export_finn_onnx), strict=True):
        vars(module).setdefault(name, exporter)


def remove_exporters() -> None:
    exports = vars(sys.modules[_BREVITAS]) if _BREVITAS in sys.modules else {}
    for name in _EXPORTERS:
        if getattr(exports.get(name), "__module__", "").startswith("finnlike."):
            del exports[name]


def _allow_arrays(serialization: ModuleType) -> None:
    """Lets `torch.load` read the NumPy arrays in FINN's checkpoints, which it refuses since 2.6."""
    rebuild = np.empty(0).__reduce__()[0]
    numbers = {type(np.dtype(code)) for code in np.typecodes["AllInteger"] + "?efd"}
    old_name = "numpy.core.multiarray._reconstruct"
    if hasattr(serialization, "get_unsafe_globals_in_checkpoint"):
        serialization.add_safe_globals([(rebuild, old_name), np.ndarray, np.dtype, *numbers])


def export_finn_onnx(
    module: Any,
    input_shape: Any = None,
    export_path: Any = None,
    input_t: Any = None,
    **options: Any,
) -> Any:
    """Brevitas's old exporter, whose second argument is a shape or an example, by release."""
    from finnlike.export import FINNManager

    if not isinstance(input_shape, Sequence | None):
        input_shape, input_t = None, input_shape
    return FINNManager.export(
        module, input_t, export_path=export_path, input_shape=input_shape, **options
    )


# By the name of a module, what changes it once it is imported.
PATCHES = {_BREVITAS: _add_exporters, "torch.serialization": _allow_arrays}
