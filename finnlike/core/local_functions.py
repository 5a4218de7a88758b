"""Replaces calls of a model's local functions with their bodies."""

from collections.abc import Iterator

from onnx import FunctionProto, ModelProto, NodeProto, helper

from finnlike.core.graph.domains import canonical_domain, domain_of
from finnlike.core.graph.edits import Names, keep_only, tensor_names
from finnlike.core.graph.limits import check_node_count
from finnlike.core.graph.nodes import describe
from finnlike.core.known_attributes import check_attribute_names
from finnlike.core.registry import is_custom_op
from finnlike.core.tensor_types import schema_of
from finnlike.errors import InputError

_Key = tuple[str, str, str]
# Operators whose versions differ in more than their inputs and attributes show.
_CHANGED_IN_MEANING = ("GroupNormalization", "RoiAlign")


def inline_functions(model: ModelProto) -> None:
    """Replaces each call of a local function with its body, in place.

    A function that spells out a registered operator, such as Quant, stays that operator.
    """
    if not model.functions:
        return
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    versions = {canonical_domain(entry.domain): entry.version for entry in model.opset_import}
    for entry in (entry for function in model.functions for entry in function.opset_import):
        if canonical_domain(entry.domain) not in versions:
            versions[canonical_domain(entry.domain)] = entry.version
            model.opset_import.append(entry)

    names = Names(tensor_names(model.graph))
    pending: list[tuple[NodeProto, tuple[_Key, ...]]] = [
        (n, ()) for n in reversed(model.graph.node)
    ]
    del model.graph.node[:]
    seen = 0
    while pending:
        check_node_count(seen := seen + 1)
        node, callers = pending.pop()
        key = (node.domain, node.op_type, node.overload)
        if key not in functions:
            model.graph.node.append(node)
        elif is_custom_op(node):
            stated = {attribute.name for attribute in node.attribute}
            node.attribute.extend(a for a in functions[key].attribute_proto if a.name not in stated)
            model.graph.node.append(node)
        elif key in callers:
            raise InputError(f"{describe(node)} calls itself; unroll the recursion when exporting")
        else:
            _check_call(node, functions[key])
            _check_opset(node, functions[key], versions.get("", 0))
            body = list(_body(node, functions[key], names))
            pending += [(inner, (*callers, key)) for inner in reversed(body)]
    del model.functions[:]


def _check_call(call: NodeProto, function: FunctionProto) -> None:
    check_attribute_names(call, [*function.attribute, *(a.name for a in function.attribute_proto)])
    if any(call.input[len(function.input) :]) or any(call.output[len(function.output) :]):
        raise InputError(
            f"{describe(call)} has more inputs or outputs than its function; export the model again"
        )


def _means_the_same(node: NodeProto, opset: int, other_opset: int) -> bool:
    """Whether the node does the same in both opsets.

    Most versions of an operator only add element types, inputs or attributes.
    """
    old, new = (schema_of(node, version) for version in sorted((opset, other_opset)))
    if old.since_version == new.since_version:
        return True
    inputs = [each.name for each in old.inputs]
    return (
        node.op_type not in _CHANGED_IN_MEANING
        and inputs == [each.name for each in new.inputs[: len(inputs)]]
        and all(
            name in new.attributes and new.attributes[name].default_value == formal.default_value
            for name, formal in old.attributes.items()
        )
    )


def _check_opset(call: NodeProto, function: FunctionProto, opset: int) -> None:
    own = [entry.version for entry in function.opset_import if not canonical_domain(entry.domain)]
    if not own or own[0] == opset:
        return
    for node in (node for node in function.node if not domain_of(node)):
        if not _means_the_same(node, own[0], opset):
            raise InputError(
                f"{describe(call)} is defined with the {node.op_type} of opset {own[0]}, but the "
                f"model uses opset {opset}; export it with a single opset"
            )


def _body(call: NodeProto, function: FunctionProto, names: Names) -> Iterator[NodeProto]:
    prefix = call.name or call.op_type
    actual = dict.fromkeys(["", *function.input], "")
    actual.update(zip(function.input, call.input, strict=False))
    copies = []
    for formal, name in zip(function.output, call.output, strict=False):
        if name and formal in actual:
            copies.append(helper.make_node("Identity", [actual[formal]], [name]))
        elif name:
            actual[formal] = name
    arguments = {entry.name: entry for entry in (*function.attribute_proto, *call.attribute)}

    for template in function.node:
        node = NodeProto()
        node.CopyFrom(template)
        node.name = f"{prefix}/{template.name or template.op_type}"
        for ports in (node.input, node.output):
            for position, formal in enumerate(ports):
                if formal not in actual:
                    actual[formal] = names.fresh(f"{prefix}/{formal}")
                ports[position] = actual[formal]
        keep_only(node.attribute, lambda a: not a.ref_attr_name or a.ref_attr_name in arguments)
        for attribute in node.attribute:
            if attribute.ref_attr_name:
                name = attribute.name
                attribute.CopyFrom(arguments[attribute.ref_attr_name])
                attribute.name = name
        yield node
    yield from copies
