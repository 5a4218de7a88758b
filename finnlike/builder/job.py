"""One run of the compiler: where it works, and how its files reach the output folder."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from finnlike.builder.options import Checks, Options
from finnlike.builder.source_model import Model, import_source
from finnlike.core.graph.model_file import model_files
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.deployment.board_files import make_outputs
from finnlike.devices.catalogue import is_device_file
from finnlike.devices.target import Target
from finnlike.display.console import Console
from finnlike.errors import FinnlikeError, ToolError
from finnlike.report.closing_lines import answers
from finnlike.runtime.accelerator import Accelerator
from finnlike.storage import layout
from finnlike.storage.output_folder import (
    check_destination,
    check_no_sweep,
    publish,
    replaceable_input,
    withdraw,
)
from finnlike.storage.output_manifest import folder_files, read_manifest

_ERROR = "error.txt"
_OF_EVERY_MODEL = tuple(map(layout.graph, ("imported", "dataflow")))


@dataclass(frozen=True, eq=False)
class Job:
    """What every stage is given, besides the result of the one before."""

    options: Options
    target: Target
    checks: Checks
    model: Model  # as it was given
    source: ModelWrapper
    work: Path
    console: Console
    is_trial: bool = False  # A trial only tries out a clock, and saves nothing.

    @property
    def backend(self) -> str:
        return self.target.backend

    def save(self, stage: str, model: ModelWrapper) -> None:
        """Saves a stage's graph, unless one is there already, as from an earlier build."""
        path = self.work / layout.graph(stage)
        if not (self.is_trial or path.exists()):
            model.save(path)


@contextmanager
def open_job(
    model: Model,
    options: Options,
    *,
    reads: Collection[Path] = (),
    writes: Iterable[str] = _OF_EVERY_MODEL,
    spares: Collection[str] = (),
) -> Iterator[Job]:
    """Imports the model. What the block writes into `work` replaces the earlier build at its end.

    `reads` are further input files, which must not be replaced. `writes` are files that the build
    is sure to make, and `spares` those of the earlier build that are to stay.
    """
    target, checks, folder = options.target, options.checks, options.folder

    def inputs() -> Iterator[Path]:
        yield from (*reads, *_input_files(options))
        if isinstance(model, str | os.PathLike):
            yield from model_files(Path(model))

    check_destination(folder, [*layout.IN_EVERY_BUILD, *writes], inputs(), spares)
    check_no_sweep(folder)
    evidence, console = _evidence_folder(folder, inputs), Console(quiet=options.quiet)
    with console.step("Importing"):
        cut = options.outputs, options.host_from
        source = import_source(model, options.input_datatype, options.input_shape, *cut)
    with _workspace(folder, evidence, spares) as work:
        (work / layout.MODELS).mkdir()
        yield Job(options, target, checks, model, source, work, console)


def hand_over(job: Job, not_made: Iterable[str] = ()) -> Accelerator:
    """Shows the result, and runs AMD's tools. Raises for all that was asked for and is missing."""
    options, checks, folder = job.options, job.checks, job.options.folder
    accelerator = Accelerator(folder)
    report = Path(options.output_dir or folder, layout.REPORT)
    job.console.table({**answers(accelerator.summary), "Report": f"{report}"})
    lacking = [*checks.missing_tools().values()] if checks.levels is not None else []
    lacking += make_outputs(folder, options.generate, job.backend, job.console)
    if lacking := [*dict.fromkeys(lacking), *not_made]:
        raise ToolError("\n  ".join([f"the build in {folder} is complete, except that", *lacking]))
    return accelerator


def _input_files(options: Options) -> Iterator[Path]:
    for given in (options.verify_input, options.verify_expected):
        if isinstance(given, str | os.PathLike):
            yield Path(given)
    if options.same_hardware_as:
        yield from folder_files(options.same_hardware_as)
    if is_device_file(options.board):
        yield Path(options.board)


def _evidence_folder(folder: Path, inputs: Callable[[], Iterable[Path]]) -> Path:
    """Where a failed build leaves its files: `<folder>.failed`.

    The suffix is added again while that holds some build's output, or an input of this one.
    """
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
