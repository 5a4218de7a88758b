"""FINN's twenty steps, and what each stands for among our few stages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from finnlike.compat.build_directory.json_files import one_of
from finnlike.errors import InputError

# Each step, and the saved graph that a build starts from if it starts there.
_STARTS_FROM = {
    "step_qonnx_to_finn": None,
    "step_tidy_up": "imported",
    "step_streamline": "imported",
    "step_convert_to_hw": "streamlined",
    "step_create_dataflow_partition": "dataflow",
    "step_specialize_layers": "dataflow",
    "step_target_fps_parallelization": "dataflow",
    "step_apply_folding_config": "dataflow",
    "step_minimize_bit_width": "design",
    "step_transpose_decomposition": "design",
    "step_generate_estimate_reports": "design",
    "step_hw_codegen": "design",
    "step_hw_ipgen": "design",
    "step_set_fifo_depths": "design",
    "step_create_stitched_ip": "design",
    "step_measure_rtlsim_performance": "design",
    "step_out_of_context_synthesis": "design",
    "step_synthesize_bitfile": "design",
    "step_make_driver": "design",
    "step_deployment_package": "design",
}
STEPS = tuple(_STARTS_FROM)
_CODE_STEPS = STEPS[STEPS.index("step_hw_codegen") :]
# Without these there is no design, so they run whether or not they are asked for.
_ALWAYS = (*STEPS[:5], "step_minimize_bit_width")

OLDER_NAMES = {
    "step_convert_to_hls": "step_convert_to_hw",
    "step_hls_codegen": "step_hw_codegen",
    "step_hls_ipgen": "step_hw_ipgen",
    "step_make_pynq_driver": "step_make_driver",
}

OUTPUT_STEPS = {
    "estimate_reports": "step_generate_estimate_reports",
    "stitched_ip": "step_create_stitched_ip",
    "rtlsim_performance": "step_measure_rtlsim_performance",
    "out_of_context_synth": "step_out_of_context_synthesis",
    "bitfile": "step_synthesize_bitfile",
    "pynq_driver": "step_make_driver",
    "cpp_driver": "step_make_driver",
    "deployment_package": "step_deployment_package",
}


@dataclass(frozen=True)
class VerifyStep:
    step: str
    level: str
    graph: str | None = None  # the saved graph that the level "python" runs


VERIFY_STEPS = {
    "finn_onnx_python": VerifyStep("step_qonnx_to_finn", "python", "imported"),
    "initial_python": VerifyStep("step_tidy_up", "python", "imported"),
    "streamlined_python": VerifyStep("step_streamline", "python", "dataflow"),
    "folded_hls_cppsim": VerifyStep("step_minimize_bit_width", "cppsim"),
    "node_by_node_rtlsim": VerifyStep("step_hw_ipgen", "rtlsim"),
    "stitched_ip_rtlsim": VerifyStep("step_create_stitched_ip", "rtlsim"),
}


def step_name(value: Any, place: str) -> str:
    name: str = one_of(*STEPS, *OLDER_NAMES)(value, place)
    return OLDER_NAMES.get(name, name)


class StepRange:
    """The steps that a configuration asks for.

    `reached` ends at the stop step. `run` also leaves out what an earlier build did.
    """

    def __init__(self, listed: Sequence[str] | None, start: str | None, stop: str | None) -> None:
        listed = STEPS if listed is None else listed
        for key, step in (("start_step", start), ("stop_step", stop)):
            if step is not None and step not in listed:
                raise InputError(f"the {key} {step!r} is not among the steps; add it to them")
        self.reached = listed[: listed.index(stop) + 1] if stop else listed
        if start is not None and start not in self.reached:
            raise InputError(f"the start_step {start!r} comes after the stop_step {stop!r}")
        first = self.reached.index(start) if start else 0
        self.run = self.reached[first:]
        self.starts_from = _STARTS_FROM[start] if start and first else None

    @property
    def write_code(self) -> bool:
        return any(step in _CODE_STEPS for step in self.reached)

    @property
    def run_unasked(self) -> list[str]:
        return [step for step in _ALWAYS if step not in self.reached]
