"""FINN's builder: runs a list of steps, of which any may be the user's own."""

import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import chdir
from itertools import chain
from pathlib import Path

from finnlike.builder.saved_graph import warn_if_outdated
from finnlike.compat.build_directory.directory import NOT_REACHED, files_named_in, read_fields
from finnlike.compat.build_directory.json_files import require_known
from finnlike.compat.build_directory.no_effect import NoEffect
from finnlike.compat.build_directory.steps import OLDER_NAMES, OUTPUT_STEPS, VERIFY_STEPS
from finnlike.compat.builder import steps as finn_steps
from finnlike.compat.builder.config import (
    DataflowBuildConfig,
    Step,
    board_for,
    checked,
    default_build_dataflow_steps,
    step_name,
)
from finnlike.compat.nodes.carried import DATAFLOW, is_converted, shared
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.kinds import PARTITION
from finnlike.core.graph.model_file import model_files
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.display.markup import printable
from finnlike.errors import FinnlikeError, InputError, ToolError
from finnlike.storage import layout
from finnlike.storage.output_folder import adding_to, check_destination, check_no_sweep
from finnlike.storage.output_manifest import read_manifest

_Named = tuple[str, Step]
_SECONDS = "time_per_step.json"

# Each field that only one step reads.
_READ_BY = {
    "target_fps": "step_target_fps_parallelization",
    "folding_config_file": "step_apply_folding_config",
    "specialize_layers_config_file": "step_specialize_layers",
    "standalone_thresholds": "step_convert_to_hw",
}


def build_dataflow_cfg(model_filename: str | os.PathLike[str], cfg: DataflowBuildConfig) -> int:
    """Runs the configuration's steps on the model. Returns 0, or prints why not and returns -1."""
    return _status(lambda: _Run(cfg).build(model_filename))


def build_dataflow_directory(path_to_cfg_dir: str | os.PathLike[str]) -> int:
    """Like `build_dataflow_cfg`, for a directory, whose `steps` may name any in the step lookup."""

    def build() -> None:
        cfg = DataflowBuildConfig.from_dict(read_fields(Path(path_to_cfg_dir)))
        with chdir(path_to_cfg_dir):
            _Run(cfg).build("model.onnx")

    return _status(build)


def _status(build: Callable[[], None]) -> int:
    try:
        build()
    except Exception as error:
        if isinstance(error, FinnlikeError):
            lines = [f"error: {error}", *getattr(error, "__notes__", ())]
            print(printable("\n".join(lines)), file=sys.stderr)
        else:
            traceback.print_exc()
        print("Build failed")
        return -1
    print("Completed successfully")
    return 0


