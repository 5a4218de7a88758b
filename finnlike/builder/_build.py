"""A build from its arguments to its output folder. `_steps.py` has the model's way through it."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from finnlike.builder import _layout
from finnlike.builder._accelerator import Accelerator
from finnlike.builder._console import Console
from finnlike.builder._frames import Frames
from finnlike.builder._options import Options
from finnlike.builder._output_folder import (
    check_destination,
    check_no_sweep,
    publish,
    replaceable_input,
    withdraw,
)
from finnlike.builder._output_manifest import blaming_edits, folder_files, read_manifest
from finnlike.builder._reports import _closing_lines
from finnlike.builder._route import Route
from finnlike.builder._same_hardware import SameHardwareRoute
from finnlike.builder._settings import levels_of
from finnlike.builder._source_model import Datatypes, Model, Shapes, import_source
from finnlike.builder._steps import Steps
from finnlike.builder._to_board._deployment import backend_named, make_outputs, outputs_of
from finnlike.core._model_file import model_files
from finnlike.errors import FinnlikeError, InputError, ToolError

if TYPE_CHECKING:
    from finnlike.builder._finn._directory import Directory

_ERROR = "error.txt"


def build(
    model: Model,
    output_dir: str | os.PathLike[str] | None = None,
    *,
    board: str | None = None,
    clock_mhz: float | None = None,
    target_fps: float | None = None,
    target_cycles: int | None = None,
    target_latency_cycles: int | None = None,
    input_datatype: Datatypes = None,
    input_shape: Shapes = None,
    verify: str | Iterable[str] | None = None,
    verify_input: Frames | None = None,
    verify_expected: Frames | None = None,
    estimate_only: bool = False,
    generate: str | Iterable[str] | None = None,
    backend: str | None = None,
    writable: str | Iterable[str] = (),
    same_hardware_as: str | os.PathLike[str] | None = None,
    quiet: bool = False,
) -> Accelerator:
    """Compiles a quantized model into HLS and RTL projects in `output_dir`, and verifies them.

    `model` may also be a FINN build directory, whose configuration the arguments override. They
    are the options of `finnlike build`. A build that fails raises a `FinnlikeError`, leaves
    `output_dir` as it was, and puts what it had made into `<output_dir>.failed`.
    """
    options = Options(
        output_dir=output_dir,
        board=board,
        clock_mhz=clock_mhz,
        target_fps=target_fps,
        target_cycles=target_cycles,
        target_latency_cycles=target_latency_cycles,
        verify=levels_of(verify),
        verify_input=verify_input,
        verify_expected=verify_expected,
        estimate_only=estimate_only,
        generate=outputs_of(generate),
        backend=None if backend is None else backend_named(backend),
        writable=(writable,) if isinstance(writable, str) else tuple(writable),
        same_hardware_as=None if same_hardware_as is None else Path(same_hardware_as),
    )
    if estimate_only and verify is None and verify_input is not None:
        options = replace(options, verify=("python",))  # The frames would go unused otherwise.
    if directory := _directory_at(model, options):
        model, options = directory.model, directory.options
    elif output_dir is None and isinstance(model, str | os.PathLike):
        options = replace(options, output_dir=f"output_{Path(model).stem}")
    earlier = options.same_hardware_as
    with blaming_edits(earlier, _layout.READ_BACK) if earlier else nullcontext():
        return run_build(model, options, directory, input_datatype, input_shape, quiet=quiet)


def run_build(
    model: Model,
    options: Options,
    directory: "Directory | None",
    input_datatype: Datatypes = None,
    input_shape: Shapes = None,
    *,
    quiet: bool = False,
) -> Accelerator:
    route = _route_of(options, directory)
    checks, folder = route.checks, options.folder
    inputs = partial(_input_files, model, options, directory)
    spared = directory.spared() if directory else ()
    check_destination(folder, route.claimed, inputs(), spared)
    check_no_sweep(folder)
    evidence = _evidence_folder(folder, inputs)
    console = Console(quiet=quiet)
    with console.step("Importing"):
        source = import_source(model, input_datatype, input_shape)
    with _workspace(folder, evidence, spared) as work:
        route.start(source, work)
        Steps(route, work, console).run(source)

    accelerator = Accelerator(folder)
    report = Path(options.output_dir or folder, _layout.REPORT)
    console.table({**_closing_lines.answers(accelerator.summary), "Report": f"{report}"})
    lacking = [*checks.missing_tools().values()] if checks.levels is not None else []
    lacking += make_outputs(folder, options.generate, route.backend, console)
    if lacking := [*dict.fromkeys(lacking), *(directory.not_made() if directory else ())]:
        raise ToolError("\n  ".join([f"all is in {folder}, except that", *lacking]))
    return accelerator


def _directory_at(model: Model, options: Options) -> "Directory | None":
    if not (isinstance(model, str | os.PathLike) and Path(model).is_dir()):
        return None
    # Imported here, so that building a bare model starts no slower for it.
    from finnlike.builder._finn._directory import Directory

    return Directory(Path(model), options)


def _route_of(options: Options, directory: "Directory | None") -> Route:
    if directory is None:
        earlier = options.same_hardware_as
        return SameHardwareRoute(earlier, options) if earlier else Route(options)
    if options.same_hardware_as:
        raise InputError("same_hardware_as takes a retrained model, not a build directory")
    from finnlike.builder._finn._route import DirectoryRoute

    return DirectoryRoute(directory)


def _input_files(model: Model, options: Options, directory: "Directory | None") -> Iterator[Path]:
    for given in (options.verify_input, options.verify_expected):
        if isinstance(given, str | os.PathLike):
            yield Path(given)
    if options.same_hardware_as:
        yield from folder_files(options.same_hardware_as)
    if directory:
        yield from directory.files()
    if isinstance(model, str | os.PathLike):
        yield from model_files(Path(model))


def _evidence_folder(folder: Path, inputs: Callable[[], Iterable[Path]]) -> Path:
    """`<folder>.failed`, unless the build reads from there or that is some build's output."""
    evidence = Path(f"{folder}.failed")
    written = read_manifest(evidence)
    if written and (_ERROR not in written or replaceable_input(evidence, inputs())):
        return _evidence_folder(evidence, inputs)
    return evidence


@contextmanager
def _workspace(folder: Path, evidence: Path, spared: Collection[str]) -> Iterator[Path]:
    """A place to build in, whose files end up in `folder`, or after an error in `evidence`."""
    with tempfile.TemporaryDirectory(prefix="finnlike-") as work:
        try:
            yield Path(work)
            publish(Path(work), folder, spared=spared)
        except BaseException as error:
            with suppress(OSError, FinnlikeError):
                text = f"{type(error).__name__}: {error}\n"
                Path(work, _ERROR).write_text(text, "utf-8", "backslashreplace")
                publish(Path(work), evidence)
                error.add_note(f"What was built so far is in {evidence}")
            raise
    withdraw(evidence)
