"""Builds one model at many rates and for many boards, to show what speed costs."""

import os
import shlex
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from finnlike.builder.source_model import Datatypes, Model, Shapes, import_source
from finnlike.core.graph.model_file import model_files
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.partition import is_streamlined
from finnlike.devices.catalogue import find_board
from finnlike.devices.target import DEFAULT_BOARD, DEFAULT_CLOCK_MHZ, target_of
from finnlike.display.console import Console
from finnlike.errors import FinnlikeError, InputError
from finnlike.parallel.pool import Pool, open_pool
from finnlike.storage import layout
from finnlike.storage.output_folder import check_destination, holds
from finnlike.storage.output_manifest import read_manifest
from finnlike.sweeps._points import (
    Measure,
    Record,
    Setting,
    Store,
    estimate,
    outside_modules,
    synthesis,
)
from finnlike.sweeps._table import text_table
from finnlike.sweeps.result import FILES, Sweep, write_sweep
from finnlike.transformation.cutting import Outputs
from finnlike.transformation.streamline.translation import translate

Boards = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_POINTS = 10
# Beyond 2**62 cycles a frame, all targets are the same.
_MOST_POINTS = 60


def sweep_model(
    model: Model,
    output_dir: str | os.PathLike[str],
    settings: Sequence[Setting],
    *,
    points: int | None,
    input_datatype: Datatypes,
    input_shape: Shapes,
    outputs: Outputs,
    host_from: str | None,
    synthesize: bool,
    jobs: int | None,
    scheduler: str | None,
    quiet: bool,
) -> Sweep:
    has_targets = (settings[0].target_fps, settings[0].target_cycles) != (None, None)
    rungs = _rungs(points, has_targets=has_targets)
    folder, console = Path(output_dir).absolute(), Console(quiet=quiet)
    inputs = model_files(Path(model)) if isinstance(model, str | os.PathLike) else ()
    check_destination(folder, FILES, inputs, spared=read_manifest(folder).keys() - FILES)
    if holds(folder, layout.SUMMARY) and not holds(folder, layout.SWEEP):
        raise InputError(f"{output_dir} holds a build; give the sweep a folder of its own")
    with console.step("Importing and streamlining"):
        source = import_source(model, input_datatype, input_shape, outputs, host_from)
        streamlined = source if is_streamlined(source) else translate(source).model
    if jobs is None and scheduler is None and outside_modules(streamlined):
        jobs = 1  # Only this process is sure to know those operators.
    with open_pool(scheduler, jobs) as pool:
        work = _Work(streamlined, folder / "points", pool, console)
        try:
            found = work.points(settings, rungs, synthesize)
        except BaseException as error:
            error.add_note(f"Finished points are kept in {output_dir}; run this again to go on")
            raise
    result = write_sweep(folder, source, found)
    if not quiet:
        print(text_table(result.points), end="\n\n")
    console.table(
        {
            "Files": f"{Path(output_dir, 'sweep.json')}, {Path(output_dir, 'front.svg')}",
            "Rebuild": f"finnlike build {shlex.quote(str(output_dir))} --point NUMBER -o OUT",
        }
    )
    _report_failures(result.points, work.errors)
    return result


def _listed(given: object, what: str) -> list[Any]:
    values = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"the list of {what}s is empty; name at least one")
    return values


def settings_of(
    boards: Boards,
    clock_mhz: float | Iterable[float] | None,
    fps: float | Iterable[float] | None,
    cycles: int | Iterable[int] | None,
) -> list[Setting]:
    clocks = _listed(DEFAULT_CLOCK_MHZ if clock_mhz is None else clock_mhz, "clock")
    if words := [each for each in clocks if isinstance(each, str)]:
        raise InputError(f"a sweep takes its clocks as numbers of MHz, not {words[0]!r}")
    targets = [(f, c) for c in _listed(cycles, "target") for f in _listed(fps, "target")]
    settings = []
    for board in map(find_board, _listed(DEFAULT_BOARD if boards is None else boards, "board")):
        for clock, (rate, interval) in product(map(float, clocks), targets):
            budget = target_of(board, clock, rate, interval).cycles
            settings.append(
                Setting(board.name, clock, target_cycles=budget, device=board.definition)
                if rate is None
                else Setting(board.name, clock, target_fps=float(rate), device=board.definition)
            )
    names = Counter(name for name, _ in {(each.board, each.device) for each in settings})
    if twice := [name for name, count in names.items() if count > 1]:
        raise InputError(f"two boards are called {twice[0]!r}; give each device file its own name")
    return [*dict.fromkeys(settings)]


