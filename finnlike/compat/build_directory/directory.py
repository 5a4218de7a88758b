"""What a build directory asks for: `model.onnx`, `dataflow_build_config.json` and their company."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from finnlike.builder.options import OUTPUTS, Options, levels_of, missing_tool, outputs_of
from finnlike.compat.build_directory.config import Config, parse_config
from finnlike.compat.build_directory.json_files import Parser, read_object
from finnlike.compat.build_directory.no_effect import NoEffect
from finnlike.compat.build_directory.node_files import (
    FOLDING_ATTRIBUTES,
    SPECIALIZE_ATTRIBUTES,
    NodeFile,
    read_node_file,
)
from finnlike.compat.build_directory.nodes import Release
from finnlike.compat.build_directory.steps import OUTPUT_STEPS, VERIFY_STEPS, StepRange
from finnlike.devices.board import Board
from finnlike.devices.catalogue import (
    bare_part,
    find_board,
    is_device_file,
    known_boards,
    nearest_names,
)
from finnlike.errors import InputError
from finnlike.runtime.frames import Frames
from finnlike.storage import layout
from finnlike.storage.output_folder import finish_publishing
from finnlike.storage.output_manifest import read_manifest

_T = TypeVar("_T")
_C = TypeVar("_C")

_CONFIG = "dataflow_build_config.json"
NOT_REACHED = "the step that uses it is not among those to run"


def read_fields(path: Path) -> dict[str, Any]:
    if not (path / _CONFIG).is_file():
        raise InputError(
            f"{path} is a folder without a {_CONFIG}; name an .onnx file, or a build directory"
        )
    return read_object(path / _CONFIG)


def read_config(path: Path, no_effect: NoEffect) -> Config:
    return parse_config(read_fields(path), str(path / _CONFIG), no_effect)


def files_named_in(config: Config, path: Path) -> list[Path]:
    names = (
        *(config.folding_config_file, config.specialize_layers_config_file),
        *(config.verify_input_npy, config.verify_expected_output_npy),
    )
    return [path / name for name in names if name]


def clock_of(config: Config, path: Path) -> float:
    if config.synth_clk_period_ns is None:
        raise _lacks(path, "synth_clk_period_ns", "10.0")
    return 1000 / config.synth_clk_period_ns


def _lacks(path: Path, key: str, example: str) -> InputError:
    return InputError(f'{path / _CONFIG} needs the key "{key}", such as {example}')


def boards_with(part: str) -> list[Board]:
    boards = [board for board in known_boards() if board.part.name.lower() == part.lower()]
    if not boards and (bare := bare_part(part)):
        boards = [bare]
    if not boards:
        raise InputError(
            f"the resources of the FPGA part {part!r} are not known, so name a known part or "
            f"board; {nearest_names(part)}"
        )
    return boards


def _is_known(board: str) -> bool:
    try:
        return bool(find_board(board))
    except InputError:
        return False


def board_of(config: Config, path: Path, no_effect: NoEffect) -> str | None:
    name, part = config.board, config.fpga_part
    if is_device_file(name):
        name = str((path / name).absolute())
    if part is None:
        return name
    boards = [board.name for board in boards_with(part)]
    if name is not None and not (is_device_file(name) or _is_known(name)):
        no_effect.add("board", "it is not known, and the fpga_part comes first")
    elif name is not None and (name := find_board(name).name) not in boards:
        no_effect.add("board", "the fpga_part is another board's, and comes first")
    return name if name in boards else boards[0]


def board_and_clock(
    path: Path, board: _T, clock_mhz: _C | None
) -> tuple[_T | str | None, _C | float]:
    """The board and the clock that are given, or else those of the directory's configuration."""
    config = read_config(path, unreported := NoEffect(""))
    return (
        board_of(config, path, unreported) if board is None else board,
        clock_of(config, path) if clock_mhz is None else clock_mhz,
    )


@dataclass(frozen=True, eq=False)
class Prepared:
    """What a script has settled, in place of a directory's files."""

    config: Config
    release: Release
    specialize: NodeFile
    folding: NodeFile


