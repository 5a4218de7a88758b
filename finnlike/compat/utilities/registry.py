"""QONNX's and FINN's ways to look up data types and operators."""

import re

from onnx import NodeProto

from finnlike.compat.nodes.kinds import DOMAIN, is_hardware
from finnlike.core.custom_op import CustomOp
from finnlike.core.datatype import DataType
from finnlike.core.graph.domains import QONNX_DOMAIN, canonical_domain
from finnlike.core.operator_classes import versions_of
from finnlike.core.registry import register_custom_op


def resolve_datatype(name: str) -> DataType:
    return DataType[name]


def _register(domain: str, name: str, cls: type[CustomOp]) -> None:
    """Registers an operator. A name that ends in `_v2` serves from version 2 of the domain."""
    op_type, _, version = re.sub(r"_v(\d+)$", r" \1", name).partition(" ")
    register_custom_op(domain, op_type, cls, int(version or 1))


class _Registering(dict[str, type[CustomOp]]):
    def __setitem__(self, name: str, cls: type[CustomOp]) -> None:
        _register(QONNX_DOMAIN, name, cls)
        super().__setitem__(name, cls)


custom_op = _Registering()


def add_op_to_domain(domain: str, op_class: type[CustomOp]) -> None:
    _register(domain, op_class.__name__, op_class)


def is_custom_op(domain: str, op_type: str | None = None) -> bool:
    if op_type is None:
        return canonical_domain(domain) not in ("", "ai.onnx.ml", "com.microsoft")
    return bool(versions_of(NodeProto(domain=domain, op_type=op_type)))


def get_supported_versions(domain: str, op_type: str) -> list[int]:
    if not (versions := versions_of(NodeProto(domain=domain, op_type=op_type))):
        raise KeyError(f"no operator {op_type!r} is registered in domain {domain!r}")
    return sorted(versions)


def is_fpgadataflow_node(node: NodeProto | None) -> bool:
    return node is not None and is_hardware(node)


def is_hls_node(node: NodeProto | None) -> bool:
    return node is not None and node.domain == f"{DOMAIN}.hls"


def is_rtl_node(node: NodeProto | None) -> bool:
    return node is not None and node.domain == f"{DOMAIN}.rtl"
