"""A wide beat is narrowed in as many steps as the clock asks for."""

from itertools import pairwise

from finnlike import build
from finnlike.clocking.period import Period
from finnlike.core.datatype import DataType
from finnlike.dataflow.hardware_op import Port
from finnlike.devices.catalogue import find_board
from finnlike.folding._converters import converters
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
