"""`finnlike run`: a built design or a bare model, here or on a cluster."""

from argparse import Namespace
from typing import TYPE_CHECKING

from finnlike.builder.source_model import Shapes, import_source
from finnlike.display.console import Console
from finnlike.errors import InputError
from finnlike.runtime.accelerator import Accelerator
from finnlike.runtime.engines import Engines, Result, engine_named
from finnlike.runtime.frames import as_frames, frame_count, write_frames
from finnlike.runtime.host import edge_types
from finnlike.runtime.model_run import run_model
from finnlike.runtime.result_files import check_destinations, check_holds_outputs
from finnlike.storage.layout import READ_BACK, as_json
from finnlike.storage.output_file import whole_file
from finnlike.storage.output_manifest import blaming_edits

if TYPE_CHECKING:
    from finnlike.parallel.cluster_run import RemoteEngines


def run_frames(options: Namespace, shapes: Shapes) -> None:
    engine, console = engine_named(options.engine), Console(quiet=options.quiet)
    check_destinations(options.design, options.input, options.output, options.stats)
    if options.design.is_dir():
        if shapes is not None:
            raise InputError("a built design has fixed shapes; leave out --input-shape")
        with blaming_edits(options.design, READ_BACK):
            result, cycles = _run_design(options, engine, console)
    else:
        result, cycles = _run_model(options, shapes, console), {}
    write_frames(options.output, result.outputs)
    if options.stats:
        stats = {"frames": frame_count(result.outputs), "seconds": result.seconds, **cycles}
        with whole_file(options.stats) as draft:
            draft.write_bytes(as_json(stats))


def _run_design(
    options: Namespace, engine: str, console: Console
) -> tuple[Result, dict[str, float]]:
    engines = Accelerator(options.design).engines
    check_holds_outputs(options.output, list(engines.host.outputs))
    frames = as_frames(options.input, engines.host.inputs)
    runner = _runner(engines, options.scheduler)
    with console.step(f"Running on {engine}", frame_count(frames)) as advance:
        result = runner.run(frames, engine, options.stall, options.seed, advance)
    if not (options.stats and engine == "rtlsim"):
        return result, {}
    with console.step("Measuring cycles"):
        return result, runner.measure(frames)


def _runner(engines: Engines, scheduler: str | None) -> "Engines | RemoteEngines":
    if scheduler is None:
        return engines
    from finnlike.parallel.cluster_run import RemoteEngines

    return RemoteEngines(engines, scheduler)


def _run_model(options: Namespace, shapes: Shapes, console: Console) -> Result:
    model = import_source(options.design, shapes=shapes)
    if options.engine != "python" or options.stall:
        raise InputError("a bare model runs on python only; build it, and run the output folder")
    inputs, outputs = edge_types(model)
    check_holds_outputs(options.output, list(outputs))
    frames = as_frames(options.input, inputs)
    with console.step("Running on python", frame_count(frames)) as advance:
        if options.scheduler is None:
            return run_model(model, frames, advance)
        from finnlike.parallel.cluster_run import run_model_remotely

        return run_model_remotely(options.scheduler, model, frames, advance)
