"""What a recurrent node computes: a cell for each direction, and how its tensors are laid out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.domains import QONNX_DOMAIN, domain_of
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent._quantized_cell import (
    CONSTANTS,
    QUANTIZERS,
    narrow_attribute,
    quantized_cell,
)
from finnlike.core.recurrent._standard_cells import BLEND, GATES, standard_cell

__all__ = ["BLEND", "GATES", "QUANTIZERS", "narrow_attribute"]

STANDARD = frozenset({"GRU", "LSTM", "RNN"})
QUANTIZED = "QuantLSTMCell"
RECURRENT = STANDARD | {QUANTIZED}
# The axis of directions in every output of a standard node.
DIRECTION_AXIS = -3

_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


def is_recurrent(node: NodeProto) -> bool:
    domain = domain_of(node)
    return (domain, node.op_type) == (QONNX_DOMAIN, QUANTIZED) or (
        not domain and node.op_type in STANDARD
    )


def state_positions(node: NodeProto) -> range:
    """The positions of the inputs with the initial states. A standard node may leave them out."""
    if node.op_type == QUANTIZED:
        return range(1, 3)
    return range(5, 7) if node.op_type == "LSTM" else range(5, 6)


def weight_positions(node: NodeProto) -> range:
    return range(3, 11) if node.op_type == QUANTIZED else range(1, 3)


@dataclass(frozen=True, eq=False)
class Direction:
    """One pass over the sequence. Its cell takes `x` and the states, and gives the next states.

    Its methods only move elements, and allow further leading axes, such as one of frames.
    A *run* has the axes (step, row, unit), with the steps in the order in which they are taken.
    """

    cell: ModelWrapper
    number: int | None  # along the node's axis of directions, if it has one
    reverse: bool
    rows_first: bool

    def run_of(self, x: Array) -> Array:
        """The node's first input as a run."""
        x = x.swapaxes(-3, -2) if self.rows_first else x
        return np.flip(x, -3) if self.reverse else x

    def start(self, initial: Array) -> Array:
        """This direction's part of one of the node's initial states."""
        return initial if self.number is None else initial[..., self.number, :, :]

    def share(self, output: int, run: Array) -> Array:
        """This direction's part of one of the node's outputs, from the run of a state.

        Output 0 has all steps, and the others only the last.
        """
        if output:
            y = run[..., -1, :, :]
        else:
            y = np.flip(run, -3) if self.reverse else run
            y = y.swapaxes(-3, -2) if self.rows_first else y
        return y if self.number is None else np.expand_dims(y, DIRECTION_AXIS)

    def states(
        self, xs: Array, starts: Sequence[Array], nudge: Callable[[str, Array], Array] | None = None
    ) -> list[Array]:
        """Runs the cell over the steps of `xs`, and gives the run of each state.

        All arrays have an axis of frames. `nudge` may change any tensor of the cell.
        """
        executor, states, runs = Executor(self.cell), list(starts), []
        nodes = [
            (node, list(node.input), node.output[0])
            for node in self.cell.graph.node
            if not executor.is_constant(node.output[0])
        ]
        values = dict(executor.constants)
        for step in range(xs.shape[1]):
            values.update(zip(executor.input_names, (xs[:, step], *states), strict=True))
            for node, inputs, name in nodes:
                (y,) = executor.run_node(node, [values[each] for each in inputs])
                values[name] = nudge(name, y) if nudge else y
            states = [values[name] for name in executor.output_names]
            runs.append(states)
        return [np.stack(run, axis=1) for run in zip(*runs, strict=True)]


def directions_of(
    node: NodeProto, shape: Sequence[int], constant: Callable[[int], Array | None]
) -> list[Direction]:
    """The directions of an imported node, whose first input has this `shape`.

    `constant` gives the node's inputs by position. Raises ValueError if the node makes no sense.
    """
    stated = attributes(node)
    if node.op_type == QUANTIZED:
        rows_first = bool(stated.get("batch_first"))
        given = [x for x in map(constant, range(3, len(node.input))) if x is not None]
        if len(given) != CONSTANTS:
            raise ValueError(f"it must have {3 + CONSTANTS} inputs")
        cell = quantized_cell(stated, given, shape[0] if rows_first else shape[1])
        return [Direction(cell, None, bool(stated.get("reverse_input")), rows_first)]
    if (reversals := _DIRECTIONS.get(stated.get("direction", "forward"))) is None:
        raise ValueError(f"its direction must be one of {list(_DIRECTIONS)}")
    constants = [constant(position) for position in (1, 2, 3, 7)]
    return [
        Direction(standard_cell(node.op_type, stated, constants, n, shape[1]), n, reverse, False)
        for n, reverse in enumerate(reversals)
    ]


def state_in(output: int) -> int:
    """The number of the state that one of the node's outputs shows."""
    return max(output - 1, 0)


def outputs_of(directions: Sequence[Direction], runs: Sequence[Sequence[Array]]) -> list[Array]:
    """The node's outputs, from each direction's run of each state."""
    outputs = []
    for output in range(len(runs[0]) + 1):
        pairs = zip(directions, runs, strict=True)
        shares = [direction.share(output, run[state_in(output)]) for direction, run in pairs]
        outputs.append(np.concatenate(shares, DIRECTION_AXIS) if shares[1:] else shares[0])
    return outputs
