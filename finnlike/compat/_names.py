"""Which of our objects each of FINN's and QONNX's names is. Each is loaded when it is used."""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

_Names = dict[str, Callable[[], Any]]


def _load(module: str, name: str) -> Any:
    return getattr(import_module(f"finnlike.{module}"), name)


def _from(module: str, names: str) -> _Names:
    return {name: partial(_load, module, name) for name in names.split()}


def _own(module: str, names: str) -> _Names:
    return _from(f"compat.{module}", names)


def _in_qonnx(module: str, names: str) -> _Names:
    def load(name: str) -> Any:
        return getattr(import_module(f"qonnx.{module}"), name)

    return {name: partial(load, name) for name in names.split()}


def _passes(module: str, base: str, names: str, **traits: object) -> _Names:
    """Classes of these names, which differ from the base only in the traits."""

    @cache
    def make(name: str) -> type:
        parent = _load(f"compat.{module}", base)
        own = {"__doc__": parent.__doc__, "__module__": parent.__module__, "stands_for": parent}
        return type(name, (parent,), own | traits)

    return {name: partial(make, name) for name in names.split()}


def _implied(names: str) -> _Names:
    return _passes("passes.conversion", "Implied", names)


def _refused(names: str, remedy: str) -> _Names:
    """Passes that refuse to run. They still import, so a script runs up to where it uses one."""
    return _passes("passes.tools", "Refused", names, remedy=remedy)


def _adapted(adapter: str, names: str) -> _Names:
    return dict.fromkeys(names.split(), partial(_load, "compat.passes.adapters", adapter))


def _keeping(names: str) -> _Names:
    return _adapted("keeping_source", names)


def _under(package: str, table: dict[str, _Names]) -> dict[str, _Names]:
    return {f"{package}.{path}": names for path, names in table.items()}


def _conversions(*, old_names: bool) -> _Names:
    def passes(names: str, kind: str | None = None, **decides: bool) -> _Names:
        traits = {"old_names": old_names, "decides": decides, "gives_mem_mode_to": kind}
        return _passes("passes.conversion", "Converting", names, **traits)

    return (
        passes(
            "InferBinaryMatrixVectorActivation InferQuantizedMatrixVectorActivation",
            "MVAU",
            standalone_thresholds=False,
        )
        | passes("InferVectorVectorActivation", "VVAU", standalone_thresholds=False)
        | passes("InferThresholdingLayer", "Thresholding", standalone_thresholds=True)
        | passes("InferPool InferPool_Batch", pools_through_windows=True)
        | passes("InferStreamingMaxPool", pools_through_windows=False)
        | passes(
            "InferConvInpGen InferLabelSelectLayer InferLookupLayer InferAddStreamsLayer "
            "InferDuplicateStreamsLayer InferChannelwiseLinearLayer InferGlobalAccPoolLayer "
            "InferConcatLayer InferSplitLayer InferUpsample InferStreamingEltwise "
            "InferElementwiseBinaryOperation InferShuffle InferCrop InferHWSoftmax InferLayerNorm "
            "InferReLUAsElementwiseMax InferRequantLayer"
        )
    )


def _steps() -> _Names:
    from finnlike.compat.build_directory.steps import OLDER_NAMES, STEPS

    def step(name: str) -> Any:
        return _load("compat.builder.steps", "build_dataflow_step_lookup")[name]

    return {name: partial(step, name) for name in (*STEPS, *OLDER_NAMES)}


_CONFIG = _own("builder.config", "DataflowBuildConfig default_build_dataflow_steps")

_TIDYING = (
    "GiveUniqueNodeNames GiveReadableTensorNames RemoveStaticGraphInputs RemoveUnusedTensors "
    "SortGraph"
)

# The modules of `qonnx` that are ours altogether.
_REPLACED = {
    "core.modelwrapper": _from("core.modelwrapper", "ModelWrapper"),
    "custom_op.base": _from("core.custom_op", "CustomOp"),
    "transformation.base": _from("core.transformation", "Transformation NodeLocalTransformation"),
}

