"""FINN's two passes that are made of many rewrites."""

import warnings

from finnlike.compat.importer import from_qonnx
from finnlike.compat.nodes.sources import imported, is_compiled, rewritten
from finnlike.compat.passes.graph import tidied
from finnlike.compat.rewrites import linear, thresholds
from finnlike.compat.rewrites.pooling import AvgPoolAndTruncToQuantAvgPool
from finnlike.compat.rewrites.quantizers import (
    QUANTIZERS,
    ConvertQuantActToMultiThreshold,
    Filter,
    FoldQuantBiases,
    FoldQuantWeights,
)
from finnlike.core.graph import edits
from finnlike.core.graph.domains import QONNX_DOMAIN, domain_of
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp, register_custom_op
from finnlike.core.transformation import Transformation
from finnlike.transformation.fold_constants import FoldConstants
from finnlike.transformation.general import GiveUniqueNodeNames
from finnlike.transformation.infer_datatypes import InferDataTypes

_ASIDE = "finnlike.markers"


def through(model: ModelWrapper, *passes: Transformation) -> ModelWrapper:
    for each in passes:
        model = model.transform(each, make_deepcopy=False)
    return model


def _theirs(model: ModelWrapper, path: str, *op_types: str) -> ModelWrapper:
    """Runs a pass of qonnx, if the model has such nodes and all are standard ones.

    qonnx's passes can take seconds to find nothing, and do not look at a node's domain.
    """
    found = [node for node in model.graph.node if node.op_type in op_types]
    if not found or any(map(domain_of, found)):
        return model
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The GemmToMatMul transformation only offers")
        return through(model, from_qonnx(f"transformation.{path}")())


class ConvertQONNXtoFINN(Transformation):
    """Weights become integers, and the activations that `filter_function` takes MultiThresholds."""

    def __init__(self, filter_function: Filter | None = None) -> None:
        self._activations = ConvertQuantActToMultiThreshold(filter_function)

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        return model if is_compiled(model) else rewritten(model, self._converted), False

    def _converted(self, model: ModelWrapper) -> ModelWrapper:
        model = _theirs(imported_with_markers(model), "gemm_to_matmul.GemmToMatMul", "Gemm")
        model = _theirs(model, "quant_constant_folding.FoldTransposeIntoQuantInit", "Transpose")
        model = through(model, FoldQuantBiases())
        model = _theirs(model, "extract_conv_bias.ExtractBiasFromConv", "Conv", "ConvTranspose")
        return through(
            model,
            FoldQuantWeights(),
            FoldConstants(),
            self._activations,
            InferDataTypes(),
            AvgPoolAndTruncToQuantAvgPool(),
            GiveUniqueNodeNames(),
        )


def imported_with_markers(model: ModelWrapper) -> ModelWrapper:
    """The imported model with its DebugMarkers, which pass the import under another domain."""
    for node in model.get_nodes_by_op_type("DebugMarker"):
        node.domain = QONNX_DOMAIN
        register_custom_op(_ASIDE, node.op_type, type(getCustomOp(node)))
        node.domain = _ASIDE
    model = imported(model)
    for node in model.get_nodes_by_op_type("DebugMarker"):
        node.domain = QONNX_DOMAIN
    edits.keep_only(model.model.opset_import, lambda entry: entry.domain != _ASIDE)
    return model


class Streamline(Transformation):
    """Gathers the sums and products with constants, and takes them into the thresholds."""

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        return tidied(model if is_compiled(model) else rewritten(model, self._streamlined)), False

    def _streamlined(self, model: ModelWrapper) -> ModelWrapper:
        unconverted = any(node.op_type in (*QUANTIZERS, "Gemm") for node in model.graph.node)
        if unconverted or not model.check_all_tensor_shapes_specified():
            model = through(model, ConvertQONNXtoFINN())
        model = _theirs(model, "general.ConvertSubToAdd", "Sub")
        model = _theirs(model, "general.ConvertDivToMul", "Div")
        model = _theirs(model, "batchnorm_to_affine.BatchNormToAffine", "BatchNormalization")
        gathering = linear.MoveAddPastMul(), linear.CollapseRepeatedMul()
        model = through(
            model,
            thresholds.SignToThresholds(),
            linear.MoveMulPastMaxPool(),
            linear.MoveScalarLinearPastInvariants(),
            thresholds.AbsorbSignBiasIntoMultiThreshold(),
            *gathering,
            linear.MoveScalarAddPastMatMul(),
            linear.MoveAddPastConv(),
            linear.MoveScalarMulPastMatMul(),
            linear.MoveScalarMulPastConv(),
            *gathering,
            linear.CollapseRepeatedAdd(),
            linear.MoveMulPastMaxPool(),
            thresholds.AbsorbAddIntoMultiThreshold(),
            linear.FactorOutMulSignMagnitude(),
            thresholds.AbsorbMulIntoMultiThreshold(),
            linear.Absorb1BitMulIntoMatMul(),
            linear.Absorb1BitMulIntoConv(),
            InferDataTypes(),
            thresholds.RoundAndClipThresholds(),
        )
        return _theirs(model, "remove.RemoveIdentityOps", "Add", "Mul", "Identity")
