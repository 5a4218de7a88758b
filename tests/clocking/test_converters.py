"""A wide beat is narrowed in as many steps as the clock asks for."""

import re
from itertools import pairwise

import pytest

from finnlike import build
from finnlike.clocking.period import Period
from finnlike.core.datatype import DataType
from finnlike.dataflow.hardware_op import Port
from finnlike.devices.catalogue import find_board
from finnlike.errors import InputError
from finnlike.folding._converters import converters
from finnlike.report.findings import Findings
from tests import small_models


def widths(lanes, mhz):
    port = Port(DataType["INT8"], 384, lanes[0])
    ops = converters(port, lanes, Period.of(find_board("ECP5-25F"), mhz))
    assert all(a.out_lanes == b.in_lanes for a, b in pairwise(ops))
    return [lanes[0], *(op.out_lanes for op in ops)]


def test_only_a_long_choice_at_a_fast_clock_is_parted():
    assert widths((128, 1, 3), 50) == [128, 1, 3]
    assert widths((1, 128), 150) == [1, 128]
    assert widths((4, 4, 2), 150) == [4, 2]
    first, *between, narrow, last = widths((128, 1, 3), 150)
    assert (first, narrow, last) == (128, 1, 3)
    assert between


def test_a_wide_port_keeps_its_rate_through_the_steps(tmp_path):
    options = {"board": "ECP5-25F", "clock_mhz": 150, "target_cycles": 256, "input_lanes": 128}
    built = build(small_models.mlp((128, 2)), tmp_path, **options, verify="python", quiet=True)
    assert [layer["op"] for layer in built.summary["layers"]].count("WidthConverter") > 1
    assert built.summary["cycles_per_frame"] <= 256


def estimate(folder, model, **options):
    return build(model, folder, board="ECP5-25F", estimate_only=True, quiet=True, **options).summary


@pytest.mark.parametrize("cycles", [61, 200, None])
def test_a_prime_width_that_no_steps_can_narrow_is_avoided(tmp_path, cycles):
    summary = estimate(
        tmp_path, small_models.mlp((127, 61, 43, 7)), clock_mhz=120, target_cycles=cycles
    )
    assert summary["fmax_mhz"] >= 120
    assert summary["fits"]


def test_the_best_clock_of_a_wide_port_is_that_of_its_finest_steps(tmp_path):
    model, options = small_models.mlp((192, 8, 4)), {"input_lanes": 192, "target_cycles": 800}
    with pytest.raises(InputError, match=r"behind an input port.* fewer lanes") as refusal:
        estimate(tmp_path, model, clock_mhz=160, **options)
    best = int(re.search(r"the best clock is (\d+)", str(refusal.value))[1])
    summary = estimate(tmp_path, model, clock_mhz=best, **options)
    assert summary["fmax_mhz"] >= best
    assert Findings(summary).forecast.endswith(", behind an input port")
    for more in (1, 4):
        with pytest.raises(InputError, match="no pipelining reaches"):
            estimate(tmp_path, model, clock_mhz=best + more, **options)
