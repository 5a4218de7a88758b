"""What the summary says of the clock that a design allows."""

from typing import Any

from finnlike.clocking.forecast import likely_path, model_layer_before, untimed
from finnlike.dataflow.design import Design
from finnlike.devices.target import Target
from finnlike.folding.estimates import design_resources
from finnlike.folding.stretch import period_for

_OF_HLS = " It is that of the RTL: Vitis chooses its own pipelines."


def clock_forecast(design: Design, target: Target) -> dict[str, Any]:
    period = period_for(design, target.board, target.clock_mhz)
    luts = design_resources(design, target.board).lut
    path, left_out = likely_path(design, period.delays, luts), untimed(design, period.delays)
    before = model_layer_before(design, path.layer)
    return {
        "fmax_mhz": period.mhz(path.logic),
        "fmax_basis": period.delays.basis + _OF_HLS * (target.backend == "hls"),
        "critical_path": {
            "delay_ns": round(period.nanoseconds(path.logic), 2),
            "work": path.work,
            "layer": path.layer.name,
            **({} if path.layer.origin else {"behind": before.name if before else None}),
            "layers": list(path.layers),
        },
        **({"untimed": left_out} if left_out else {}),
    }
