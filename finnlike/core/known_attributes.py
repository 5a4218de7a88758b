"""Refuses attributes, and values of them, whose meaning is not known."""

from collections.abc import Collection

from onnx import AttributeProto, NodeProto

from finnlike.core.graph.domains import domain_of
from finnlike.core.graph.nodes import attribute_value, describe
from finnlike.core.tensor_types import schema_of
from finnlike.errors import InputError

# A later version of an operator may have an attribute or a meaning that no kernel here knows.
NEWEST_KNOWN_OPSET = 29

AUTO_PADS = ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")
# The legal values of the text attributes that NumPy kernels or the compiler read. onnxruntime
# checks those that only it reads.
_CHOICES = {
    ("DepthToSpace", "mode"): ("DCR", "CRD"),
    ("Gelu", "approximate"): ("none", "tanh"),
    ("Pad", "mode"): ("constant", "reflect", "edge", "wrap"),
    ("Resize", "coordinate_transformation_mode"): (
        *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"),
        *("asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"),
    ),
    ("Resize", "keep_aspect_ratio_policy"): ("stretch", "not_larger", "not_smaller"),
    ("Resize", "mode"): ("nearest", "linear", "cubic"),
    ("ScatterElements", "reduction"): ("none", "add", "mul", "max", "min", "mean"),
    ("ScatterND", "reduction"): ("none", "add", "mul", "max", "min", "mean"),
    ("SpaceToDepth", "mode"): ("DCR", "CRD"),
}
_OF_ONNXRUNTIME = {
    "DequantizeLinear": "axis",
    "QGemm": "alpha transA transB",
    "QLinearAdd": "",
    "QLinearAveragePool": (
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"
    ),
    "QLinearConcat": "axis",
    "QLinearGlobalAveragePool": "channels_last",
    "QLinearLeakyRelu": "alpha",
    "QLinearMul": "",
    "QLinearSigmoid": "",
    "QLinearSoftmax": "axis opset",
    "QLinearWhere": "",
    "QuantizeLinear": "axis",
}


def check_attribute_names(node: NodeProto, known: Collection[str]) -> None:
    """Refuses an attribute that is stated twice, or is not among the `known` ones.

    Names that begin with two underscores pass: ONNX keeps them for tools' own notes.
    """
    seen = set()
    for name in (attribute.name for attribute in node.attribute):
        if name in seen:
            raise InputError(f"{describe(node)} states its attribute {name!r} twice; remove one")
        if name not in known and not name.startswith("__"):
            raise InputError(
                f"{describe(node)} has the unknown attribute {name!r}; export the model without "
                f"it. The known ones are: {', '.join(sorted(known)) or 'none'}"
            )
        seen.add(name)


def check_attributes(node: NodeProto, opset: int) -> None:
    """Refuses unknown attributes and values in a node of ONNX's or onnxruntime's domain."""
    if domain := domain_of(node):
        if domain == "com.microsoft" and node.op_type in _OF_ONNXRUNTIME:
            check_attribute_names(node, _OF_ONNXRUNTIME[node.op_type].split())
        return
    schema = schema_of(node, opset)
    if schema.since_version > NEWEST_KNOWN_OPSET:
        raise InputError(
            f"{describe(node)} is of opset {schema.since_version}, whose changes are not known; "
            f"export the model at opset {NEWEST_KNOWN_OPSET} or earlier"
        )
    # FINN's passes add nodes of later opsets to old models, and import gives them that meaning.
    formal = {**schema_of(node, max(opset, 13)).attributes, **schema.attributes}
    check_attribute_names(node, formal)
    for attribute in (each for each in node.attribute if each.name in formal):
        name, kind = attribute.name, str(formal[attribute.name].type).removeprefix("AttrType.")
        if AttributeProto.AttributeType.Name(attribute.type) != kind:
            raise InputError(f"{describe(node)}: attribute {name!r} must be of type {kind}")
        choices = AUTO_PADS if name == "auto_pad" else _CHOICES.get((node.op_type, name))
        if choices and (value := attribute_value(attribute)) not in choices:
            raise InputError(
                f"{describe(node)}: {name} must be one of {list(filter(None, choices))}, "
                f"not {value!r}"
            )
