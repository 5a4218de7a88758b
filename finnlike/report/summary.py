"""The contents of `report/summary.json`."""

import json
from collections.abc import Mapping
from typing import Any

from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.repeated_blocks import RepeatedBlocks
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.partition import HostPort, Partition
from finnlike.devices.family import Family
from finnlike.devices.resources import Resources
from finnlike.devices.target import Target
from finnlike.folding.estimates import fifo_bits, shortfall
from finnlike.folding.models import MODELS, Figures
from finnlike.storage import layout

# For a port behind one of these quantizers, the first release stored the scale of the quantizer's
# result in place of that of its input. The summary leaves such a scale out.
_MISSTATED = ("MultiThreshold", "QuantizeLinear", "Trunc")
_HLS_BASIS = (
    "Memories, streams and DSPs are counted from the C++. LUTs and flip-flops are assumed to be "
    "those of the same arithmetic in RTL; only Vitis can count them."
)
_HLS_TIMING = (
    "It is assumed that Vitis reaches II=1 in each loop, with a pipeline as deep as the RTL's."
)


def summarize(
    partition: Partition,
    target: Target,
    latency: int,
    verification: Mapping[str, Mapping[str, int | str]],
    *,
    estimate_only: bool,
) -> dict[str, Any]:
    design, board = partition.design, target.board
    model = MODELS[target.backend]
    figures, cycles = model.layers(design, board), model.cycles(design)
    used = sum((each.resources for each in figures.values()), Resources())
    layers = [_layer(layer, figures[layer.name]) for layer in design.layers]
    is_hls = target.backend == "hls"
    fits = not shortfall(used, board, target.clock_mhz)
    bandwidth = {
        "used": used.bandwidth,
        "available": board.dram.bandwidth(target.clock_mhz),
        "a_frame": round(sum(x.resources.bandwidth * x.op.cycles for x in figures.values())),
    }
    ports = {
        key: [_port(port, name, partition) for port, name in zip(hosts, names, strict=True)]
        for key, hosts, names in (
            ("inputs", partition.inputs, design.inputs),
            ("outputs", partition.outputs, design.outputs),
        )
    }
    return {
        "format": layout.FORMAT,
        "board": board.name,
        "part": board.part.name,
        **({"device": json.loads(board.definition)} if board.definition else {}),
        "clock_mhz": float(target.clock_mhz),
        "target_cycles": target.cycles,
        "target_latency_cycles": target.latency,
        "estimate_only": estimate_only,
        "cycles_per_frame": cycles,
        "frames_per_second": target.clock_mhz * 1e6 / cycles,
        "latency_cycles": latency,
        "resources": used.as_report(),
        "resources_basis": _HLS_BASIS if is_hls else _basis(board.family),
        **({"timing_basis": _HLS_TIMING} if is_hls else {}),
        "unknown_resources": [layer["name"] for layer in layers if layer["resources"] is None],
        "available": board.capacity.as_report(),
        **({"bandwidth": bandwidth} if used.bandwidth else {}),
        "fits": None if fits and not used.known else fits,
        "fifo_bits": fifo_bits(design, target.backend),
        "layers": layers,
        "streams": [_stream(name, design) for name in design.streams],
        "host_ops": sorted({node.op_type for node in (*partition.before, *partition.after)}),
        **ports,
        "verification": dict(verification),
    }


def _basis(family: Family) -> str:
    if stand_in := family.synthesis.stand_in:
        return f"These estimates are rough: they rest on Yosys 0.71's counts for the {stand_in}."
    return "These are predictions of what Yosys 0.71 counts. A vendor's tools will count otherwise."


def _layer(layer: Layer, figures: Figures) -> dict[str, Any]:
    op, used = figures.op, figures.resources
    blocks = {"blocks": op.steps} if isinstance(op, RepeatedBlocks) else {}
    return {
        "name": layer.name,
        "op": op.op_type,
        "source": layer.origin,
        "cycles": figures.cycles,
        "folding": {"depth": op.depth} if isinstance(op, Fifo) else op.folding,
        "resources": used.as_report() if used.known else None,
        **blocks,
    }


def _stream(name: str, design: Design) -> dict[str, Any]:
    port, writer, reader = design.streams[name], design.writers.get(name), design.readers.get(name)
    return {
        "name": name,
        "writer": writer and writer.name,
        "reader": reader and reader.name,
        "datatype": str(port.datatype),
        "lanes": port.lanes,
        "bits": port.bits,
        "beats": port.beats,
    }


def _port(host: HostPort, stream: str, partition: Partition) -> dict[str, Any]:
    entry = {
        "name": host.name,
        "datatype": host.datatype,
        "shape": host.shape,
        "stream": stream,
        "lanes": partition.design.streams[stream].lanes,
    }
    keys = ["scale", "bias", "tensor", "host_nodes", "order"]
    if host.direction == "input":
        keys += ["quantizer", "rounding", "low", "high", "digits", "thresholds", "first"]
    entry |= {key: getattr(host, key) for key in keys}
    for key in ("scale", "bias", "low", "high"):
        if isinstance(values := entry.get(key), list) and len(values) == 1:
            entry[key] = values[0]
    if host.direction == "input" and host.is_of_first_release:
        entry["digits"] = None
        is_fixed_point = host.datatype.startswith("FIXED")
        if is_fixed_point or any(node.op_type in _MISSTATED for node in partition.before):
            entry["scale"] = entry["bias"] = None
    return entry
