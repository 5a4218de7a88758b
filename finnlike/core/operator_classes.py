"""The table of registered custom operators, which `ModelWrapper` and the registry share."""

from collections.abc import Callable
from functools import cache
from typing import Any

from onnx import NodeProto

from finnlike.core.graph.domains import domain_of, import_deferred

# The classes by domain and operator, and then by the opset version from which each serves.
CLASSES: dict[tuple[str, str], dict[int, type[Any]]] = {}
# Functions that are asked in turn for the classes of an operator that is not registered.
FURTHER_SOURCES: list[Callable[[str, str], dict[int, type[Any]]]] = []


def wrap(node: NodeProto, onnx_opset_version: int | None) -> Any:
    """The node in the newest class of its operator that is not above this version."""
    versions = versions_of(node)
    usable = [v for v in versions if onnx_opset_version is None or v <= onnx_opset_version]
    if not usable:
        at_version = f" at version {onnx_opset_version}" if versions else ""
        raise KeyError(
            f"no operator {node.op_type!r} is registered in domain {node.domain!r}{at_version}"
        )
    op = versions[max(usable)](node)
    op.onnx_opset_version = max(usable)
    return op


def versions_of(node: NodeProto) -> dict[int, type[Any]]:
    """The classes of the node's operator, by version. Empty for a standard or unknown one."""
    domain = domain_of(node)
    if not domain:
        return {}
    import_deferred(domain)
    if (domain, node.op_type) not in CLASSES:
        load_entry_points()
    further = (source(domain, node.op_type) for source in FURTHER_SOURCES)
    return CLASSES.get((domain, node.op_type)) or next(filter(None, further), {})


@cache
def load_entry_points() -> None:
    from importlib.metadata import entry_points  # Slow to import, and rarely needed.

    for entry_point in entry_points(group="finnlike.custom_ops"):
        entry_point.load()
