"""Serves `finn`, puts finnlike's model and executor into `qonnx`, and completes Brevitas."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from finnlike.compat._advice import advice
from finnlike.compat._names import ADAPTED, IN_QONNX, MODULES, children
from finnlike.compat._torch_patches import PATCHES, remove_exporters
from finnlike.compat.build_root import build_root
from finnlike.core.operator_classes import FURTHER_SOURCES

_FINN_DATA = "finn.qnn-data"

# What was loaded under these names before, to come back after `uninstall`.
_displaced: dict[str, ModuleType] = {}
# Ours between two installations, so that a class stays the same class.
_resting: dict[str, ModuleType] = {}


def install() -> None:
    """Makes `finn` resolve to finnlike, and `qonnx` work on finnlike's models, in this process.

    It also gives `brevitas.export` its `FINNManager` back and `$FINN_BUILD_DIR` a default, and
    lets `torch.load` read NumPy arrays.
    """
    if _FINDER in sys.meta_path:
        return
    _switch_on()
    if _displaced:
        warnings.warn(
            "finn or qonnx was imported before finnlike.compat.install(), and names that were "
            "taken from it stay as they are; call install() first",
            stacklevel=2,
        )
    FURTHER_SOURCES.append(_operators_in_module)
    for name in PATCHES.keys() & sys.modules.keys():
        PATCHES[name](sys.modules[name])
    build_root().mkdir(parents=True, exist_ok=True)
    os.environ["FINN_BUILD_DIR"] = os.environ.get("FINN_BUILD_DIR") or str(build_root())


def uninstall() -> None:
    """Later imports find the packages as they are installed."""
    if _FINDER in sys.meta_path:
        _switch_off()
        FURTHER_SOURCES.remove(_operators_in_module)
        remove_exporters()


@cache
def from_qonnx(path: str) -> Any:
    """The name `qonnx.<path>` as a script gets it, whether or not `install` was called."""
    module, _, name = f"qonnx.{path}".rpartition(".")
    if _FINDER in sys.meta_path:
        return getattr(import_module(module), name)
    _switch_on()
    try:
        return getattr(import_module(module), name)
    finally:
        _switch_off()


def _switch_on() -> None:
    _exchange(_displaced, _resting)
    sys.meta_path.insert(0, _FINDER)


def _switch_off() -> None:
    sys.meta_path.remove(_FINDER)
    _exchange(_resting, _displaced)


def _exchange(leaving: dict[str, ModuleType], coming: dict[str, ModuleType]) -> None:
    for name in list(sys.modules):
        if name.partition(".")[0] in ("finn", "qonnx"):
            leaving[name] = sys.modules.pop(name)
    sys.modules.update(coming)
    coming.clear()


def _operators_in_module(domain: str, op_type: str) -> dict[int, type[Any]]:
    """The classes for an operator by version, from the module that its domain names.

    That is how qonnx finds them. A model can cause only qonnx's own module to be imported.
    """
    is_own = domain == "qonnx.custom_op.channels_last"
    module = import_module(domain) if is_own else sys.modules.get(domain)
    named = {**vars(module), **vars(module).get("custom_op", {})} if module else {}
    return {
        int(found[1] or 1): each
        for name, each in named.items()
        if (found := re.fullmatch(rf"{re.escape(op_type)}(?:_v(\d+))?", name))
        and hasattr(each, "execute_node")
    }


def _twin(name: str) -> ModuleType | None:
    """The `qonnx` module of the same path as a `finn` one. Up to v0.7, FINN had those itself."""
    package, _, path = name.partition(".")
    try:
        return import_module(f"qonnx.{path}") if package == "finn" and path else None
    except ModuleNotFoundError:
        return None


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        names, path = MODULES.get(self.__name__, {}), f"{self.__name__}.{name}"
        if name in names:
            return names[name]()
        if name == "__all__":
            inherited = dir(_twin(self.__name__)) if not names else ()
            return [*names, *(each for each in inherited if not each.startswith("_"))]
        if name.startswith("_"):
            raise AttributeError(name)
        if path in MODULES or _twin(path):
            return import_module(path)
        if hasattr(twin := _twin(self.__name__), name):
            return getattr(twin, name)
        raise AttributeError(advice(path))

    def __dir__(self) -> list[str]:
        return [*self.__all__, *children(self.__name__)]


class _Finder(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname in PATCHES:
            return _finished_by(PATCHES[fullname], fullname, path)
        if fullname in IN_QONNX or fullname in ADAPTED:
            return _finished_by(partial(_put_ours_in, fullname), fullname, path)
        if fullname == _FINN_DATA:
            return _data_of_checkout()
        if fullname not in MODULES:
            if fullname.partition(".")[0] != "finn":
                return None
            if not _twin(fullname):
                raise ModuleNotFoundError(advice(fullname))
        # As packages, so that `from module import unknown` also comes here for its message.
        return ModuleSpec(fullname, self, is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Does nothing, since an alias looks its names up as they are asked for."""


_FINDER = _Finder()


def _data_of_checkout() -> ModuleSpec:
    folder = Path(os.environ.get("FINN_ROOT", ""), "src/finn/qnn-data").absolute()
    if "FINN_ROOT" not in os.environ or not folder.is_dir():
        raise ModuleNotFoundError(f"{_FINN_DATA} is FINN's own; set $FINN_ROOT to a clone of FINN")
    start = str(folder / "__init__.py")
    spec = ModuleSpec(_FINN_DATA, SourceFileLoader(_FINN_DATA, start), origin=start)
    spec.submodule_search_locations, spec.has_location = [str(folder)], True
    return spec


def _put_ours_in(name: str, module: ModuleType) -> None:
    names = vars(module)
    names.update({each: load() for each, load in IN_QONNX.get(name, {}).items()})
    names.update({each: load()(names[each]) for each, load in ADAPTED.get(name, {}).items()})


def _finished_by(
    finish: Callable[[ModuleType], None], name: str, path: Sequence[str] | None
) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, path)
    if spec and spec.loader:
        spec.loader = _Finishing(spec.loader, finish)
    return spec


class _Finishing(Loader):
    """A loader that changes a module once a script imports it. PyTorch takes seconds to load."""

    def __init__(self, loader: Loader, finish: Callable[[ModuleType], None]) -> None:
        self._loader, self._finish = loader, finish

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finish(module)