def _rungs(points: int | None, *, has_targets: bool) -> int:
    """How many slower points follow each given one."""
    if has_targets:
        if points is not None:
            raise InputError("give targets or a number of points, not both")
        return 0
    if points is not None and not 1 <= points <= _MOST_POINTS:
        raise InputError(f"the number of points must be from 1 to {_MOST_POINTS}, not {points}")
    return (points or _POINTS) - 1


class _Work:
    """Computes the points of a sweep on a pool, except for those that the store has."""

    def __init__(self, model: ModelWrapper, store: Path, pool: Pool, console: Console) -> None:
        self._model = model.model.SerializeToString(deterministic=True)
        self._store = Store(store, self._model, outside_modules(model))
        self._pool, self._console = pool, console
        self.errors: dict[Setting, FinnlikeError] = {}

    def points(self, given: Sequence[Setting], rungs: int, synthesize: bool) -> list[Record]:
        """The given settings' points, and for each up to `rungs` slower ones at powers of two."""
        estimates = self._measure(estimate, given, "Estimating")
        ladder = [
            replace(setting, target_cycles=1 << (found["cycles_per_frame"].bit_length() + rung))
            for setting, found in estimates.items()
            for rung in range(rungs)
        ]
        seen = [(setting.place, found) for setting, found in estimates.items()]
        for setting, found in self._measure(estimate, ladder, "Estimating slower ones").items():
            # Beyond a model's slowest folding, the designs repeat.
            if (setting.place, found) not in seen:
                seen.append((setting.place, found))
                estimates[setting] = found
        measured = self._measure(synthesis, [*estimates] if synthesize else [], "Synthesising")
        places = [setting.place for setting in given]
        return [
            setting.as_record()
            | estimates.get(setting, {})
            | ({"synthesis": measured[setting]} if setting in measured else {})
            | ({"error": str(self.errors[setting])} if setting in self.errors else {})
            for setting in sorted([*given, *ladder], key=lambda each: places.index(each.place))
            if setting in estimates or setting in self.errors
        ]

    def _measure(
        self, measure: Measure, settings: Sequence[Setting], title: str
    ) -> dict[Setting, Record]:
        """The results for the settings that succeed, in the given order. Others go to `errors`."""
        if not settings:
            return {}
        results = {setting: self._store.get(measure, setting) for setting in settings}
        missing = [setting for setting in settings if results[setting] is None]
        title = f"{title}: {len(missing)} to do, {len(settings) - len(missing)} done before"
        with self._console.step(title, len(missing), unit="points") as advance:
            for position, outcome in self._pool.map(measure, self._model, missing):
                setting = missing[position]
                if isinstance(outcome, FinnlikeError):
                    self.errors[setting] = outcome
                else:
                    self._store.put(measure, setting, outcome)
                    results[setting] = outcome
                advance(1)
        return {setting: result for setting, result in results.items() if result}


def _report_failures(points: Sequence[Record], errors: dict[Setting, FinnlikeError]) -> None:
    lines = [f"point {p['number']} failed: {p['error']}" for p in points if "error" in p]
    if len(lines) == len(points):
        gravest = max(errors.values(), key=lambda error: error.exit_status)
        raise type(gravest)("\n  ".join(["every point failed", *lines]))
    for line in lines:
        warnings.warn(line, stacklevel=3)