# Names that ours replace, in modules that are otherwise those of the installed qonnx.
IN_QONNX = _under(
    "qonnx",
    {
        "core.datatype": _from("core.datatype", "DataType")
        | _own("utilities.registry", "resolve_datatype")
        | {"BaseDataType": partial(_load, "core.datatype", "DataType")},
        "core.onnx_exec": _own("nodes.execution", "execute_onnx"),
        "custom_op.registry": _from("core.registry", "getCustomOp")
        | _own("utilities.registry", "add_op_to_domain is_custom_op get_supported_versions"),
        "custom_op.general": _own("utilities.registry", "custom_op"),
        "transformation.general": _from("transformation.general", _TIDYING)
        | _own("passes.node_files", "ApplyConfig"),
        "transformation.infer_datatypes": _from("transformation.infer_datatypes", "InferDataTypes"),
        "transformation.merge_onnx_models": _own("passes.graph", "MergeONNXModels"),
        "util.basic": _from("util.basic", "gen_finn_dt_tensor qonnx_make_model"),
        "util.config": _own("passes.node_files", "extract_model_config_to_json"),
    },
)

# Names of qonnx that an adapter wraps. A pass that is not listed counts as an edit of the model.
ADAPTED = _under(
    "qonnx",
    {
        "transformation.general": _keeping("ConvertSubToAdd ConvertDivToMul"),
        "transformation.batchnorm_to_affine": _keeping("BatchNormToAffine"),
        "transformation.bipolar_to_xnor": _keeping("ConvertBipolarMatMulToXnorPopcount"),
        "transformation.change_3d_tensors_to_4d": _adapted(
            "stating_defaults", "Change3DTo4DTensors"
        ),
        "transformation.change_datalayout": _keeping("ChangeDataLayoutQuantAvgPool2d"),
        "transformation.double_to_single_float": _keeping("DoubleToSingleFloat"),
        "transformation.gemm_to_matmul": _adapted("expanding_gemm", "GemmToMatMul"),
        "transformation.lower_convs_to_matmul": _adapted("lowering", "LowerConvsToMatMul"),
        "transformation.extract_conv_bias": _keeping("ExtractBiasFromConv"),
        "transformation.quant_constant_folding": _keeping("FoldTransposeIntoQuantInit"),
        "transformation.remove": _keeping("RemoveIdentityOps"),
        "transformation.infer_shapes": _adapted("ours_where_shapes_are_fixed", "InferShapes"),
        "transformation.fold_constants": _adapted("ours_where_shapes_are_fixed", "FoldConstants"),
        "transformation.insert_topk": _adapted("extending_source", "InsertTopK"),
        "util.cleanup": _adapted("taking_any_export", "cleanup_model"),
    },
)

_NO_ALVEO = "there is no Alveo shell; give the HLS project or the RTL of a build to Vitis"
_SIMULATE = "use SetExecMode('rtlsim'), throughput_test_rtlsim or Accelerator.pyverilator()"
_ON_THE_BOARD = "copy the deploy/ folder of a build to the board, and run it there"
_FPGADATAFLOW: dict[str, _Names] = {
    "convert_to_hw_layers": _conversions(old_names=False),
    "convert_to_hls_layers": _conversions(old_names=True),
    "create_dataflow_partition": _own("passes.conversion", "CreateDataflowPartition"),
    "specialize_layers": _own("passes.conversion", "SpecializeLayers"),
    "minimize_accumulator_width": _implied("MinimizeAccumulatorWidth"),
    "minimize_weight_bit_width": _implied("MinimizeWeightBitWidth"),
    "infer_pixel_padding_deconv": _implied("InferPixelPaddingDeconv"),
    "transpose_decomposition": _implied("ShuffleDecomposition InferInnerOuterShuffles"),
    "insert_iodma": _implied("InsertIODMA"),
    "insert_tlastmarker": _implied("InsertTLastMarker"),
    "set_folding": _own("passes.folding", "SetFolding"),
    "annotate_cycles": _own("passes.folding", "AnnotateCycles"),
    "annotate_resources": _own("passes.folding", "AnnotateResources"),
    "insert_dwc": _own("passes.plumbing", "InsertDWC"),
    "insert_fifo": _own("passes.plumbing", "InsertFIFO"),
    "set_fifo_depths": _own(
        "passes.plumbing", "InsertAndSetFIFODepths RemoveShallowFIFOs SplitLargeFIFOs"
    ),
    "derive_characteristic": _passes(
        "passes.plumbing", "InsertFIFO", "DeriveCharacteristic DeriveFIFOSizes"
    ),
    "prepare_cppsim": _own("passes.tools", "PrepareCppSim"),
    "compile_cppsim": _own("passes.tools", "CompileCppSim"),
    "set_exec_mode": _own("passes.tools", "SetExecMode"),
    "prepare_ip": _own("passes.tools", "PrepareIP"),
    "hlssynth_ip": _own("passes.tools", "HLSSynthIP"),
    "replace_verilog_relpaths": _own("passes.tools", "ReplaceVerilogRelPaths"),
    "prepare_rtlsim": _own("passes.tools", "PrepareRTLSim"),
    "create_stitched_ip": _own("passes.tools", "CreateStitchedIP"),
    "synth_ooc": _own("passes.tools", "SynthOutOfContext"),
    "make_zynq_proj": _own("passes.tools", "ZynqBuild"),
    "make_driver": _own("passes.tools", "MakePYNQDriver")
    | _refused("MakeCPPDriver", "use MakePYNQDriver, whose folder also holds a driver in C"),
    "make_pynq_driver": _own("passes.tools", "MakePYNQDriver"),
    "vitis_build": _refused("VitisBuild CreateVitisXO VitisLink", _NO_ALVEO)
    | {"VitisOptStrategy": partial(_load, "compat.builder.config", "VitisOptStrategyCfg")},
    "make_deployment": _refused("DeployToPYNQ", _ON_THE_BOARD),
    "floorplan": _refused("Floorplan", _NO_ALVEO),
    "insert_hook": _refused("InsertHook", "a build's verification compares every stream"),
    "externalize_params": _refused("ExternalizeParams", "set mem_mode to 'external' instead"),
}

