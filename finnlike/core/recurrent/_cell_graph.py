"""Writes a cell as a small ONNX model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import GraphProto, TensorProto, helper, numpy_helper

from finnlike.core.graph.domains import QONNX_DOMAIN
from finnlike.core.modelwrapper import ModelWrapper

_OPSETS = (helper.make_opsetid("", 13), helper.make_opsetid(QONNX_DOMAIN, 1))


class CellGraph:
    """The graph of a cell, under construction. Its inputs are `x` and the states.

    Each node is named for its role in the cell.
    """

    def __init__(self, rows: int, inputs: int, units: int, states: Sequence[str]) -> None:
        self._graph, self._shapes = GraphProto(name="cell"), dict[str, tuple[int, ...]]()
        self._units = units
        for name, width in (("x", inputs), *((state, units) for state in states)):
            self._shapes[name] = rows, width
            self._graph.input.append(self._typed(name))

    def _typed(self, name: str) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, self._shapes[name])

    def _constant(self, values: ArrayLike, dtype: type = np.float32) -> str:
        array: NDArray[Any] = np.asarray(values, dtype)
        name = f"constant {len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        self._shapes[name] = array.shape
        return name

    def add(
        self,
        role: str,
        op_type: str,
        *operands: str | ArrayLike,
        shape: tuple[int, ...] | None = None,
        **stated: Any,
    ) -> str:
        """Adds a node, and gives the name of its output.

        Operands that are arrays become constants. Unless a shape is given, the node is elementwise.
        """
        inputs = [x if isinstance(x, str) else self._constant(x) for x in operands]
        name, count = role, 1
        while name in self._shapes:
            name, count = f"{role} {count}", count + 1
        domain = QONNX_DOMAIN if op_type == "Quant" else ""
        self._graph.node.append(
            helper.make_node(op_type, inputs, [name], name, None, domain, **stated)
        )
        self._shapes[name] = shape or np.broadcast_shapes(*map(self._shapes.__getitem__, inputs))
        return name

    def times(self, role: str, x: str, gates: Sequence[ArrayLike]) -> str:
        """Adds one product of `x` with the weights of all gates, each of shape (units, inputs).

        In the result, the gates of a unit stand together.
        """
        weights = np.stack(gates, axis=1).reshape(self._units * len(gates), -1).T
        return self.add(role, "MatMul", x, weights, shape=(self._shapes[x][0], weights.shape[1]))

    def by_unit(self, gates: Sequence[ArrayLike]) -> ArrayLike:
        """A constant for each gate, in the order of the result of `times`."""
        return np.stack([np.broadcast_to(each, self._units) for each in gates], axis=1).ravel()

    def parted(self, x: str, roles: Sequence[str]) -> list[str]:
        """Splits a result of `times` into its gates, and gives their names."""
        shape, count = (self._shapes[x][0], self._units), len(roles)
        places = (np.arange(first, count * self._units, count) for first in range(count))
        return [
            self.add(role, "Gather", x, self._constant(place, np.int64), shape=shape, axis=1)
            for role, place in zip(roles, places, strict=True)
        ]

    def model(self, *states: str) -> ModelWrapper:
        graph = self._graph
        graph.output.extend(map(self._typed, states))
        graph.value_info.extend(self._typed(n.name) for n in graph.node if n.name not in states)
        return ModelWrapper(helper.make_model(graph, opset_imports=_OPSETS))
