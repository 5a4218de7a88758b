"""Sets the attributes of nodes from a folding or specialize file, and writes such a file."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from onnx import NodeProto

from finnlike.compat.build_directory.json_files import mapping, read_object
from finnlike.compat.build_directory.no_effect import NoEffect
from finnlike.compat.build_directory.node_files import (
    FOLDING_ATTRIBUTES,
    SPECIALIZE_ATTRIBUTES,
    NodeFile,
    by_type,
    parse_node_file,
)
from finnlike.compat.build_directory.pinning import attributes_of, is_usual
from finnlike.compat.nodes.carried import is_converted
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.operators import design_in
from finnlike.core.graph.nodes import attributes
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp, is_custom_op
from finnlike.core.transformation import Transformation


class ApplyConfig(Transformation):
    """Sets attributes from a folding or specialize file, or from a dict of the same form."""

    def __init__(
        self,
        config: str | os.PathLike[str] | Mapping[str, Any],
        node_filter: Callable[[NodeProto], bool] = lambda node: True,
    ) -> None:
        self._config, self._wanted = config, node_filter

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        if isinstance(self._config, Mapping):
            content, name = dict(self._config), "the configuration"
        else:
            content, name = read_object(Path(self._config)), Path(self._config).name
        if is_converted(model):
            file = parse_node_file(content, name, FOLDING_ATTRIBUTES | SPECIALIZE_ATTRIBUTES)
            self._to_hardware(Hardware(model), file)
        else:
            self._to_other_operators(model, content, name)
        return model, False

    def _to_hardware(self, hardware: Hardware, file: NodeFile) -> None:
        layers = {layer.name: layer.op for layer in design_in(hardware.dataflow).layers}
        names: dict[str, Any] = {
            name: op for node, op in hardware.nodes.items() for name in node.names
        }
        names |= {op.onnx_node.name: op for op in hardware.ops}
        by_layer = {op.facts.layer: op for op in hardware.ops}
        types = {kind for node in hardware.nodes for kind in node.types}
        shown = [op.onnx_node.name for op in hardware.ops]
        own_types = {op.op_type for op in layers.values()}
        file.warn_of_strangers(shown, {*names, *layers}, types | own_types)

        no_effect, used = NoEffect(file.name), set()
        for node, op in hardware.nodes.items():
            for kind in ("all", *node.types) if self._wanted(op.onnx_node) else ():
                for key, value in file.defaults.get(kind, {}).items():
                    has_choice = key in op.facts.choices and node.takes_default(key)
                    if has_choice or key in SPECIALIZE_ATTRIBUTES or is_usual(key, value):
                        op.set_nodeattr(key, value)
                        used.add((kind, key))
        for name, layer in layers.items():
            for key, value in file.defaults.get(layer.op_type, {}).items():
                if key in attributes_of(layer) and not (
                    name in by_layer and layer.op_type in types
                ):
                    hardware.notes.layers.setdefault(name, {})[key] = value
                    used.add((layer.op_type, key))
        for kind, given in file.defaults.items():
            for key in given if kind in {"all", *types, *own_types} else ():
                if (kind, key) not in used:
                    no_effect.add(f"the default {key} for {kind}", "no such layer has that choice")
        no_effect.report()

        for name, given in file.entries.items():
            if name not in names:
                if name in layers:
                    hardware.notes.layers.setdefault(name, {}).update(given)
            elif self._wanted(names[name].onnx_node):
                for key, value in given.items():
                    names[name].set_nodeattr(key, value)
        hardware.notes.store(hardware.model)

    def _to_other_operators(self, model: ModelWrapper, content: dict[str, Any], file: str) -> None:
        defaults = list(by_type(mapping(content.pop("Defaults", {}), "Defaults"), "Defaults"))
        nodes = {node.name: node for node in model.graph.node if is_custom_op(node)}
        given = NodeFile(file, content, dict(defaults))
        given.warn_of_strangers([*nodes], nodes, {node.op_type for node in nodes.values()})
        for node in filter(self._wanted, nodes.values()):
            op = getCustomOp(node)
            fitting = [values for kind, values in defaults if kind in ("all", node.op_type)]
            known = op.get_nodeattr_types()
            values = {key: each[key] for each in fitting for key in each if key in known}
            for key, value in (values | mapping(content.get(node.name, {}), node.name)).items():
                op.set_nodeattr(key, value)


def extract_model_config_to_json(
    model: ModelWrapper, json_filename: str | os.PathLike[str], attr_names_to_extract: Iterable[str]
) -> None:
    """Writes these attributes in the form that ApplyConfig reads, where a node has the choice."""
    wanted, content = list(attr_names_to_extract), dict[str, Any](Defaults={})
    for node in filter(is_custom_op, model.graph.node):
        op = getCustomOp(node)
        has = {*op.get_nodeattr_types()}
        if facts := getattr(op, "facts", None):
            # Writing out the default of a free choice would settle it.
            settled = {"PE", "SIMD"} if facts.products else set()
            has = {*attributes(node), *settled, "preferred_impl_style"}
        if values := {name: op.get_nodeattr(name) for name in wanted if name in has}:
            content[node.name] = values
    Path(json_filename).write_text(json.dumps(content, indent=2) + "\n")