_STREAMLINE: dict[str, _Names] = {
    "absorb": _own(
        "rewrites.thresholds",
        "AbsorbAddIntoMultiThreshold AbsorbMulIntoMultiThreshold AbsorbSignBiasIntoMultiThreshold",
    )
    | _own(
        "rewrites.layouts",
        "AbsorbTransposeIntoMultiThreshold AbsorbConsecutiveTransposes AbsorbTransposeIntoFlatten "
        "AbsorbTransposeIntoResize",
    )
    | _own(
        "rewrites.linear",
        "FactorOutMulSignMagnitude Absorb1BitMulIntoMatMul Absorb1BitMulIntoConv "
        "AbsorbScalarMulAddIntoTopK",
    ),
    "reorder": _own(
        "rewrites.linear",
        "MoveAddPastMul MoveScalarMulPastMatMul MoveScalarAddPastMatMul MoveAddPastConv "
        "MoveScalarMulPastConv MoveScalarMulPastConvTranspose MoveMulPastDWConv "
        "MoveMulPastMaxPool MoveScalarLinearPastInvariants",
    )
    | _own(
        "rewrites.branches",
        "MoveOpPastFork MoveAddPastFork MoveMulPastFork MoveLinearPastFork MoveTransposePastFork "
        "MoveLinearPastEltwiseAdd MoveTransposePastJoinAdd MoveMulPastJoinAdd MoveAddPastJoinAdd "
        "MoveTransposePastJoinConcat MoveMulPastJoinConcat MoveAddPastJoinConcat "
        "MoveScalarLinearPastSplit MoveTransposePastSplit",
    )
    | _own(
        "rewrites.layouts",
        "MakeMaxPoolNHWC MakeScaleResizeNHWC MoveFlattenPastTopK MoveFlattenPastAffine "
        "MoveTransposePastScalarMul",
    )
    | _own("rewrites.thresholds", "MoveMaxPoolPastMultiThreshold"),
    "collapse_repeated": _own("rewrites.linear", "CollapseRepeatedAdd CollapseRepeatedMul"),
    "round_thresholds": _own("rewrites.thresholds", "RoundAndClipThresholds"),
    "sign_to_thres": _own("rewrites.thresholds", "ConvertSignToThres"),
}
# FINN's package also holds all that its `Streamline` is made of.
_IN_STREAMLINE = (
    _own("rewrites.streamline", "Streamline")
    | {name: load for names in _STREAMLINE.values() for name, load in names.items()}
    | _in_qonnx("transformation.general", f"ConvertSubToAdd ConvertDivToMul {_TIDYING}")
    | _in_qonnx("transformation.batchnorm_to_affine", "BatchNormToAffine")
    | _in_qonnx("transformation.infer_datatypes", "InferDataTypes")
    | _in_qonnx("transformation.remove", "RemoveIdentityOps")
    | _REPLACED["transformation.base"]
)

_ANALYSES: dict[str, _Names] = {
    **{
        name: _own("nodes.analysis", name)
        for name in ("exp_cycles_per_layer", "dataflow_performance")
    },
    "op_and_param_counts": _own("nodes.analysis", "op_and_param_counts aggregate_dict_keys"),
    "res_estimation": _own("nodes.analysis", "res_estimation res_estimation_complete"),
    **{
        name: _refused(name, "use res_estimation, SynthOutOfContext or `finnlike synth`")
        for name in ("hls_synth_res_estimation", "post_synth_res")
    },
}

