"""Moves standard operators from the model's opset to a newer one, with their meaning intact."""

import math
from collections.abc import Callable

import numpy as np
from onnx import NodeProto, TensorProto, defs, helper

from finnlike.core.execution.prepared_node import evaluate_node
from finnlike.core.graph import op_groups
from finnlike.core.graph.domains import QONNX_DOMAIN, canonical_domain, domain_of
from finnlike.core.graph.nodes import attributes, describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import InputError
from finnlike.transformation.importing.group_norms import GROUP_NORMS, OPSET_OF_LAYER_NORM
from finnlike.transformation.importing.rewriter import Rewriter, take_attribute

OLDEST_OPSET = 7
TARGET_OPSET = 13

# onnxruntime writes quantizers of these types in its own domain; ONNX has them all by opset 21.
_LATE_TYPES = (
    *(TensorProto.INT4, TensorProto.UINT4, TensorProto.INT16, TensorProto.UINT16),
    *(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2),
    *(TensorProto.FLOAT8E5M2FNUZ, TensorProto.FLOAT16),
)
_OPSET_OF_LATE_TYPES = 21


def settle_opsets(model: ModelWrapper) -> int:
    """Import each domain once, at the version it will have. Returns the former standard opset."""
    graph = model.graph
    versions: dict[str, int] = {}
    for entry in model.model.opset_import:
        domain = canonical_domain(entry.domain)
        versions[domain] = max(entry.version, versions.get(domain, 1))
    if "" not in versions and not all(map(domain_of, graph.node)):
        raise InputError("the model does not say which ONNX opset it uses; export it again")
    source = versions.get("", TARGET_OPSET)
    if not OLDEST_OPSET <= source <= defs.onnx_opset_version():
        raise InputError(
            f"the model uses ONNX opset {source}; export it with one from {OLDEST_OPSET} to "
            f"{defs.onnx_opset_version()}"
        )

    versions[""] = max(source, TARGET_OPSET)
    late = {tensor.name for tensor in graph.initializer if tensor.data_type in _LATE_TYPES}
    for node in graph.node:
        domain = domain_of(node)
        versions.setdefault(domain, 1)
        if domain == "com.microsoft" and not late.isdisjoint(node.input):
            versions[""] = max(versions[""], _OPSET_OF_LATE_TYPES)
        elif domain == QONNX_DOMAIN and node.op_type == "Trunc" and len(node.input) == 6:
            versions[domain] = max(versions[domain], 2)
        elif not domain and node.op_type in GROUP_NORMS:
            versions[""] = max(versions[""], OPSET_OF_LAYER_NORM)

    del model.model.opset_import[:]
    model.model.opset_import.extend(helper.make_opsetid(*item) for item in sorted(versions.items()))
    needed = helper.find_min_ir_version_for([helper.make_opsetid("", versions[""])])
    model.model.ir_version = max(model.model.ir_version, needed)
    return source


def upgrade(node: NodeProto, rewriter: Rewriter, source_opset: int) -> bool:
    """Change the node in place; or emit others in its stead, and return True."""
    if node.domain:
        return False
    if node.op_type in op_groups.SOFTMAX_LIKE and source_opset < 13:
        return softmax_of_merged_axes(node, rewriter)
    if _is_bygone_resize(node, rewriter, source_opset):
        _resize_by_gathering(node, rewriter, source_opset)
        return True
    for changed_in, change in _CHANGES.get(node.op_type, ()):
        if source_opset < changed_in <= rewriter.walk.opset:
            change(node, rewriter)
    return False


_Change = Callable[[NodeProto, Rewriter], None]


def softmax_of_merged_axes(node: NodeProto, rewriter: Rewriter) -> bool:
    """Upgrades a Softmax from before opset 13, which worked on all axes from `axis` on.

    Returns True if it has emitted other nodes in its stead.
    """
    shape = rewriter.shape(node.input[0])
    axis = take_attribute(node, "axis", 1)
    if not -len(shape) <= axis < len(shape):
        raise InputError(f"{describe(node)} has no axis {axis} in its input {list(shape)}")
    merged = math.prod(shape[axis:])
    if merged in (shape[axis], shape[-1]):
        node.attribute.append(helper.make_attribute("axis", axis if merged == shape[axis] else -1))
        return False
    flat_shape = rewriter.constant(node, "flat_shape", [*shape[:axis], merged], np.int64)
    flat = rewriter.add(node, "Reshape", [node.input[0], flat_shape])
    result = rewriter.add(node, node.op_type, [flat], name=node.name, axis=-1)
    full_shape = rewriter.constant(node, "shape", shape, np.int64)
    rewriter.add(node, "Reshape", [result, full_shape], output=node.output[0])
    return True


def _moved_to_inputs(*names: str, floats: tuple[str, ...] = ()) -> _Change:
    """Attributes that became the inputs after the first. `floats` take that input's type."""

    def change(node: NodeProto, rewriter: Rewriter) -> None:
        for name in (*names, *floats):
            value = take_attribute(node, name)
            if value is None:
                node.input.append("")
            elif name in floats:
                with np.errstate(over="ignore"):
                    dtype = rewriter.dtype(node.input[0])
                    node.input.append(rewriter.constant(node, name, value, dtype))
            else:
                node.input.append(rewriter.constant(node, name, np.ravel(value), np.int64))
        while not node.input[-1]:
            del node.input[-1]

    return change


