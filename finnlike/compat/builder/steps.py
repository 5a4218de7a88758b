"""FINN's twenty steps as functions. Ten change the model, and the others build its outputs."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import asdict, replace
from pathlib import Path

from finnlike.compat.build_directory.directory import files_named_in
from finnlike.compat.build_directory.json_files import read_object
from finnlike.compat.build_directory.node_files import (
    SPECIALIZE_ATTRIBUTES,
    NodeFile,
    read_node_file,
)
from finnlike.compat.build_directory.steps import OLDER_NAMES, OUTPUT_STEPS, STEPS, VERIFY_STEPS
from finnlike.compat.builder.config import DataflowBuildConfig, Step, board_for, checked
from finnlike.compat.importer import from_qonnx
from finnlike.compat.nodes import stages
from finnlike.compat.nodes.building import build_model
from finnlike.compat.nodes.carried import is_converted
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.sources import rewritten
from finnlike.compat.passes.conversion import SpecializeLayers, partitioned
from finnlike.compat.passes.folding import SetFolding
from finnlike.compat.passes.graph import tidied
from finnlike.compat.passes.node_files import ApplyConfig
from finnlike.compat.passes.plumbing import InsertAndSetFIFODepths
from finnlike.compat.rewrites.layouts import (
    AbsorbConsecutiveTransposes,
    AbsorbTransposeIntoMultiThreshold,
    MakeMaxPoolNHWC,
)
from finnlike.compat.rewrites.linear import AbsorbScalarMulAddIntoTopK
from finnlike.compat.rewrites.quantizers import default_filter_function_generator
from finnlike.compat.rewrites.streamline import (
    ConvertQONNXtoFINN,
    Streamline,
    imported_with_markers,
    through,
)
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.transformation import Transformation
from finnlike.storage import layout
from finnlike.storage.output_folder import adding_to, check_destination

BUILDING = STEPS[STEPS.index("step_generate_estimate_reports") :]
PARENT, CHILD = "dataflow_parent", "supported_op_partitions/partition_0"


def step_qonnx_to_finn(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Makes the weights integers, and the activations MultiThresholds."""
    wanted = default_filter_function_generator(cfg.max_multithreshold_bit_width)
    return _rewritten(model, ConvertQONNXtoFINN(wanted))


