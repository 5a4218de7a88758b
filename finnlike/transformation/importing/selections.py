"""Gives fixed shapes to a model whose NonMaxSuppression selects a varying number of boxes.

The node gets as many rows as it can ever select. That is sound if all later nodes treat each row
on its own, which is checked as for a batch. The outputs then have -1 in the rows that are spare.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from finnlike.core.graph import edits
from finnlike.core.graph.domains import HOST_DOMAIN, domain_of
from finnlike.core.graph.nodes import describe
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.errors import InputError
from finnlike.transformation.importing.open_batch import USUAL_ROWS, Rows, keep_batch_in_squeezes
from finnlike.transformation.type_walk import TypeWalk

Rewrite = Callable[[ModelWrapper], TypeWalk]

_MANY = USUAL_ROWS[0]


def pad_selections(model: ModelWrapper, rewrite: Rewrite) -> None:
    """Gives each NonMaxSuppression a fixed number of rows, and marks spare ones in the outputs.

    `rewrite` brings a model's nodes into their imported form, in place.
    """
    selecting = [node for node in model.graph.node if _selects(node)]
    if not selecting:
        return
    origins = _origins(model)
    for node in selecting:
        node.domain = HOST_DOMAIN
    source = ModelWrapper(model.model, make_deepcopy=True)
    labels = {node.output[0]: describe(node) for node in selecting}
    # For now as outputs too, or one whose rows are only counted would be dropped as unused.
    outputs = [port.name for port in model.graph.output]
    model.graph.output.extend(ValueInfoProto(name=name) for name in labels if name not in outputs)
    padding = _Padding(rewrite(model))
    del model.graph.output[len(outputs) :]

    def refusal(selection: str, reason: str) -> InputError:
        return InputError(
            f"{labels[selection]} selects a varying number of boxes, and {reason}. The host can "
            "only work on each selected box on its own; end the model earlier with --outputs"
        )

    for selection in labels:
        try:
            many = rewrite(_with_rows(source, selection, _MANY))
            if keep_batch_in_squeezes(source, many):
                many = rewrite(_with_rows(source, selection, _MANY))
            one = rewrite(_with_rows(source, selection, 1))
        except InputError as error:
            raise refusal(selection, str(error).partition(";")[0]) from error
        rows, singles = Rows(one, many, [selection]), {n.name: n for n in one.model.graph.node}
        for node in many.model.graph.node:
            if not rows.follow(node, singles.get(node.name)):
                raise refusal(selection, f"{describe(node)} mixes them, or counts on their number")
        for name in (name for name in outputs if selection in origins[name]):
            if len(origins[name]) > 1:
                raise refusal(selection, f"the output {name!r} has those of another node too")
            if place := rows.place(name):
                padding.blank(name, selection, *place)
            elif name not in many.values or not padding.count(
                name, selection, one.values[name], many.values[name]
            ):
                raise refusal(selection, f"the output {name!r} depends on their number")
    padding.finish()


def _selects(node: NodeProto) -> bool:
    return node.op_type == "NonMaxSuppression" and not domain_of(node)


def _origins(model: ModelWrapper) -> dict[str, set[str]]:
    """For each tensor, the selections that it depends on."""
    origins: dict[str, set[str]] = {name: set() for name in edits.tensor_names(model.graph)}
    for node in model.graph.node:
        own = set(node.output if _selects(node) else ())
        for name in filter(None, node.output):
            origins[name] = own.union(*(origins[each] for each in edits.tensors_read(node)))
    return origins


def _with_rows(source: ModelWrapper, selection: str, rows: int) -> ModelWrapper:
    """A copy in which the selection is an input."""
    model = ModelWrapper(source.model, make_deepcopy=True)
    edits.keep_only(model.graph.node, lambda node: selection not in node.output)
    model.graph.input.append(helper.make_tensor_value_info(selection, TensorProto.INT64, [rows, 3]))
    return model


class _Padding:
    """Collects the nodes that make the outputs right for the rows that were really selected."""

    def __init__(self, walk: TypeWalk) -> None:
        self._walk, self._model = walk, walk.model
        self._labels = edits.Names(node.name for node in walk.model.graph.node)
        self._nodes: list[NodeProto] = []
        self._renamed: dict[str, str] = {}
        self._padded: dict[str, tuple[str, str]] = {}  # A selection's rows, and which are real.

    def blank(self, output: str, selection: str, axis: int, run: int) -> None:
        """Overwrites an output's spare rows. Rows take turns along `axis`, `run` indices each."""
        tensor, real = self._walk.type_of(output), self._real(selection)
        rows = np.arange(tensor.shape[axis]) // run % self._rows(selection)
        rows = rows.reshape(-1, *[1] * (len(tensor.shape) - axis - 1))
        filler = np.array(-1 if tensor.dtype.kind in "fi" else 0, tensor.dtype)
        kept = self._add("Gather", real, rows)
        self._add("Where", kept, self._earlier(output), filler, result=output)

    def count(self, output: str, selection: str, alone: Any, together: Any) -> bool:
        """Has an output that counts the rows count only real ones; False if it does more.

        It was folded into a constant: `alone` with one row, and `together` with several.
        """
        full = self._walk.values[output]
        if not alone.shape == together.shape == full.shape:
            return False
        counts = (alone == 1) & (together == _MANY) & (full == self._rows(selection))
        if not (counts | ((alone == together) & (alone == full))).all():
            return False
        ones = self._add("Cast", self._real(selection), to=TensorProto.INT64)
        total = self._add("ReduceSum", ones, keepdims=0)
        total = self._add("Cast", total, to=self._walk.type_of(output).element_type)
        self._add("Where", np.asarray(counts), total, self._earlier(output), result=output)
        return True

    def finish(self) -> None:
        """Adds the nodes. Inside, spare rows select the first box, so indices stay in range."""
        graph = self._model.graph
        ports = [port.name for port in graph.output]
        edits.rename_tensors(graph, self._renamed)
        for port, name in zip(graph.output, ports, strict=True):
            port.name = name
        for selection, (padded, _) in self._padded.items():
            rows = self._renamed.get(selection, selection)
            next(node for node in graph.node if rows in node.output).output[0] = padded
            self._add("Max", padded, np.int64(0), result=rows)
        graph.node.extend(self._nodes)
        edits.sort_nodes(graph)

    def _rows(self, selection: str) -> int:
        return self._walk.type_of(selection).shape[0]

    def _earlier(self, output: str) -> str:
        self._renamed[output] = self._walk.names.fresh(f"{output}_with_spare_rows")
        return self._renamed[output]

    def _real(self, selection: str) -> str:
        if selection not in self._padded:
            padded = self._walk.names.fresh(f"{selection}_padded")
            first = self._add("Gather", padded, np.int64(0), axis=1)
            self._padded[selection] = padded, self._add("Greater", first, np.int64(-1))
        return self._padded[selection][1]

    def _add(self, op_type: str, *operands: ArrayLike, result: str = "", **stated: Any) -> str:
        """An operand is a tensor's name, or a constant."""
        label = self._labels.fresh(f"spare_rows_{op_type}")
        inputs: Sequence[str] = [
            x if isinstance(x, str) else self._walk.add_constant(f"{label}_param", np.asarray(x))
            for x in operands
        ]
        result = result or self._walk.names.fresh(f"{label}_out")
        self._nodes.append(helper.make_node(op_type, inputs, [result], label, **stated))
        return result
