"""FINN's passes that fold a design, and note its cycles and resources on the nodes."""

import warnings

from finnlike.compat.build_directory.pinning import as_file
from finnlike.compat.nodes.analysis import exp_cycles_per_layer, res_estimation
from finnlike.compat.nodes.hardware import Hardware
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.transformation import Transformation
from finnlike.errors import InputError

_PARALLELISM = ("PE", "SIMD", "parallel_window")


class SetFolding(Transformation):
    """Gives the cheapest folding that meets the target, around what was set by hand."""

    def __init__(
        self,
        target_cycles_per_frame: int = 1000,
        mvau_wwidth_max: int = 36,
        two_pass_relaxation: bool = True,
    ) -> None:
        if target_cycles_per_frame < 1:
            raise InputError(f"the target must be a cycle or more, not {target_cycles_per_frame}")
        if (mvau_wwidth_max, two_pass_relaxation) != (36, True):
            message = "mvau_wwidth_max and two_pass_relaxation have no effect: folding is optimal"
            warnings.warn(message, stacklevel=2)
        self._cycles = int(target_cycles_per_frame)

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model)
        design = hardware.folded(self._cycles).design
        if design.cycles > self._cycles:
            message = (
                f"{self._cycles:,} cycles a frame are out of reach; it takes {design.cycles:,}"
            )
            warnings.warn(message, stacklevel=3)
        entries = as_file(design, list(hardware.nodes), ())
        for node, op in hardware.nodes.items():
            stale = op.get_nodeattr("automatic")
            for attribute in [each for each in op.onnx_node.attribute if each.name in stale]:
                op.onnx_node.attribute.remove(attribute)
            free = entries[node.name].keys() & op.facts.choices.keys() - op.settings().keys()
            chosen = [key for key in _PARALLELISM if key in free]
            for key in chosen:
                op.set_nodeattr(key, entries[node.name][key])
            op.set_nodeattr("automatic", chosen)
        return hardware.model, False


class AnnotateCycles(Transformation):
    """Sets `cycles_estimate` of each hardware node."""

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model)
        cycles = exp_cycles_per_layer(hardware.model)
        for op in hardware.ops:
            op.set_nodeattr("cycles_estimate", cycles[op.onnx_node.name])
        return hardware.model, False


class AnnotateResources(Transformation):
    """Sets `res_estimate` of each hardware node, and the model's `res_total_estimate`."""

    def __init__(self, mode: str, fpgapart: str | None = None) -> None:
        if mode != "estimate":
            raise InputError(f"only the mode 'estimate' exists, not {mode!r}; use `finnlike synth`")
        self._part = fpgapart

    def apply(self, model: ModelWrapper) -> tuple[ModelWrapper, bool]:
        hardware = Hardware(model)
        used = res_estimation(hardware.model, self._part)
        for op in hardware.ops:
            op.set_nodeattr("res_estimate", str(used[op.onnx_node.name]))
        keys = ("BRAM_18K", "LUT", "URAM", "DSP")
        total = {key: sum(each[key] for each in used.values() if each) for key in keys}
        if unknown := [name for name, each in used.items() if each is None]:
            message = f"res_total_estimate leaves out {', '.join(unknown)}, whose cost is unknown"
            warnings.warn(message, stacklevel=3)
        hardware.model.set_metadata_prop("res_total_estimate", str(total))
        return hardware.model, False