_FINN: dict[str, _Names] = {
    **_under("transformation.fpgadataflow", _FPGADATAFLOW),
    **_under("transformation.streamline", _STREAMLINE),
    **_under("analysis.fpgadataflow", _ANALYSES),
    "transformation.streamline": _IN_STREAMLINE,
    "transformation.qonnx.convert_qonnx_to_finn": _own("rewrites.streamline", "ConvertQONNXtoFINN"),
    "transformation.qonnx.fold_quant_weights": _own("rewrites.quantizers", "FoldQuantWeights"),
    "transformation.qonnx.quant_act_to_multithreshold": _own(
        "rewrites.quantizers", "ConvertQuantActToMultiThreshold default_filter_function_generator"
    ),
    "transformation.qonnx.infer_quant_avg_pool_2d": _own(
        "rewrites.pooling", "AvgPoolAndTruncToQuantAvgPool"
    ),
    "transformation.move_reshape": _implied("RemoveCNVtoFCFlatten"),
    "analysis.verify_custom_nodes": _own("nodes.analysis", "verify_nodes"),
    "core.throughput_test": _own("nodes.analysis", "throughput_test_rtlsim")
    | _refused("throughput_test_remote", _ON_THE_BOARD),
    "core.rtlsim_exec": _refused("rtlsim_exec", _SIMULATE),
    "util.pyverilator": _refused("verilator_fifosim pyverilate_stitched_ip", _SIMULATE),
    "custom_op.fpgadataflow.hwcustomop": _own("nodes.operators", "HWCustomOp"),
    "builder.build_dataflow": _own("builder.runner", "build_dataflow_cfg build_dataflow_directory")
    | _own("builder.steps", "build_dataflow_step_lookup")
    | _CONFIG,
    "builder.build_dataflow_config": _CONFIG
    | _own(
        "builder.config",
        "DataflowOutputType VerificationStepType ShellFlowType AutoFIFOSizingMethod "
        "LargeFIFOMemStyle ComputeEngineMemMode VitisOptStrategyCfg estimate_only_dataflow_steps "
        "hw_codegen_dataflow_steps",
    ),
    "builder.build_dataflow_steps": _steps()
    | _own("builder.steps", "build_dataflow_step_lookup")
    | _own("builder.config", "DataflowBuildConfig DataflowOutputType ShellFlowType")
    | _own("builder.config", "VerificationStepType")
    | _own("builder.verify_step", "verify_step"),
    "util.data_packing": _own(
        "utilities.data_packing",
        "array2hexstring pack_innermost_dim_as_hex_string unpack_innermost_dim_from_hex_string "
        "npy_to_rtlsim_input rtlsim_output_to_npy finnpy_to_packed_bytearray "
        "packed_bytearray_to_finnpy",
    ),
    "util.basic": _own(
        "utilities.boards",
        "pynq_part_map alveo_part_map part_map alveo_default_platform pynq_native_port_width "
        "test_board_map is_versal get_dsp_block",
    )
    | _own("utilities.host", "get_finn_root CppBuilder which")
    | _own("build_root", "make_build_dir"),
    "util.fpgadataflow": _own("utilities.registry", "is_fpgadataflow_node is_hls_node is_rtl_node"),
    "util.visualization": _own("utilities.host", "showInNetron showSrc"),
    "util.pytorch": _own("utilities.torch_modules", "ToTensor Normalize NormalizePreProc"),
    "util.test": _own(
        "utilities.examples",
        "get_test_model get_test_model_trained get_test_model_untrained get_example_input "
        "get_trained_network_and_ishape get_topk soft_verify_topk load_test_checkpoint_or_skip "
        "get_build_env execute_parent resize_smaller_side crop_center",
    ),
}


def _modules() -> dict[str, _Names]:
    modules = _under("qonnx", _REPLACED) | _under("finn", _FINN)
    for path in _FINN:
        parts = ["finn", *path.split(".")]
        for end in range(1, len(parts)):
            modules.setdefault(".".join(parts[:end]), {})
    return modules


# The modules that exist only here. Those of `finn` also have the names of their twins in `qonnx`.
MODULES = _modules()


def children(module: str) -> list[str]:
    return [last for parent, _, last in (m.rpartition(".") for m in MODULES) if parent == module]
