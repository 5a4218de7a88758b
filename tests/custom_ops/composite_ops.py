"""Seeded random composites, with small bodies that are folded at a random rate."""

import numpy as np

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range, type_of
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.elementwise import Elementwise
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.streams.fork import Fork
from finnlike.custom_ops.streams.recurrence import Recurrence
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.loop_nest import LoopNest
from finnlike.dataflow.rewiring import LayerNames
from finnlike.devices.catalogue import find_board
from finnlike.folding._bodies import with_body
from finnlike.folding.solver import Solver


def recurrence(rng):
    """Each state is added to a product of the one before it, the first to one of the input."""
    names, layers, ports = LayerNames([]), [], {}

    def add(op, *inputs):
        op = op.typed(*(Range.of_type(ports[name][0]) for name in inputs))
        layers.append(names.layer(op, inputs))
        outputs = zip(layers[-1].outputs, op.outputs, strict=True)
        ports.update((name, (port.datatype, port.elements)) for name, port in outputs)
        return layers[-1].outputs

    def any_type(most):
        return DataType[f"{rng.choice(['INT', 'UINT'])}{rng.integers(2, most + 1)}"]

    states = [f"state{number}" for number in range(rng.integers(1, 3))]
    ports |= {name: (any_type(9), int(rng.choice([1, 2, 4, 6]))) for name in ("x", *states)}
    flow, nexts = "x", []
    for state in states:
        (datatype, size), (kind, inputs) = ports[state], ports[flow]
        weights = rng.integers(-3, 4, (1, inputs, size))
        matrix = {"weights": weights, "weight_type": DataType["INT3"]}
        (flow,) = add(MatrixVector(vectors=1, input_type=kind, **matrix), flow)
        one, zero = np.ones((1, 2), int), np.zeros(1, int)
        both = {"input_type": ports[flow][0], "other_type": datatype, "function": "add"}
        op = Elementwise(elements=size, factors=one, factor_type=type_of(one), **both)
        (flow,) = add(op, flow, state)
        # The next state may be narrower than its port.
        low, high = (int(end) >> int(rng.integers(2)) for end in (datatype.min(), datatype.max()))
        line = {"factors": one[0, :1], "factor_type": type_of(one), "shift": 1}
        line |= {"offsets": zero, "offset_type": type_of(zero), "low": low, "high": high}
        (flow,) = add(Requantize(elements=size, input_type=ports[flow][0], **line), flow)
        flow, kept = add(Fork(datatype=ports[flow][0], elements=size, branches=2), flow)
        nexts.append(kept)
    if size > 1 and rng.random() < 0.5:  # Its last beats come after its last step.
        (flow,) = add(Reorder.of(LoopNest((size // 2,), (1,)), ports[flow][0], size, 0), flow)

    body = Design(tuple(layers), ("x", *states), (flow, *nexts))
    streamed = tuple(n for n in range(1, len(states) + 1) if rng.random() < 0.4)
    starts = [rng.integers(t.min(), t.max() + 1, size) for t, size in map(ports.get, states)]
    op = Recurrence(
        body=body,
        steps=int(rng.choice([1, 2, 3, 4])),
        initial=np.hstack(starts) * rng.integers(4).clip(max=1),
        streamed=streamed,
        streamed_types=tuple(
            DataType[rng.choice(["BINARY", ports[states[n - 1]][0].name])] for n in streamed
        ),
    )
    solver = Solver(body, find_board("Pynq-Z1"))
    return with_body(op, solver.fold(int(rng.choice(solver.rates())), 1))


def running_mean():
    """Random bodies often saturate. Here each start shows, and so does the sign of each state."""
    nibble, state, mean = (DataType[f"INT{bits}"] for bits in (4, 9, 5))
    one, zero = np.ones((1, 2), int), np.zeros(1, int)
    terms = {"input_type": nibble, "other_type": state, "output_type": DataType["INT10"]}
    add = Elementwise(elements=6, function="add", factors=one, factor_type=type_of(one), **terms)
    line = {"factors": one[0, :1], "factor_type": type_of(one), "shift": 1}
    line |= {"offsets": zero, "offset_type": type_of(zero), "low": -16, "high": 15}
    halve = Requantize(elements=6, input_type=add.output_type, output_type=mean, **line)
    layers = (
        Layer("add", add, ("x", "state"), ("sum",)),
        Layer("halve", halve, ("sum",), ("mean",)),
        Layer("fork", Fork(datatype=mean, elements=6, branches=2), ("mean",), ("y", "next")),
    )
    body = Design(layers, ("x", "state"), ("y", "next"))
    op = Recurrence(body=body, steps=3, initial=np.array([-20, 17, 3, -9, 22, -14]))
    return with_body(op, Solver(body, find_board("Pynq-Z1")).fold(3, 1))