def step_tidy_up(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Folds the constants, and gives the tensors their shapes, types and readable names."""
    return tidied(rewritten(_copy(model), imported_with_markers, is_exact=True))


def step_streamline(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Takes the scales into the thresholds, and lowers the convolutions."""
    lowering = from_qonnx("transformation.lower_convs_to_matmul.LowerConvsToMatMul")()
    pools, transposes = MakeMaxPoolNHWC(), AbsorbConsecutiveTransposes()
    layouts = lowering, pools, AbsorbTransposeIntoMultiThreshold(), pools, transposes
    return tidied(_rewritten(model, Streamline(), *layouts, AbsorbScalarMulAddIntoTopK()))


def _rewritten(model: ModelWrapper, *passes: Transformation) -> ModelWrapper:
    with warnings.catch_warnings(action="ignore"):  # Conversion does what these leave.
        return rewritten(_copy(model), lambda copy: through(copy, *passes))


def step_convert_to_hw(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Makes hardware nodes, as the release of FINN that the configuration's files suit would."""
    if is_converted(model):
        return model
    config, board = checked(cfg), board_for(cfg)
    hardware = Hardware(
        stages.converted(model, standalone_thresholds=config.standalone_thresholds, board=board)
    )
    folding, specialize = config.folding_config_file, config.specialize_layers_config_file
    with warnings.catch_warnings(action="ignore"):  # The steps that apply the files will warn.
        styles = (
            read_node_file(Path(specialize), SPECIALIZE_ATTRIBUTES) if specialize else NodeFile()
        )
    mentioned = [*(read_object(Path(folding)) if folding else ()), *styles.entries]
    network = stages.network(hardware.source, hardware.dataflow, hardware.notes)
    release = network.release_for(mentioned, styles.preferred_styles)
    return stages.converted(hardware.model, **asdict(release))


def step_create_dataflow_partition(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Splits the model into a parent for the host and a child of hardware. Returns the child."""
    model = _aimed(model, cfg).model
    parent, child = partitioned(model, Path(cfg.output_dir, layout.graph(CHILD)).absolute())
    if cfg.save_intermediate_models:
        save_models(cfg, {PARENT: parent, CHILD: child})
    return child


def step_specialize_layers(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    model = _aimed(model, cfg).model
    if cfg.specialize_layers_config_file:
        model = model.transform(ApplyConfig(cfg.specialize_layers_config_file), False)
    return model.transform(SpecializeLayers(), False)


def step_target_fps_parallelization(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    model, cycles = _aimed(model, cfg).model, cfg._resolve_cycles_per_frame()
    if cycles is None:
        return model
    with warnings.catch_warnings(action="ignore"):  # The build folds again, and warns or refuses.
        return model.transform(SetFolding(max(cycles, 1)), False)


def step_apply_folding_config(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    hardware = _aimed(model, cfg)
    if not cfg.folding_config_file:
        return hardware.model
    was_folded = any(op.get_nodeattr("automatic") for op in hardware.ops)
    model = hardware.model.transform(ApplyConfig(cfg.folding_config_file), False)
    return step_target_fps_parallelization(model, cfg) if was_folded else model


def step_minimize_bit_width(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Has nothing to do: streamlining gives every stream the bits that it needs, and no more."""
    return _aimed(model, cfg).model


def step_transpose_decomposition(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    """Has nothing to do: streamlining gives every transposition its hardware."""
    return _aimed(model, cfg).model


def with_fifos(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
    with warnings.catch_warnings(action="ignore"):
        return _aimed(model, cfg).model.transform(InsertAndSetFIFODepths(), False)


def build_outputs(
    hardware: Hardware, cfg: DataflowBuildConfig, reached: Collection[str], run: Collection[str]
) -> None:
    """Builds the outputs of the steps that are `reached`, and verifies those that `run` now."""
    config = checked(cfg)
    check_destination(Path(cfg.output_dir), (), files_named_in(config, Path()))
    writes_code = any(step in reached for step in BUILDING[1:])
    checks = config.verify_steps and tuple(
        x for x in config.verify_steps if VERIFY_STEPS[x].step in run
    )
    config = replace(
        config,
        generate_outputs=tuple(
            x for x in config.generate_outputs or () if OUTPUT_STEPS[x] in reached
        ),
        verify_steps=checks,
        target_fps=config.target_fps if "step_target_fps_parallelization" in reached else None,
        stop_step=None if writes_code else BUILDING[0],
        # The model's nodes and attributes hold all that these have said.
        folding_config_file=None,
        specialize_layers_config_file=None,
    )
    build_model(hardware, config)


def save_models(cfg: DataflowBuildConfig, models: Mapping[str, ModelWrapper]) -> None:
    with adding_to(Path(cfg.output_dir)) as new:
        for name, model in models.items():
            path = new / layout.graph(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            model.save(path)


def _building_step(name: str) -> Step:
    def step(model: ModelWrapper, cfg: DataflowBuildConfig) -> ModelWrapper:
        """Builds all that the configuration asks of this step and of those before it."""
        hardware = _aimed(with_fifos(model, cfg) if name == "step_set_fifo_depths" else model, cfg)
        reached = STEPS[: STEPS.index(name) + 1]
        build_outputs(hardware, cfg, reached, reached)
        return hardware.model

    step.__name__ = step.__qualname__ = name
    return step


def _copy(model: ModelWrapper) -> ModelWrapper:
    return ModelWrapper(model.model, make_deepcopy=True)


def _aimed(model: ModelWrapper, cfg: DataflowBuildConfig) -> Hardware:
    return Hardware(_copy(model)).aim(None, cfg.synth_clk_period_ns, board_for(cfg))


STANDARD: dict[str, Step] = {
    name: _building_step(name) if name in BUILDING else globals()[name] for name in STEPS
}
# A script may add its own steps here, to name them in `steps`.
build_dataflow_step_lookup = STANDARD | {old: STANDARD[new] for old, new in OLDER_NAMES.items()}
