"""The cells of ONNX's RNN, GRU and LSTM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent._cell_graph import CellGraph

# Each activation's parameters, with their defaults.
_ACTIVATIONS: dict[str, dict[str, float]] = {
    **{name: {} for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh")},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "ThresholdedRelu": {"alpha": 1.0},
}
_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}

# The names of the three tensors from which a GRU ends in `candidate + update * (h - candidate)`.
BLEND = ("update gate", "h", "candidate")


@dataclass(frozen=True)
class _Activation:
    kind: str
    parameters: Mapping[str, float]

    def of(self, graph: CellGraph, role: str, x: str, clip: float | None = None) -> str:
        settings = self.parameters
        if clip is not None:
            x = graph.add(f"clipped {role}", "Clip", x, -clip, clip)
        if self.kind not in ("Affine", "ScaledTanh"):
            return graph.add(role, self.kind, x, shape=None, **settings)
        alpha, beta = settings["alpha"], settings["beta"]
        if self.kind == "Affine":
            return graph.add(role, "Add", graph.add(f"scaled {role}", "Mul", x, alpha), beta)
        x = graph.add(f"bounded {role}", "Tanh", graph.add(f"scaled {role}", "Mul", x, beta))
        return graph.add(role, "Mul", x, alpha)


@dataclass(frozen=True, eq=False)
class _Parameters:
    """The constants of one direction. Arrays have a first axis of gates, in ONNX's order."""

    of_x: Array
    of_h: Array
    x_bias: Array
    h_bias: Array
    peepholes: Array
    activations: Sequence[_Activation]
    stated: Mapping[str, Any]

    @property
    def clip(self) -> float | None:
        return self.stated.get("clip")

    def sums(self, graph: CellGraph, gates: list[int], h: str = "h") -> str:
        of_x = graph.times("weighted input", "x", list(self.of_x[gates]))
        of_h = graph.times("weighted state", h, list(self.of_h[gates]))
        bias = graph.by_unit(list((self.x_bias + self.h_bias)[gates]))
        return graph.add("biased sum", "Add", graph.add("sum", "Add", of_x, of_h), bias)


def standard_cell(
    kind: str,
    stated: Mapping[str, Any],
    constants: Sequence[Array | None],
    direction: int,
    rows: int,
) -> ModelWrapper:
    """The cell of one direction as a model. `constants` are the node's W, R, B and P.

    Raises ValueError for what the specification rules out.
    """
    w, r, b, p = (None if each is None else each[direction] for each in constants)
    assert w is not None
    assert r is not None
    gates, units, count = GATES[kind], r.shape[-1], len(_USUAL[kind])
    biases = np.zeros((2, gates, units)) if b is None else b.reshape(2, gates, units)
    parameters = _Parameters(
        w.reshape(gates, units, -1),
        r.reshape(gates, units, units),
        biases[0],
        biases[1],
        np.zeros((3, units)) if p is None else p.reshape(3, units),
        _activations(kind, stated)[direction * count :][:count],
        stated,
    )
    if len(parameters.activations) < count:
        raise ValueError(f"it needs {count} activations for each direction")
    graph = CellGraph(rows, w.shape[-1], units, "hc" if kind == "LSTM" else "h")
    return graph.model(*_CELLS[kind](graph, parameters))


def _activations(kind: str, stated: Mapping[str, Any]) -> list[_Activation]:
    """The node's activations, for all directions.

    Each takes the next of the stated alphas and betas, if it has such a parameter.
    """
    spelt = {name.lower(): name for name in _ACTIVATIONS}
    values = {key: iter(stated.get(f"activation_{key}", ())) for key in ("alpha", "beta")}
    found = []
    for given in stated.get("activations") or _USUAL[kind] * 2:
        if (name := spelt.get(given.lower())) is None:
            raise ValueError(f"its activations must be among {sorted(_ACTIVATIONS)}, not {given!r}")
        own = {key: next(values[key], default) for key, default in _ACTIVATIONS[name].items()}
        found.append(_Activation(name, own))
    return found


def _rnn(graph: CellGraph, given: _Parameters) -> list[str]:
    return [given.activations[0].of(graph, "next h", given.sums(graph, [0]), given.clip)]


def _gru(graph: CellGraph, given: _Parameters) -> list[str]:
    gating, squashing = given.activations
    gates = gating.of(graph, "gates", given.sums(graph, [0, 1]), given.clip)
    update, reset = graph.parted(gates, (BLEND[0], "reset gate"))
    if given.stated.get("linear_before_reset"):
        of_h = graph.times("weighted state", "h", [given.of_h[2]])
        of_h = graph.add("biased state", "Add", of_h, given.h_bias[2])
        of_x = graph.times("weighted input", "x", [given.of_x[2]])
        total = graph.add("sum", "Add", of_x, graph.add("kept state", "Mul", reset, of_h))
        total = graph.add("biased sum", "Add", total, given.x_bias[2])
    else:
        total = given.sums(graph, [2], graph.add("kept state", "Mul", reset, "h"))
    candidate = squashing.of(graph, BLEND[2], total, given.clip)
    gap = graph.add("gap", "Sub", "h", candidate)
    return [graph.add("next h", "Add", candidate, graph.add("kept gap", "Mul", update, gap))]


def _lstm(graph: CellGraph, given: _Parameters) -> list[str]:
    gating, squashing, showing = given.activations
    roles = ["input gate", "output gate", "forget gate", "candidate"]
    used = [0, 1, 3] if given.stated.get("input_forget") else [0, 1, 2, 3]
    sums, usual = given.sums(graph, used), (gating.kind, squashing.kind) == ("Sigmoid", "Tanh")
    if together := usual and given.clip is None and not given.peepholes.any():
        # One Sigmoid serves all gates, since tanh(x) is 2 * sigmoid(2 * x) - 1.
        gains = np.asarray(graph.by_unit([1 + (gate == 3) for gate in used]))
        shares = graph.add("shares", "Sigmoid", graph.add("scaled sum", "Mul", sums, gains))
        sums = graph.add(
            "gates", "Sub", graph.add("scaled shares", "Mul", shares, gains), gains - 1
        )
    names = [roles[gate] if together else f"sum of the {roles[gate]}" for gate in used]
    parts = dict(zip(used, graph.parted(sums, names), strict=True))

    def gate(number: int, c: str) -> str:
        total, role = parts[number], roles[number]
        if together:
            return total
        if number < 3 and given.peepholes[number].any():
            seen = graph.add(f"peephole of the {role}", "Mul", c, given.peepholes[number])
            total = graph.add(f"whole sum of the {role}", "Add", total, seen)
        return (squashing if number == 3 else gating).of(graph, role, total, given.clip)

    admitting = gate(0, "c")
    keeping = gate(2, "c") if 2 in used else graph.add(roles[2], "Sub", 1.0, admitting)
    kept = graph.add("kept c", "Mul", keeping, "c")
    c = graph.add("next c", "Add", kept, graph.add("added c", "Mul", admitting, gate(3, "c")))
    return [graph.add("next h", "Mul", gate(1, c), showing.of(graph, "shown c", c)), c]


_CELLS: dict[str, Callable[[CellGraph, _Parameters], list[str]]] = {
    "RNN": _rnn,
    "GRU": _gru,
    "LSTM": _lstm,
}