class _Run:
    """One run of a configuration's steps.

    Steps that build outputs wait until a custom step could look at them, and then go as one.
    """

    def __init__(self, cfg: DataflowBuildConfig) -> None:
        self._cfg, self._folder = cfg, Path(cfg.output_dir)
        listed = _listed(cfg)
        names = [name for name, _ in listed]
        self._first = _position(names, "start_step", cfg.start_step, 0)
        self._steps = listed[: _position(names, "stop_step", cfg.stop_step, len(names) - 1) + 1]
        if self._first >= len(self._steps):
            raise InputError("no step is left to run: the start_step comes after the stop_step")
        self._label = "the model"
        self._waiting: list[str] = []
        self._lacking: ToolError | None = None
        self._seconds: dict[str, float] = {}
        self._report_unused()

    def build(self, model_filename: str | os.PathLike[str]) -> None:
        self._check_destination(Path(model_filename))
        board_for(self._cfg)
        model = self._checkpoint() if self._first else ModelWrapper(model_filename)
        self._folder.resolve().mkdir(parents=True, exist_ok=True)
        for position, (name, step) in list(enumerate(self._steps))[self._first :]:
            is_standard = step is finn_steps.STANDARD.get(name)
            if self._waiting and not (is_standard and name in finn_steps.BUILDING):
                model = self._outputs(model, position)
            count = len(self._steps) - self._first
            print(f"Running step: {name} [{position - self._first + 1}/{count}]", flush=True)
            started = time.monotonic()
            if is_standard and name in finn_steps.BUILDING:
                self._waiting.append(name)
                model = finn_steps.with_fifos(model, self._cfg) if "fifo" in name else model
            else:
                model = step(model, self._cfg)
                if not isinstance(model, ModelWrapper):
                    raise InputError(f"the step {name} must return the model, not {model!r:.60}")
            self._save(name, model)
            self._seconds[name] = time.monotonic() - started
        has_hardware = is_converted(model) or model.get_nodes_by_op_type(PARTITION)
        was_built = any(name in finn_steps.BUILDING for name in self._seconds)
        if self._waiting or (not was_built and (has_hardware or self._cfg.verify_steps)):
            self._outputs(model, len(self._steps))
        with adding_to(self._folder) as new:
            layout.write_json(new / _SECONDS, self._seconds)
        if self._lacking:
            raise self._lacking

    def _check_destination(self, model: Path) -> None:
        saved = [name for name, _ in self._steps[self._first :]]
        if "step_create_dataflow_partition" in saved:
            saved += [finn_steps.PARENT, finn_steps.CHILD]
        replaced = {*map(layout.graph, layout.STAGES)}
        replaced.update(map(layout.graph, saved) if self._cfg.save_intermediate_models else ())
        spared = [
            name
            for name in read_manifest(self._folder).keys() - replaced
            if name.startswith(f"{layout.MODELS}/")
        ]
        models = () if self._first else model_files(model)
        inputs = chain(files_named_in(checked(self._cfg), Path()), models)
        check_destination(self._folder, [_SECONDS], inputs, spared)
        check_no_sweep(self._folder)

    def _outputs(self, model: ModelWrapper, end: int) -> ModelWrapper:
        names, started = [name for name, _ in self._steps[:end]], time.monotonic()
        hardware = Hardware(model, self._label)
        try:
            finn_steps.build_outputs(hardware, self._cfg, names, names[self._first :])
        except ToolError as error:  # All the rest is built, so the other steps can go on.
            self._lacking = error
        self._seconds[names[-1]] += time.monotonic() - started
        self._save(names[-1], hardware.model)
        self._waiting = []
        return hardware.model

    def _save(self, name: str, model: ModelWrapper) -> None:
        if self._cfg.save_intermediate_models:
            finn_steps.save_models(self._cfg, {name: model})

    def _checkpoint(self) -> ModelWrapper:
        path = self._folder / layout.graph(self._steps[self._first - 1][0])
        if not path.is_file():
            raise InputError(
                f"the start_step goes on from {path}, which is not there; build once without a "
                "start_step, and with save_intermediate_models"
            )
        model, self._label = ModelWrapper(path), str(path)
        dataflow = model.get_metadata_prop(DATAFLOW)
        warn_if_outdated(shared(dataflow) if dataflow else model, self._label)
        return model

    def _report_unused(self) -> None:
        no_effect = NoEffect("the configuration")
        config, reached = checked(self._cfg, no_effect), [name for name, _ in self._steps]
        wishes = [(key, step) for key, step in _READ_BY.items() if getattr(config, key)]
        wishes += [(name, OUTPUT_STEPS[name]) for name in config.generate_outputs or ()]
        for name, step in wishes:
            if step not in reached:
                no_effect.add(name, NOT_REACHED)
        for name in config.verify_steps or ():
            if VERIFY_STEPS[name].step not in reached[self._first :]:
                no_effect.add(name, NOT_REACHED)
        no_effect.report()


def _listed(cfg: DataflowBuildConfig) -> list[_Named]:
    steps = [
        _resolved(step)
        for step in (default_build_dataflow_steps if cfg.steps is None else cfg.steps)
    ]
    before, after = (
        {OLDER_NAMES.get(name, name): more for name, more in (each or {}).items()}
        for each in (cfg.inject_steps_before, cfg.inject_steps_after)
    )
    for name in (*before, *after):
        require_known(name, dict(steps), "steps are to be injected at the absent step")
    return [
        each
        for name, step in steps
        for each in (
            *map(_resolved, before.get(name, ())),
            (name, step),
            *map(_resolved, after.get(name, ())),
        )
    ]


def _resolved(step: str | Step) -> _Named:
    if callable(step):
        return step_name(step), step
    if not isinstance(step, str):
        raise InputError(f"a step is a name or a function of (model, cfg), not {step!r}")
    require_known(step, finn_steps.build_dataflow_step_lookup, "steps has the unknown step")
    return OLDER_NAMES.get(step, step), finn_steps.build_dataflow_step_lookup[step]


def _position(names: list[str], key: str, step: str | Step | None, default: int) -> int:
    if step is None:
        return default
    name = OLDER_NAMES.get(step_name(step), step_name(step))
    require_known(name, names, f"the steps do not include the {key}")
    return names.index(name)
