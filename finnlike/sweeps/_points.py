"""The work on one point of a sweep, and the store of those that are finished."""

import hashlib
import inspect
import json
import os
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from finnlike.builder.build import build_model
from finnlike.builder.options import Options
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp, is_custom_op
from finnlike.devices.catalogue import stored_board
from finnlike.parallel.fingerprint import fingerprint
from finnlike.runtime.accelerator import Accelerator
from finnlike.storage.layout import as_json
from finnlike.storage.output_file import whole_file
from finnlike.storage.output_manifest import set_aside

Record = dict[str, Any]

RATE_KEYS = ("clock_mhz", "target_fps", "target_cycles")
_FIGURES = (
    "cycles_per_frame",
    "frames_per_second",
    "latency_cycles",
    "resources",
    "unknown_resources",
    "fits",
)


@dataclass(frozen=True)
class Setting:
    """The arguments of `build` that make a point. No target means the fastest that fits."""

    board: str
    clock_mhz: float
    target_fps: float | None = None
    target_cycles: int | None = None
    device: str | None = None  # the board's `definition`, if it came from a device file

    @property
    def place(self) -> tuple[str, float]:
        return self.board, self.clock_mhz

    @staticmethod
    def of(record: Record) -> "Setting":
        device = stored_board(record).definition
        return Setting(record["board"], device=device, **{key: record[key] for key in RATE_KEYS})

    def as_record(self) -> Record:
        record = {"board": self.board, **{key: getattr(self, key) for key in RATE_KEYS}}
        return record | {"device": json.loads(self.device)} if self.device else record

    def options(self, **others: Any) -> Options:
        rate = {key: getattr(self, key) for key in RATE_KEYS}
        return Options.parse(board=stored_board(self.as_record()), **rate, **others)


Measure = Callable[[bytes, Setting], Record]


def estimate(model: bytes, setting: Setting) -> Record:
    with tempfile.TemporaryDirectory(prefix="finnlike-") as work:
        summary = _build(model, setting, work, estimate_only=True).summary
    return {key: summary[key] for key in _FIGURES}


def synthesis(model: bytes, setting: Setting) -> Record:
    with tempfile.TemporaryDirectory(prefix="finnlike-") as work:
        report = _build(model, setting, work, estimate_only=False).synthesize(bitstream=False)
    return {key: report[key] for key in ("tool", "resources", "fits")}


def _build(model: bytes, setting: Setting, work: str, *, estimate_only: bool) -> Accelerator:
    source = ModelWrapper(model, fix_missing_initializer_valueinfo=False)
    options = setting.options(
        output_dir=Path(work, "point"), verify="none", estimate_only=estimate_only, quiet=True
    )
    return build_model(source, options)


def outside_modules(model: ModelWrapper) -> list[str]:
    """The modules from outside finnlike that define operators of the model."""
    names = {type(getCustomOp(node)).__module__ for node in model.graph.node if is_custom_op(node)}
    return sorted(name for name in names if not name.startswith("finnlike."))


def _module_digest(module: str) -> str:
    """A digest of a module's source, and of the RTL beside it."""
    try:
        path = Path(inspect.getfile(sys.modules[module]))
        files = [path, *sorted(path.parent.glob("fl_*.sv"))]
        return _digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])
    except (KeyError, OSError, TypeError):
        return uuid.uuid4().hex  # Code in a notebook may have changed at any time.


class Store:
    """Finished results, each in a file that is named after everything that it depends on."""

    def __init__(self, folder: Path, model: bytes, modules: list[str]) -> None:
        self._folder = folder
        self._origin = [
            hashlib.sha256(model).hexdigest(),
            fingerprint(),
            *map(_module_digest, modules),
        ]

    def get(self, measure: Measure, setting: Setting) -> Record | None:
        """The stored result, if there is one. A file that was damaged or edited is set aside."""
        path = self._path(measure, setting)
        with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            stored = json.loads(path.read_bytes())
            record: Record = stored["result"]
            if stored["sha256"] == _digest(record):
                return record
        if os.path.lexists(path):
            set_aside(self._folder.parent, [f"{self._folder.name}/{path.name}"])
        return None

    def put(self, measure: Measure, setting: Setting, record: Record) -> None:
        self._folder.resolve().mkdir(parents=True, exist_ok=True)
        with whole_file(self._path(measure, setting)) as draft:
            draft.write_bytes(as_json({"result": record, "sha256": _digest(record)}))

    def _path(self, measure: Measure, setting: Setting) -> Path:
        key = _digest([*self._origin, setting.as_record()])
        return self._folder / f"{measure.__name__}-{key[:32]}.json"


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
