"""The estimates of a design, in the report files and under the keys that FINN uses."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_product import MatrixProduct
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.devices.board import Board
from finnlike.devices.resources import Resources
from finnlike.devices.target import Target
from finnlike.folding.estimates import op_resources
from finnlike.folding.models import MODELS, Figures
from finnlike.storage.layout import write_json

_BLOCK_BITS = 18 * 1024


def write_estimate_reports(
    folder: Path, dataflow: Design, design: Design, target: Target, names: Mapping[str, str]
) -> None:
    """Writes FINN's estimate files for `design`, which is the folding of `dataflow`.

    `names` has the layers that go under another name than their own.
    """
    board, model = target.board, MODELS[target.backend]
    figures = model.layers(design, board)
    layers = {names.get(name, name): each for name, each in figures.items()}
    resources = {name: _row(each.op, each.resources) for name, each in layers.items()}
    cells = [
        {k: n for k, n in each.items() if "efficiency" not in k}
        for each in resources.values()
        if each is not None
    ]
    total = _total(cells) if len(cells) == len(resources) else None
    # From before folding, which may fill a grouped layer's matrix up with zeros.
    counts = {
        names.get(layer.name, layer.name): layer_counts(layer.op) for layer in dataflow.layers
    }
    reports = {
        "estimate_layer_cycles": {name: _cycles(each) for name, each in layers.items()},
        "estimate_layer_resources": resources | {"total": total},
        "estimate_layer_config_alternatives": {
            name: [_row(op, model.op_resources(op, board)) for op in _alternatives(each.op)]
            or [resources[name]]
            for name, each in layers.items()
        },
        "op_and_param_counts": counts | {"total": _total(counts.values())},
        "estimate_network_performance": _performance(design, figures, names, target),
    }
    for name, content in reports.items():
        write_json(folder / f"report/{name}.json", content)


def _cycles(layer: Figures) -> int:
    return 0 if isinstance(layer.op, Clamp | Fifo | WidthConverter) else layer.cycles


def _total(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for row in rows:
        total.update(row)
    return {key: float(value) for key, value in total.items()}


def layer_resources(op: HardwareOp, board: Board) -> dict[str, float] | None:
    return _row(op, op_resources(op, board))


def _row(op: HardwareOp, estimate: Resources) -> dict[str, float] | None:
    if not estimate.known:
        return None
    used = estimate.as_report()
    blocks = used["BRAM_18K"]
    return {
        "BRAM_18K": blocks,
        "BRAM_efficiency": min(1, _stored_bits(op) / (blocks * _BLOCK_BITS)) if blocks else 1,
        "LUT": used["LUT"],
        "URAM": used["URAM"],
        "URAM_efficiency": 1,
        "DSP": used["DSP"],
    }


def _stored_bits(op: HardwareOp) -> int:
    """The bits in a layer's main memory."""
    if isinstance(op, MatrixVector | Depthwise):
        return op.weights.size * op.weight_type.bitwidth()
    if isinstance(op, Threshold):
        return op.thresholds.size * op.threshold_type.bitwidth()
    if isinstance(op, Lookup):
        return op.table.size * op.output_type.bitwidth()
    if isinstance(op, Fifo | Reorder):
        return op.depth * op.inputs[0].bits
    return op.inputs[0].beats * op.inputs[0].bits


def _alternatives(op: HardwareOp) -> list[HardwareOp]:
    if isinstance(op, MatrixVector | Depthwise):
        kinds = ("dsp", "lut")
        return [
            op if kind == op.multiplier else replace(op.uncut(), multiplier=kind) for kind in kinds
        ]
    if isinstance(op, Reorder):
        return [replace(op, ram_style=style) for style in ("block", "distributed")]
    return []


def layer_counts(op: HardwareOp) -> dict[str, int]:
    if isinstance(op, Composite):
        inner = _total(layer_counts(layer.op) for layer in op.body.layers)
        return {
            key: int(n) * (op.steps if key.startswith("op_") else 1) for key, n in inner.items()
        }
    if isinstance(op, Threshold):
        return {f"param_threshold_{op.threshold_type.bitwidth()}b": op.thresholds.size}
    if isinstance(op, MatrixProduct):
        narrow, wide = sorted(port.datatype.bitwidth() for port in op.inputs)
        return {f"op_mac_{narrow}bx{wide}b": op.outputs[0].elements * op.terms}
    if not isinstance(op, MatrixVector | Depthwise):
        return {}
    weight_bits = op.weight_type.bitwidth()
    narrow, wide = sorted((op.input_type.bitwidth(), weight_bits))
    columns = op.weights.shape[2] if isinstance(op, MatrixVector) else 1
    return {
        f"op_mac_{narrow}bx{wide}b": op.inputs[0].elements * columns,
        f"param_weight_{weight_bits}b": op.weights.size,
    }


def _performance(
    design: Design, figures: Mapping[str, Figures], names: Mapping[str, str], target: Target
) -> dict[str, float | str]:
    along = dict.fromkeys(design.inputs, 0)
    for layer in design.layers:
        longest = max(along[name] for name in layer.inputs) + _cycles(figures[layer.name])
        along |= dict.fromkeys(layer.outputs, longest)
    critical_path, clock_mhz = max(along.values()), target.clock_mhz
    cycles = MODELS[target.backend].cycles(design)
    slowest = max(figures, key=lambda name: (figures[name].cycles, _cycles(figures[name])))
    return {
        "critical_path_cycles": critical_path,
        "max_cycles": cycles,
        "max_cycles_node_name": names.get(slowest, slowest),
        "estimated_throughput_fps": clock_mhz * 1e6 / cycles,
        "estimated_latency_ns": critical_path * 1000 / clock_mhz,
    }