def _batch_norm(node: NodeProto, rewriter: Rewriter) -> None:
    if not take_attribute(node, "spatial", 1):
        raise InputError(f"{describe(node)} has spatial=0; export the model at opset 9 or later")


def _dropout(node: NodeProto, rewriter: Rewriter) -> None:
    take_attribute(node, "ratio")


def _first_resize(node: NodeProto, rewriter: Rewriter) -> None:
    """Upgrades an Upsample, or a Resize from before it had a choice of coordinates."""
    if len(node.input) == 1:
        node.input.append(rewriter.constant(node, "scales", take_attribute(node, "scales"), "f4"))
    scales = rewriter.value(node, node.input[1])
    node.op_type = "Resize"
    node.input.insert(1, "")
    node.attribute.append(helper.make_attribute("coordinate_transformation_mode", "asymmetric"))
    if attributes(node).get("mode", "nearest") == "nearest":
        shrinks = (scales < 1).any()
        node.attribute.append(helper.make_attribute("nearest_mode", "ceil" if shrinks else "floor"))


def _resize(node: NodeProto, rewriter: Rewriter) -> None:
    """Upgrades a Resize from before opset 13, where an empty tensor left an input out."""
    if attributes(node).get("coordinate_transformation_mode") == "tf_half_pixel_for_nn":
        _no_upgrade(node, rewriter)
    for position, name in enumerate(node.input):
        if name and rewriter.shape(name) == (0,):
            node.input[position] = ""


def _is_bygone_resize(node: NodeProto, rewriter: Rewriter, source_opset: int) -> bool:
    """Whether it picks the nearest elements in a way that opset 13 cannot state."""
    stated = attributes(node)
    if node.op_type != "Resize" or source_opset >= 13 or stated.get("mode", "nearest") != "nearest":
        return False
    if source_opset > 10:
        return stated.get("coordinate_transformation_mode") == "tf_half_pixel_for_nn"
    scales = rewriter.value(node, node.input[1])
    return bool((scales < 1).any() and (scales > 1).any())


def _resize_by_gathering(node: NodeProto, rewriter: Rewriter, source_opset: int) -> None:
    x, shape = node.input[0], rewriter.shape(node.input[0])
    parameters = [rewriter.value(node, name) if name else None for name in node.input[1:]]
    rewriter.walk.infer(node, source_opset)  # Refuses a result that is too large to compute.
    positions = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    (picked,) = evaluate_node(node, [positions, *parameters], source_opset)
    for axis, coordinates in enumerate(np.unravel_index(picked, shape)):
        indices = np.moveaxis(coordinates, axis, -1)[(0,) * (len(shape) - 1)]
        if not np.array_equal(indices, range(shape[axis])):
            constant = rewriter.constant(node, "indices", indices, np.int64)
            x = rewriter.add(node, "Gather", [x, constant], axis=axis)
    rewriter.add(node, "Identity", [x], output=node.output[0])


def _scatter(node: NodeProto, rewriter: Rewriter) -> None:
    node.op_type = "ScatterElements"


def _equal_split(node: NodeProto, rewriter: Rewriter) -> None:
    if len(node.input) == 1:
        node.attribute.append(helper.make_attribute("num_outputs", len(node.output)))


def _no_upgrade(node: NodeProto, rewriter: Rewriter) -> None:
    opset = rewriter.walk.opset
    raise InputError(
        f"{describe(node)} has no equivalent in opset {opset}; export the model at that opset"
    )


# For each operator, the opsets that changed it in a way that is not backward compatible.
_CHANGES: dict[str, list[tuple[int, _Change]]] = {
    **{op_type: [(18, _moved_to_inputs("axes"))] for op_type in op_groups.REDUCING},
    "BatchNormalization": [(9, _batch_norm)],
    "Clip": [(11, _moved_to_inputs(floats=("min", "max")))],
    "DFT": [(20, _no_upgrade)],
    "Dropout": [(12, _dropout)],
    "GridSample": [(20, _no_upgrade)],
    "Pad": [(11, _moved_to_inputs("pads", floats=("value",)))],
    "ReduceSum": [(13, _moved_to_inputs("axes"))],
    "Resize": [(11, _first_resize), (13, _resize)],
    "RoiAlign": [(16, _no_upgrade)],
    "Scatter": [(13, _scatter)],
    "Slice": [(10, _moved_to_inputs("starts", "ends", "axes"))],
    "Split": [(13, _moved_to_inputs("split")), (18, _equal_split)],
    "Squeeze": [(13, _moved_to_inputs("axes"))],
    "TopK": [(10, _moved_to_inputs("k"))],
    "Unsqueeze": [(13, _moved_to_inputs("axes"))],
    "Upsample": [(13, _first_resize)],
}
