"""The cell of Brevitas's QuantLSTMCell, which has a quantizer after every operation."""

from collections.abc import Mapping, Sequence
from typing import Any

from finnlike.core.kernels.in_numpy import Array
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent._cell_graph import CellGraph

# In the order of the node's inputs, of which each has three: scale, zero point and bit width.
QUANTIZERS = (
    *("output", "cell_state", "input_acc", "forget_acc", "cell_acc", "output_acc"),
    *("input_sigmoid", "forget_sigmoid", "cell_tanh", "output_sigmoid", "hidden_state_tanh"),
)
_GATES = {"input": "Sigmoid", "forget": "Sigmoid", "cell": "Tanh", "output": "Sigmoid"}
CONSTANTS = 3 * len(_GATES) + 3 * len(QUANTIZERS)


def narrow_attribute(quantizer: str) -> str:
    """The name of the quantizer's attribute `narrow`. Brevitas spells one unlike the others."""
    return f"{quantizer}_narrow_range" if quantizer == "output_sigmoid" else f"{quantizer}_narrow"


def quantized_cell(
    stated: Mapping[str, Any], constants: Sequence[Array], rows: int
) -> ModelWrapper:
    """The cell as a model. `constants` are the node's inputs from the fourth on."""
    units, inputs = constants[0].shape
    graph = CellGraph(rows, inputs, units, "hc")

    def quantized(quantizer: str, x: str, role: str = "") -> str:
        first = 3 * len(_GATES) + 3 * QUANTIZERS.index(quantizer)
        return graph.add(
            role or f"{quantizer} quantizer",
            "Quant",
            x,
            *constants[first : first + 3],
            signed=stated.get(f"{quantizer}_signed", 1),
            narrow=stated.get(narrow_attribute(quantizer), 0),
            rounding_mode=stated.get(f"{quantizer}_rounding_mode", "ROUND"),
        )

    used = [0, 2, 3] if stated.get("cifg") else [0, 1, 2, 3]
    of_x = graph.times("weighted input", "x", [constants[gate] for gate in used])
    of_h = graph.times("weighted state", "h", [constants[4 + gate] for gate in used])
    bias = graph.by_unit([constants[8 + gate] for gate in used])
    sums = graph.add("biased sum", "Add", graph.add("sum", "Add", of_x, of_h), bias)
    names, gates = [list(_GATES)[gate] for gate in used], {}
    for name, total in zip(names, graph.parted(sums, [f"{x} sum" for x in names]), strict=True):
        share = graph.add(f"{name} gate", _GATES[name], quantized(f"{name}_acc", total))
        gates[name] = quantized(f"{name}_{_GATES[name].lower()}", share)
    if "forget" not in gates:
        one = quantized("input_sigmoid", graph.add("one", "Identity", 1.0), "quantized one")
        gates["forget"] = graph.add("forget gate", "Sub", one, gates["input"])

    kept = quantized("cell_state", graph.add("kept c", "Mul", gates["forget"], "c"))
    added = quantized("cell_state", graph.add("added c", "Mul", gates["input"], gates["cell"]))
    c = quantized("cell_state", graph.add("whole c", "Add", kept, added), "next c")
    shown = quantized("hidden_state_tanh", graph.add("shown c", "Tanh", c))
    h = quantized("output", graph.add("gated c", "Mul", gates["output"], shown), "next h")
    return graph.model(h, c)
