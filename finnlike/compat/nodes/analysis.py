"""FINN's analysis passes, on the design as it would be built now."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from finnlike.compat.build_directory.rtlsim_performance import rtlsim_performance
from finnlike.compat.nodes.hardware import Hardware
from finnlike.compat.nodes.kinds import FIFO
from finnlike.compat.nodes.operators import HWCustomOp, design_in
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp, is_custom_op
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.errors import InputError
from finnlike.report.estimates import layer_counts, layer_resources

_ALTERNATIVES: dict[str, dict[str, tuple[str, ...]]] = {
    **{kind: {"resType": ("dsp", "lut")} for kind in ("MVAU", "VVAU")},
    "ConvolutionInputGenerator": {"ram_style": ("block", "distributed", "ultra")},
}


def exp_cycles_per_layer(model: ModelWrapper) -> dict[str, int]:
    """The cycles that each node takes for a frame.

    A node's further layers idle at the design's rate, so they count only where they set it.
    """
    hardware = Hardware(model)
    design, nodes = hardware.folded().design, _by_name(hardware)
    cycles = {layer.name: layer.op.cycles for layer in design.layers}
    whole = {
        name: max(map(cycles.__getitem__, op.facts.layers), default=0) for name, op in nodes.items()
    }
    own = {name: cycles.get(op.facts.layer or "", whole[name]) for name, op in nodes.items()}
    if max(own.values()) < (slowest := max(whole.values())):
        own |= {name: slowest for name in nodes if whole[name] == slowest}
    return own


def res_estimation(
    model: ModelWrapper, fpgapart: str | None = None
) -> dict[str, dict[str, float] | None]:
    """The estimated resources of each node, or None for one without a cost model.

    Buffers and width converters between nodes count once InsertFIFO or InsertDWC shows them.
    """
    hardware = Hardware(ModelWrapper(model.model, make_deepcopy=True)).aim(fpgapart)
    folded, result = hardware.folded(), {}
    for name, op in _by_name(hardware).items():
        parts = [layer_resources(each, folded.target.board) for each in _parts(folded.design, op)]
        result[name] = None if None in parts else _summed([*filter(None, parts)])
    return result


def res_estimation_complete(
    model: ModelWrapper, fpgapart: str | None = None
) -> dict[str, list[dict[str, float] | None]]:
    """Each node's resources with each kind of multiplier or memory that FINN lists for it."""
    hardware, result = Hardware(ModelWrapper(model.model, make_deepcopy=True)), {}
    tried = []
    for choice in range(3):
        for op in hardware.ops:
            for key, values in _ALTERNATIVES.get(op.facts.kind, {}).items():
                op.set_nodeattr(key, values[min(choice, len(values) - 1)])
        tried.append(res_estimation(hardware.model, fpgapart))
    for name, op in _by_name(hardware).items():
        count = max(map(len, _ALTERNATIVES.get(op.facts.kind, {}).values()), default=1)
        result[name] = [each[name] for each in tried[:count]]
    return result


def verify_nodes(model: ModelWrapper) -> dict[str, list[str]]:
    nodes = filter(is_custom_op, model.graph.node)
    return {node.op_type: getCustomOp(node).verify_node() for node in nodes}


def aggregate_dict_keys(res_dict: Mapping[str, Mapping[str, float]]) -> dict[str, float]:
    """The sums over the nodes, of all but the efficiencies."""
    total: dict[str, float] = defaultdict(float)
    for key, value in (item for each in res_dict.values() for item in each.items()):
        if "efficiency" not in key:
            total[key] += value
    return dict(total)


def op_and_param_counts(model: ModelWrapper) -> dict[str, dict[str, int]]:
    hardware = Hardware(model)
    layers = {layer.name: layer.op for layer in design_in(hardware.dataflow).layers}
    return {
        name: dict(sum((Counter(layer_counts(layers[x])) for x in op.facts.layers), Counter()))
        for name, op in _by_name(hardware).items()
    }


def dataflow_performance(model: ModelWrapper) -> dict[str, int | str]:
    hardware = Hardware(model)
    cycles = exp_cycles_per_layer(hardware.model)
    along: dict[str, int] = {}
    for name, op in _by_name(hardware).items():
        longest = max(along.get(each, 0) for each in op.onnx_node.input) + cycles[name]
        along |= dict.fromkeys(op.onnx_node.output, longest)
    return {
        "critical_path_cycles": max(along.values()),
        "max_cycles": max(cycles.values()),
        "max_cycles_node_name": max(cycles, key=cycles.__getitem__),
    }


def throughput_test_rtlsim(
    model: ModelWrapper, clk_ns: float | None = None, batchsize: int = 100
) -> dict[str, float]:
    """The rate and latency that Verilator measures, under the keys of `rtlsim_performance.json`."""
    folded = Hardware(model).folded()
    clock_mhz = 1000 / clk_ns if clk_ns else folded.target.clock_mhz
    return rtlsim_performance(folded.code("rtl"), folded.design, batchsize, clock_mhz)


def _by_name(hardware: Hardware) -> dict[str, HWCustomOp]:
    named = {op.onnx_node.name: op for op in hardware.ops}
    if len(named) < len(hardware.ops):
        raise InputError("some nodes share a name; run GiveUniqueNodeNames first")
    return named


def _parts(design: Design, op: HWCustomOp) -> list[HardwareOp]:
    """The node's layers and the plumbing between them, or the plumbing that it shows."""

    def plumbing(stream: str) -> list[HardwareOp]:
        reader = design.readers.get(stream)
        if reader is None or not isinstance(reader.op, Clamp | Fifo | WidthConverter):
            return []
        return [reader.op, *plumbing(reader.outputs[0])]

    facts = op.facts
    if op.is_plumbing:
        kind = Fifo if facts.kind == FIFO else WidthConverter
        widths = op.get_nodeattr("inWidth"), op.get_nodeattr("outWidth")
        found = (each for each in plumbing(facts.inputs[0].stream) if isinstance(each, kind))
        return [each for each in found if (each.inputs[0].bits, each.outputs[0].bits) == widths]
    own = [layer for layer in design.layers if layer.name in facts.layers]
    leaving = {link.stream for link in facts.outputs}
    inner = (name for layer in own for name in layer.outputs if name not in leaving)
    return [*(layer.op for layer in own), *(each for name in inner for each in plumbing(name))]


def _summed(parts: list[dict[str, float]]) -> dict[str, float]:
    def total(key: str) -> float:
        return sum(part[key] for part in parts)

    def efficiency(key: str, cells: str) -> float:
        filled = sum(part[key] * part[cells] for part in parts)
        return filled / total(cells) if total(cells) else 1

    return {
        "BRAM_18K": total("BRAM_18K"),
        "BRAM_efficiency": efficiency("BRAM_efficiency", "BRAM_18K"),
        "LUT": total("LUT"),
        "URAM": total("URAM"),
        "URAM_efficiency": efficiency("URAM_efficiency", "URAM"),
        "DSP": total("DSP"),
    }
