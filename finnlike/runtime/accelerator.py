"""A built design, opened from its output folder."""

import hashlib
import json
import os
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from finnlike.core.modelwrapper import load_model
from finnlike.dataflow.partition import read_partition
from finnlike.errors import InputError
from finnlike.runtime.engines import Engines
from finnlike.runtime.frames import Array, Frames, Tensors, as_frames
from finnlike.runtime.host import Host
from finnlike.storage import layout
from finnlike.storage.output_folder import finish_publishing
from finnlike.storage.output_manifest import blaming_edits, require_keys

# The keys that the summary of every release has.
_SUMMARY_KEYS = (
    *("board", "clock_mhz", "target_cycles", "estimate_only", "cycles_per_frame"),
    *("frames_per_second", "latency_cycles", "resources", "available", "fits", "fifo_bits"),
    *("part", "layers", "host_ops", "inputs", "outputs", "verification"),
)


class Accelerator:
    """The result of `build`, or of `load`."""

    def __init__(self, output_dir: str | os.PathLike[str]) -> None:
        self._directory = Path(output_dir).absolute()
        finish_publishing(self._directory)
        self._summary = _read_summary(self._directory)
        self._design = _Watched(self._directory / layout.DESIGN)

    @property
    def output_dir(self) -> Path:
        return self._directory

    @property
    def summary(self) -> dict[str, Any]:
        """The contents of `report/summary.json`."""
        return self._summary

    @property
    def engines(self) -> Engines:
        """The engines behind `run`. They are for finnlike's own commands, not for users."""
        self._design.require_unchanged()
        return self._engines

    def run(
        self, frames: Frames, engine: str = "python", *, stall: float = 0.0, seed: int = 0
    ) -> Array | Tensors:
        """The model's outputs for these frames, in the source model's own units and layout.

        Frames replace the batch axis. Several inputs or outputs go in a dict, by name. With the
        engine "rtlsim", `stall` is the chance in each cycle that a port drops valid or ready.
        """
        with self._reading():
            tensors = as_frames(frames, self.engines.host.inputs)
            outputs = self.engines.run(tensors, engine, stall, seed).outputs
        return outputs if len(outputs) > 1 else next(iter(outputs.values()))

    def measure(self, frames: Frames) -> dict[str, float]:
        """`cycles_per_frame` and `latency_cycles` in RTL simulation, without stalls."""
        with self._reading():
            return self.engines.measure(as_frames(frames, self.engines.host.inputs))

    def pyverilator(self) -> Any:
        """A `PyVerilator` on the RTL, for signal-level access and VCD traces."""
        return self.engines.rtlsim.pyverilator()

    def synthesize(
        self, *, bitstream: bool = True, seed: int = 1, quiet: bool = True
    ) -> dict[str, Any]:
        """Counts the RTL's cells with Yosys. Writes `report/synth.json`, and returns it.

        For a board with the serial shell it goes on to a `bitstream`, placed from this `seed`, and
        raises `InputError` if the design does not fit or misses timing.
        """
        from finnlike.deployment.synthesis import synthesize_folder

        with self._reading():
            rtl = self.engines.code("rtl")
            return synthesize_folder(
                self._directory, rtl, self._summary, bitstream=bitstream, seed=seed, quiet=quiet
            )

    def __repr__(self) -> str:
        return (
            f"<Accelerator {self._directory}: {self._summary['cycles_per_frame']} cycles a frame>"
        )

    def _repr_html_(self) -> str:
        from finnlike.report.page import html_fragment

        synthesis = None
        with suppress(InputError, OSError):  # That of a later build is not this design's.
            self._design.require_unchanged()
            synthesis = json.loads((self._directory / layout.SYNTHESIS).read_bytes())
        return html_fragment(self._summary, synthesis)

    def _reading(self) -> AbstractContextManager[None]:
        return blaming_edits(self._directory, layout.READ_BACK)

    @cached_property
    def _engines(self) -> Engines:
        host = Host(read_partition(load_model(self._directory / layout.DESIGN)))
        return Engines(host, self._directory, has_code=not self._summary["estimate_only"])


class _Watched:
    """Notices another build in the folder, whose files must not be mixed with those read so far."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp, self._digest = self._current_stamp(), self._current_digest()

    def require_unchanged(self) -> None:
        if (stamp := self._current_stamp()) != self._stamp:
            if self._current_digest() != self._digest:
                raise InputError(f"{self._path} has changed since it was opened; load it again")
            self._stamp = stamp

    def _current_stamp(self) -> tuple[int, int]:
        try:
            status = self._path.stat()
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from None
        return status.st_ino, status.st_mtime_ns

    def _current_digest(self) -> bytes:
        return hashlib.sha256(self._path.read_bytes()).digest()


def load(output_dir: str | os.PathLike[str]) -> Accelerator:
    """Opens the output folder of an earlier build."""
    return Accelerator(output_dir)


def _read_summary(directory: Path) -> dict[str, Any]:
    try:
        summary: dict[str, Any] = json.loads((directory / layout.SUMMARY).read_bytes())
        newer = summary["format"] > layout.FORMAT
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{directory} is not the output folder of a build: it has no readable {layout.SUMMARY}"
        ) from None
    if newer:
        raise InputError(f"{directory} comes from a newer finnlike; upgrade finnlike to open it")
    require_keys(directory / layout.SUMMARY, summary, _SUMMARY_KEYS)
    return summary
