"""FINN's build configuration, as a script writes it."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum, StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from finnlike.compat.build_directory.config import Config, parse_config
from finnlike.compat.build_directory.directory import board_of
from finnlike.compat.build_directory.json_files import require_known
from finnlike.compat.build_directory.no_effect import NoEffect
from finnlike.compat.build_directory.steps import STEPS
from finnlike.compat.nodes.carried import Notes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.devices.catalogue import find_board
from finnlike.devices.target import target_of
from finnlike.errors import InputError
from finnlike.storage.array_file import map_file

Step = Callable[[ModelWrapper, "DataflowBuildConfig"], ModelWrapper]
_Path = str | os.PathLike[str]

default_build_dataflow_steps = list(STEPS)
estimate_only_dataflow_steps = [*STEPS[:9], "step_generate_estimate_reports"]
hw_codegen_dataflow_steps = [*estimate_only_dataflow_steps, "step_hw_codegen"]


class DataflowOutputType(StrEnum):
    ESTIMATE_REPORTS = "estimate_reports"
    STITCHED_IP = "stitched_ip"
    RTLSIM_PERFORMANCE = "rtlsim_performance"
    OOC_SYNTH = "out_of_context_synth"
    BITFILE = "bitfile"
    PYNQ_DRIVER = "pynq_driver"
    CPP_DRIVER = "cpp_driver"
    DEPLOYMENT_PACKAGE = "deployment_package"


class VerificationStepType(StrEnum):
    QONNX_TO_FINN_PYTHON = "finn_onnx_python"
    TIDY_UP_PYTHON = "initial_python"
    STREAMLINED_PYTHON = "streamlined_python"
    FOLDED_HLS_CPPSIM = "folded_hls_cppsim"
    NODE_BY_NODE_RTLSIM = "node_by_node_rtlsim"
    STITCHED_IP_RTLSIM = "stitched_ip_rtlsim"


class ShellFlowType(StrEnum):
    VIVADO_ZYNQ = "vivado_zynq"
    VITIS_ALVEO = "vitis_alveo"


class AutoFIFOSizingMethod(StrEnum):
    CHARACTERIZE = "characterize"
    LARGEFIFO_RTLSIM = "largefifo_rtlsim"


class LargeFIFOMemStyle(StrEnum):
    AUTO = "auto"
    BRAM = "block"
    LUTRAM = "distributed"
    URAM = "ultra"


class ComputeEngineMemMode(StrEnum):
    CONST = "const"
    DECOUPLED = "decoupled"


class VitisOptStrategyCfg(StrEnum):
    DEFAULT = "default"
    POWER = "power"
    PERFORMANCE = "performance"
    PERFORMANCE_BEST = "performance_best"
    SIZE = "size"
    BUILD_SPEED = "quick"


_ENUMS: dict[str, type[StrEnum]] = {
    "shell_flow_type": ShellFlowType,
    "default_mem_mode": ComputeEngineMemMode,
    "auto_fifo_strategy": AutoFIFOSizingMethod,
    "large_fifo_mem_style": LargeFIFOMemStyle,
    "vitis_opt_strategy": VitisOptStrategyCfg,
}
_STEP_FIELDS = ("steps", "start_step", "stop_step", "inject_steps_before", "inject_steps_after")


@dataclass
class DataflowBuildConfig:
    """The fields of `dataflow_build_config.json`. A step may also be a function `(model, cfg)`."""

    output_dir: _Path
    synth_clk_period_ns: float
    generate_outputs: Sequence[str]
    board: str | None = None
    fpga_part: str | None = None
    target_fps: float | None = None
    folding_config_file: _Path | None = None
    specialize_layers_config_file: _Path | None = None
    standalone_thresholds: bool = False
    hls_clk_period_ns: float | None = None
    shell_flow_type: ShellFlowType | str | None = None
    verify_steps: Sequence[str] | None = None
    verify_input_npy: _Path = "input.npy"
    verify_expected_output_npy: _Path = "expected_output.npy"
    verification_atol: float | None = 0.1
    rtlsim_batch_size: int = 1
    steps: Sequence[str | Step] | None = None
    start_step: str | Step | None = None
    stop_step: str | Step | None = None
    inject_steps_before: Mapping[str, Sequence[Step]] = field(default_factory=dict)
    inject_steps_after: Mapping[str, Sequence[Step]] = field(default_factory=dict)
    save_intermediate_models: bool = True

    # The build reports each of these that is set as having no effect. Custom steps may read them.
    mvau_wwidth_max: int = 36
    folding_two_pass_relaxation: bool = True
    minimize_bit_width: bool = True
    max_multithreshold_bit_width: int = 8
    infer_shuffle_skip_first: bool = True
    force_rtl_conv_inp_gen: bool = False
    default_mem_mode: ComputeEngineMemMode | str = ComputeEngineMemMode.DECOUPLED
    auto_fifo_depths: bool = True
    auto_fifo_strategy: AutoFIFOSizingMethod | str = AutoFIFOSizingMethod.LARGEFIFO_RTLSIM
    split_large_fifos: bool = False
    default_swg_exception: bool = False
    large_fifo_mem_style: LargeFIFOMemStyle | str = LargeFIFOMemStyle.AUTO
    fifosim_input_throttle: bool = True
    fifosim_n_inferences: int = 2
    fifosim_save_waveform: bool = False
    verify_save_full_context: bool = False
    verify_save_rtlsim_waveforms: bool = False
    force_python_rtlsim: bool = False
    rtlsim_use_vivado_comps: bool = True
    verbose: bool = False
    enable_build_pdb_debug: bool = True
    mlo: bool = False
    loop_body_hierarchy: Sequence[Sequence[str]] | None = None
    loop_body_range: Sequence[object] | None = None
    stitched_ip_gen_dcp: bool = False
    signature: Sequence[int] | None = None
    enable_hw_debug: bool = False
    vitis_platform: str | None = None
    vitis_floorplan_file: _Path | None = None
    vitis_opt_strategy: VitisOptStrategyCfg | str = VitisOptStrategyCfg.DEFAULT
    cpp_driver_version: str = "latest"

    def __post_init__(self) -> None:
        # Custom steps read `.value` of these. A wrong word is left for the build to refuse.
        for name, kind in _ENUMS.items():
            if getattr(self, name) in list(kind):
                setattr(self, name, kind(getattr(self, name)))

    def to_dict(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as JSON has them."""
        stated = {}
        for each in fields(self):
            default = each.default if each.default_factory is MISSING else each.default_factory()
            value = _plain(getattr(self, each.name))
            if default is MISSING or value != default:
                stated[each.name] = value
        return stated

    def to_json(self, **options: Any) -> str:
        """A custom step goes by its name, which `build_dataflow_step_lookup` must then know."""
        return json.dumps(self.to_dict(), default=step_name, **options)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "DataflowBuildConfig":
        names = [each.name for each in fields(cls)]
        for key in content:
            require_known(key, names, "the configuration has the unknown key")
        if missing := [name for name in names[:3] if content.get(name) is None]:
            raise InputError(f"the configuration needs the key {missing[0]!r}")
        return cls(**content)

    @classmethod
    def from_json(cls, text: str | bytes) -> "DataflowBuildConfig":
        return cls.from_dict(json.loads(text))

    # FINN's published custom steps call these, underscore and all.

    def _resolve_fpga_part(self) -> str:
        return find_board(board_for(self)).part.name

    def _resolve_hls_clk_period(self) -> float:
        return self.hls_clk_period_ns or self.synth_clk_period_ns

    def _resolve_cycles_per_frame(self) -> int | None:
        config, clock_mhz = checked(self), 1000 / self.synth_clk_period_ns
        return target_of(find_board(board_for(self)), clock_mhz, config.target_fps, None).cycles

    def _resolve_driver_platform(self) -> str:
        return "alveo" if self.shell_flow_type == ShellFlowType.VITIS_ALVEO else "zynq-iodma"

    def _resolve_verification_steps(self) -> list[str]:
        return list(self.verify_steps or ())

    def _resolve_verification_io_pair(self) -> tuple[Any, Any] | None:
        if self.verify_steps is None:
            return None
        inputs, outputs = map_file(self.verify_input_npy), map_file(self.verify_expected_output_npy)
        return deepcopy(inputs), deepcopy(outputs)  # A script may write into them.


def checked(cfg: DataflowBuildConfig, no_effect: NoEffect | None = None) -> Config:
    """The configuration, parsed as a file's would be, without the steps, which may be functions."""
    content = {key: value for key, value in cfg.to_dict().items() if key not in _STEP_FIELDS}
    return parse_config(content, "the configuration", no_effect or NoEffect(""))


def board_for(cfg: DataflowBuildConfig) -> str:
    """The name of the configuration's board, or the path of its device file, after checking it."""
    given = board_of(checked(cfg), Path(), NoEffect("")) or Notes.board
    board = find_board(given)
    return given if board.definition else board.name


def step_name(step: str | Step) -> str:
    if isinstance(step, str):
        return step
    named = getattr(step, "func", step)  # of a functools.partial
    return str(getattr(named, "__name__", type(named).__name__))


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    return [_plain(each) for each in value] if isinstance(value, list | tuple | set) else value
