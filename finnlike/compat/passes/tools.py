"""FINN's passes that write code and run tools. Each works on the whole design."""

import warnings
from pathlib import Path
from typing import ClassVar, NoReturn

from finnlike.compat.build_directory.config import Config
from finnlike.compat.build_directory.json_files import read_object
from finnlike.compat.build_root import make_build_dir
from finnlike.compat.nodes.building import build_model
from finnlike.compat.nodes.execution import simulator
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.kinds import PARTITION
from finnlike.compat.nodes.sources import is_parent
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp
from finnlike.core.transformation import Transformation
from finnlike.devices.catalogue import find_board
from finnlike.errors import InputError, ToolError


class Refused(Transformation):
    """A pass with no equivalent. It can be made, and says what to do instead when it is used."""

    remedy: ClassVar[str]

    def __init__(self, *arguments: object, **options: object) -> None:
        if type(self).__name__.islower():  # It stands for a function.
            self._refuse()

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ToolError(f"finnlike cannot run {type(self).__name__}: {self.remedy}")


class SetExecMode(Transformation):
    """Sets the simulator that runs the hardware nodes.

    A parent gets a copy of its child with the mode, and the child's file stays as it is.
    """

    def __init__(self, mode: str) -> None:
        self._mode = mode

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        for node in model.get_nodes_by_op_type(PARTITION):
            partition = getCustomOp(node)
            child = ModelWrapper(partition.get_nodeattr("model")).transform(self, False)
            child.save(path := Path(make_build_dir("exec_mode_"), "partition.onnx"))
            partition.set_nodeattr("model", str(path))
        if is_parent(model):
            return model, False
        return _with_attribute(Hardware(model), "exec_mode", self._mode), False


class _Parallel(Transformation):
    def __init__(self, num_workers: int | None = None) -> None:
        """Ignores `num_workers`: there is one design, and its compiler uses all cores."""


class PrepareCppSim(_Parallel):
    """Writes the HLS project, and names its folder in each node's `code_gen_dir_cppsim`."""

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model)
        return _with_attribute(
            hardware, "code_gen_dir_cppsim", hardware.folded().code("hls")
        ), False


class CompileCppSim(PrepareCppSim):
    """Writes the HLS project, and compiles it with g++."""

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        model, _ = super().apply(model)
        simulator(Hardware(model), "cppsim")
        return model, False


class PrepareIP(Transformation):
    """Writes the HLS project for this part and clock, and names it in `code_gen_dir_ipgen`."""

    def __init__(self, fpgapart: str, clk: float) -> None:
        self._part, self._clock_ns = fpgapart, clk

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(self._part, self._clock_ns)
        return _with_attribute(hardware, "code_gen_dir_ipgen", hardware.folded().code("hls")), False


class HLSSynthIP(Transformation):
    """Writes the RTL, which takes no Vitis HLS here, and names it in `ipgen_path` and `ip_path`."""

    def __init__(self, fpgapart: str | None = None, num_workers: int | None = None) -> None:
        self._part = fpgapart

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(self._part)
        _with_attribute(hardware, "ipgen_path", folder := hardware.folded().code("rtl"))
        return _with_attribute(hardware, "ip_path", folder), False


class ReplaceVerilogRelPaths(HLSSynthIP):
    """Writes the RTL, in a folder that can be moved as it is."""


class PrepareRTLSim(_Parallel):
    """Writes the RTL, and compiles it with Verilator."""

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        model, _ = HLSSynthIP().apply(model)
        simulator(Hardware(model), "rtlsim")
        return model, False


class CreateStitchedIP(Transformation):
    """Builds the design and packages it as IP. Without Vivado it warns, and simulation works."""

    def __init__(
        self, fpgapart: str, clk_ns: float, ip_name: str = "finn_design", **options: object
    ) -> None:
        if ip_name != "finn_design" or any(options.values()):
            message = "only the part and the clock count: the IP is always finn_design"
            warnings.warn(message, stacklevel=2)
        self._part, self._clock_ns = fpgapart, clk_ns

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(self._part, self._clock_ns)
        try:
            _build(hardware, "stitched_ip", "vivado_stitch_proj_")
        except ToolError as error:
            warnings.warn(str(error), stacklevel=3)
        return hardware.model, False


class SynthOutOfContext(Transformation):
    """Builds the design and runs Vivado. Sets the metadata `res_total_ooc_synth`."""

    def __init__(self, part: str, clk_period_ns: float, clk_name: str = "ap_clk") -> None:
        self._part, self._clock_ns = part, clk_period_ns

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(self._part, self._clock_ns)
        folder = _build(hardware, "out_of_context_synth", "synth_out_of_context_")
        report = read_object(folder / "report/ooc_synth_and_timing.json")
        hardware.model.set_metadata_prop("res_total_ooc_synth", str(report))
        return hardware.model, False


class ZynqBuild(Transformation):
    """Builds the design and runs Vivado. Sets the metadata `bitfile` and `hw_handoff`."""

    def __init__(
        self,
        platform: str,
        period_ns: float,
        enable_debug: bool = False,
        partition_model_dir: str | None = None,
    ) -> None:
        if enable_debug or partition_model_dir:
            warnings.warn("enable_debug and partition_model_dir have no effect", stacklevel=2)
        self._board, self._clock_ns = find_board(platform).name, period_ns

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model).aim(None, self._clock_ns, self._board)
        _build(hardware, "bitfile", "vivado_zynq_proj_")
        # In FINN the nodes are now partitions, and scripts open the graphs that they name.
        hardware.model.save(path := Path(make_build_dir("zynq_partition_"), "partition.onnx"))
        return _with_attribute(hardware, "model", path), False


class MakePYNQDriver(Transformation):
    """Writes the driver, and names its folder in the metadata `pynq_driver_dir`."""

    def __init__(self, platform: str = "zynq-iodma") -> None:
        if platform != "zynq-iodma":
            raise InputError(f"the driver is for the platform 'zynq-iodma', not {platform!r}")

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        _build(hardware := Hardware(model), "pynq_driver", "pynq_driver_")
        return hardware.model, False


def _with_attribute(hardware: Hardware, name: str, value: str | Path) -> ModelWrapper:
    for op in hardware.ops:
        op.set_nodeattr(name, str(value))
    return hardware.model


def _build(hardware: Hardware, output: str, prefix: str) -> Path:
    config = Config(
        output_dir=(folder := make_build_dir(prefix)),
        synth_clk_period_ns=hardware.notes.clock_ns,
        board=hardware.notes.board,
        generate_outputs=(output,),
        verify_steps=(),
    )
    build_model(hardware, config, quiet=True)
    return Path(folder)