class Directory:
    """A build directory, read and checked. Its `options` are the given ones, completed from it."""

    def __init__(self, path: Path, given: Options, prepared: Prepared | None = None) -> None:
        self._path, self._no_effect = path, NoEffect("the configuration" if prepared else _CONFIG)
        self.config = config = prepared.config if prepared else read_config(path, self._no_effect)
        self.prepared = prepared
        self._steps = StepRange(config.steps, config.start_step, config.stop_step)
        for step in self._steps.run_unasked:
            self._no_effect.add(f"leaving out {step}", "every build goes on to a whole design")
        self.verify_steps = self._verify_steps(given)
        self.sample_inputs, self.sample_outputs = self._samples(given)
        self.outputs = self._outputs(given)
        self.options = self._completed(given)
        self.resumed = self._earlier_graphs()
        self.model = [path / "model.onnx", *self.resumed.values()][-1]
        folding = self._if_reached("folding_config_file", "step_apply_folding_config")
        specialize = self._if_reached("specialize_layers_config_file", "step_specialize_layers")
        if specialize:
            reason = "it only decides the nodes' names, since every layer is written as HLS and RTL"
            self._no_effect.add("specialize_layers_config_file", reason)
        if config.shell_flow_type == "vitis_alveo":
            self._no_effect.add("shell_flow_type", "the only shell is that for Zynq boards")
        if config.standalone_thresholds and not prepared:
            reason = "it only decides the nodes' names, since thresholds always stand alone"
            self._no_effect.add("standalone_thresholds", reason)
        self._no_effect.report()
        if prepared:
            self.folding, self.specialize = prepared.folding, prepared.specialize
        else:
            self.folding = self._node_file(folding, FOLDING_ATTRIBUTES)
            self.specialize = self._node_file(specialize, SPECIALIZE_ATTRIBUTES)

    def files(self) -> list[Path]:
        """The files that the build reads, besides the model."""
        samples = (self.sample_inputs, self.sample_outputs)
        given = [Path(each) for each in samples if isinstance(each, str | os.PathLike)]
        return [self._path / _CONFIG, *given, *files_named_in(self.config, self._path)]

    def spared(self) -> list[str]:
        """The graphs in the output folder that the build resumes from, or a script has saved."""
        if not self.prepared:
            return [*map(layout.graph, self.resumed)]
        others = read_manifest(self.options.folder).keys() - map(layout.graph, layout.STAGES)
        return [name for name in others if name.startswith(f"{layout.MODELS}/")]

    def not_made(self) -> list[str]:
        """The outputs that were asked for in vain, each with the reason."""
        reasons = {
            "cpp_driver": "there is no C++ driver; driver/ holds one for Python and one in C"
        }
        if missing := missing_tool("rtlsim"):
            reasons["rtlsim_performance"] = missing
        return [f"{name} was not made: {reasons[name]}" for name in self.outputs if name in reasons]

    def _node_file(self, name: str | None, parsers: Mapping[str, Parser]) -> NodeFile:
        return read_node_file(self._path / name, parsers) if name else NodeFile()

    def _if_reached(self, key: str, step: str) -> Any:
        """The value of a field that only this step reads."""
        value = getattr(self.config, key)
        if value is None or step in self._steps.reached:
            return value
        self._no_effect.add(key, NOT_REACHED)
        return None

    def _verify_steps(self, given: Options) -> list[str]:
        levels = given.verify
        if levels is None and given.estimate_only:
            levels = ("python",)
        chosen = []
        for name, check in VERIFY_STEPS.items():
            if name not in (self.config.verify_steps or ()):
                continue
            if check.step not in self._steps.run:
                self._no_effect.add(name, NOT_REACHED)
            elif levels is None or check.level in levels:
                chosen.append(name)
        return chosen

    def _samples(self, given: Options) -> tuple[Frames, Frames | None]:
        if given.verify_input is not None:
            # The configuration's expected outputs belong to its own inputs alone.
            return given.verify_input, given.verify_expected
        inputs = self._path / self.config.verify_input_npy
        if given.verify_expected is not None:
            return inputs, given.verify_expected
        return inputs, self._path / self.config.verify_expected_output_npy

    def _outputs(self, given: Options) -> list[str]:
        if given.estimate_only:
            return ["estimate_reports"]
        if self.config.generate_outputs is None:
            raise _lacks(self._path, "generate_outputs", '["estimate_reports"]')
        chosen = []
        for name in dict.fromkeys(self.config.generate_outputs):
            if OUTPUT_STEPS[name] in self._steps.reached:
                chosen.append(name)
            else:
                self._no_effect.add(name, NOT_REACHED)
        return chosen

    def _completed(self, given: Options) -> Options:
        config, options = self.config, given
        if given.output_dir is None:
            if config.output_dir is None:
                raise _lacks(self._path, "output_dir", '"output"')
            options = replace(options, output_dir=self._path / config.output_dir)
        if given.clock_mhz is None:
            options = replace(
                options,
                clock_mhz=clock_of(config, self._path),
                hls_clock_ns=config.hls_clk_period_ns,
            )
        if given.board is None:
            options = replace(options, board=board_of(config, self._path, self._no_effect))
        if given.target_fps is None and given.target_cycles is None:
            fps = self._if_reached("target_fps", "step_target_fps_parallelization")
            options = replace(options, target_fps=fps)
        if given.verify is None and config.verify_steps is not None:
            levels = [VERIFY_STEPS[name].level for name in self.verify_steps]
            if given.verify_input is not None:
                levels.append("python")
            options = replace(options, verify=levels_of(levels))
        if self.verify_steps:
            # The steps compare with the expected outputs themselves, within their own tolerance.
            options = replace(options, verify_input=self.sample_inputs, verify_expected=None)
        simulates = any(level != "python" for level in options.verify or ())
        if made := outputs_of(name for name in (*self.outputs, *given.generate) if name in OUTPUTS):
            return replace(options, generate=made)
        return (
            options if self._steps.write_code or simulates else replace(options, estimate_only=True)
        )

    def _earlier_graphs(self) -> dict[str, Path]:
        """The graphs of an earlier build that this one goes on from, by stage."""
        last = self._steps.starts_from
        if last is None:
            return {}
        folder = self.options.folder
        finish_publishing(folder)
        stages = layout.STAGES[: layout.STAGES.index(last) + 1]
        graphs = {stage: folder / layout.graph(stage) for stage in stages}
        # A model that came streamlined has left no graph of that stage.
        if missing := [p for s, p in graphs.items() if not p.is_file() and s != "streamlined"]:
            raise InputError(
                f"the start_step {self.config.start_step!r} goes on from {missing[0]}, which is "
                "not there; build once without a start_step, and with save_intermediate_models"
            )
        if last == "design":
            warnings.warn(
                f"the start_step keeps the folding of {graphs[last]}, "
                "whatever the target and the folding file say now",
                stacklevel=2,
            )
        return {stage: path for stage, path in graphs.items() if path.is_file()}
