"""Removes Identity nodes."""

from finnlike.core.graph.edits import keep_only, rename_tensors
from finnlike.core.modelwrapper import ModelWrapper


def bypass_identities(model: ModelWrapper) -> None:
    """Removes each Identity, except between two ports, whose names must both survive."""
    graph = model.graph
    ports = {port.name for port in (*graph.input, *graph.output)}
    source: dict[str, str] = {}  # For the output of a bypassed node, the tensor that it copies.
    port_of: dict[str, str] = {}  # For such a tensor, the output port whose name it takes.
    for node in graph.node:
        if node.op_type != "Identity" or node.domain:
            continue
        original, copy = source.get(node.input[0], node.input[0]), node.output[0]
        if copy in ports:
            if original in ports or original in port_of:
                continue
            port_of[original] = copy
        source[copy] = original
    if not source:
        return

    keep_only(graph.node, lambda node: node.output[0] not in source)
    keep_only(graph.value_info, lambda info: info.name not in source and info.name not in port_of)
    new_names = {copy: port_of.get(original, original) for copy, original in source.items()}
    rename_tensors(graph, new_names | port_of)
    _merge_annotations(model)


def _merge_annotations(model: ModelWrapper) -> None:
    """Joins the annotations of tensors that have become one. FLOAT32 gives way to any other."""
    notes = model.graph.quantization_annotation
    merged: dict[str, dict[str, str]] = {}
    for note in notes:
        entries = merged.setdefault(note.tensor_name, {})
        for entry in note.quant_parameter_tensor_names:
            if entries.get(entry.key, "FLOAT32") == "FLOAT32":
                entries[entry.key] = entry.value
    del notes[:]
    for name, entries in merged.items():
        note = notes.add(tensor_name=name)
        for key, value in entries.items():
            note.quant_parameter_tensor_names.add(key=key, value=value)
