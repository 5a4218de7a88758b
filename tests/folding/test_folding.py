import re
from dataclasses import replace

import pytest

from finnlike.clocking.period import ClockError
from finnlike.devices.board import Dram
from finnlike.devices.catalogue import find_board
from finnlike.devices.resources import Resources
from finnlike.errors import InputError
from finnlike.folding.estimates import design_resources
from finnlike.folding.sizing import fold_and_size
from finnlike.folding.solver import Solver
from finnlike.timing.latency import latency
from tests import small_models
from tests.timing.designs import BOARD, dataflow, with_capacity


@pytest.mark.parametrize("shape", small_models.SHAPES)
def test_every_rate_is_met_with_streams_that_agree_on_their_lanes(shape):
    folder = Solver(dataflow(shape()), BOARD)
    for cycles in folder.rates()[::3]:
        design = folder.fold(cycles, 1.0)
        assert design.cycles <= cycles
        for layer in design.layers:
            assert tuple(design.streams[name] for name in layer.inputs) == layer.op.inputs


def pinned(design, name, **folding):
    layers = [
        replace(layer, op=replace(layer.op, **folding), pinned=tuple(map(str.upper, folding)))
        if layer.name == name
        else layer
        for layer in design.layers
    ]
    return replace(design, layers=tuple(layers))


def test_values_set_by_hand_stay_and_widths_that_do_not_divide_are_joined():
    design = dataflow(small_models.mlp((12, 12, 12)))
    design = pinned(pinned(design, "MatrixVector_0", pe=3), "MatrixVector_1", simd=4)
    ops = {layer.name: layer.op for layer in fold_and_size(design, BOARD, 4, 100).layers}
    assert (ops["MatrixVector_0"].pe, ops["MatrixVector_1"].simd) == (3, 4)
    assert sum(name.startswith("WidthConverter") for name in ops) >= 2


def test_value_set_by_hand_that_misses_the_target_is_named():
    design = pinned(dataflow(small_models.mlp()), "MatrixVector_1", pe=1, simd=2)
    with pytest.raises(InputError, match=r"MatrixVector_1 \(from node 'fc2'\) needs at least 48"):
        fold_and_size(design, BOARD, 47, 100)


def test_default_is_as_fast_as_seventy_percent_of_the_board_allows():
    board = with_capacity(BOARD, Resources(lut=4000, ff=8000, bram18=4, dsp=4))
    design = dataflow(small_models.mlp((64, 64, 32, 8)))
    chosen = fold_and_size(design, board, None, 100)
    twice_as_fast = fold_and_size(design, board, chosen.cycles // 2, 100)
    shares = [
        max(board.shares(design_resources(d, board)).values()) for d in (chosen, twice_as_fast)
    ]
    assert shares[0] <= 0.7 < shares[1]


def test_buffers_that_fit_at_no_rate_do_not_drive_the_default_to_the_slowest():
    design = gated()
    board = with_capacity(BOARD, Resources(lut=2_500, ff=40_000, bram18=5, dsp=20))
    chosen = fold_and_size(design, board, None, 100)
    assert board.shares(design_resources(chosen, board))["BRAM_18K"] > 0.7
    assert chosen.cycles < Solver(design, board).rates()[-1] / 4


def test_network_that_fits_no_setting_names_the_resource():
    board = with_capacity(BOARD, Resources(lut=50, ff=8000, bram18=100, dsp=100))
    with pytest.raises(InputError, match=r"needs [\d,]+ LUT, [\d,]+ more than the Pynq-Z1 has"):
        fold_and_size(dataflow(small_models.mlp()), board, None, 100)


def shares(design, board):
    return board.shares(design_resources(design, board))


def gated():
    """The whole image waits for its own average."""
    net = small_models.Net()
    x = net.quant(net.input([1, 8, 32, 32]), bits=8)
    gate = net.quant(net.node("GlobalAveragePool", x))
    return dataflow(net.model(net.conv(net.quant(net.node("Mul", x, gate)), 8)))


def test_fifos_count_against_the_share_that_the_default_may_fill():
    board = with_capacity(BOARD, Resources(lut=9000, ff=18_000, dsp=4))
    chosen = fold_and_size(gated(), board, None, 100)
    fifos = replace(chosen, layers=[each for each in chosen.layers if each.op.op_type == "Fifo"])
    assert shares(fifos, board)["LUT"] > 0.15
    assert 0.5 < max(shares(chosen, board).values()) <= 0.7


def test_a_large_buffer_moves_to_uram_when_block_ram_is_short():
    board = find_board("ZCU104")
    short = with_capacity(board, replace(board.capacity, lut=2500, bram18=2))
    used = [design_resources(fold_and_size(gated(), b, 150_000, 100), b) for b in (board, short)]
    assert used[0].uram == 0
    assert used[1].uram > 0
    assert not short.shortfall(used[1])


def heavy():
    """Two layers with 262,144 bits of weights each."""
    return dataflow(small_models.mlp((256, 256, 256)))


def external(design):
    return sum(layer.op.folding.get("mem_mode") == "external" for layer in design.layers)


SMALL = with_capacity(BOARD, Resources(lut=3000, ff=8000, bram18=20, dsp=4))


def test_weights_leave_the_chip_only_if_they_must():
    assert external(fold_and_size(heavy(), BOARD, 20_000, 100)) == 0
    design = fold_and_size(heavy(), SMALL, 20_000, 100)
    assert external(design) > 0
    assert max(shares(design, SMALL).values()) <= 0.7


def test_the_default_rate_stays_within_the_bandwidth_at_the_clock_that_is_asked_for():
    board = replace(with_capacity(SMALL, replace(SMALL.capacity, bram18=2)), dram=Dram(0.7, 64))
    for clock_mhz, bits_a_cycle in ((50, 67.2), (100, 33.6)):
        design = fold_and_size(heavy(), board, None, clock_mhz)
        assert bits_a_cycle / 2 < design_resources(design, board).bandwidth <= bits_a_cycle
        assert 2 * 262_144 / design.cycles <= bits_a_cycle


def test_the_clock_is_named_if_it_rules_out_the_only_design_that_fits():
    board = with_capacity(SMALL, replace(SMALL.capacity, bram18=2))
    with pytest.raises(ClockError, match="the ring of vectors in layer MatrixVector") as refusal:
        fold_and_size(heavy(), board, None, 200)
    design = fold_and_size(heavy(), board, None, refusal.value.mhz)
    assert not board.shortfall(design_resources(design, board))


@pytest.mark.parametrize("asked", [170, 200])
def test_the_clock_for_another_form_is_the_highest_at_which_one_fits(asked):
    board = with_capacity(SMALL, replace(SMALL.capacity, bram18=2))
    with pytest.warns(UserWarning, match="would fit in another form.*lower the clock") as caught:
        fold_and_size(heavy(), board, 70_000, asked)
    named = float(re.search(r"at most ([\d.]+) MHz", str(caught[0].message))[1])
    design = fold_and_size(heavy(), board, 70_000, named)
    assert not board.shortfall(design_resources(design, board))
    with pytest.warns(UserWarning, match="would fit in another form"):
        fold_and_size(heavy(), board, 70_000, 1.05 * named)


def test_without_external_memory_the_refusal_says_what_is_short_and_by_how_much():
    board = replace(with_capacity(SMALL, replace(SMALL.capacity, bram18=2)), dram=Dram(0, 0))
    with pytest.raises(InputError, match="even at its slowest") as refusal:
        fold_and_size(heavy(), board, None, 100)
    found = re.search(r"([\d,]+) LUT, ([\d,]+) more than", str(refusal.value))
    need, more = (int(number.replace(",", "")) for number in found.groups())
    assert need - more == 3000
    assert need > (2 * 262_144 - 4 * 18_432) / 64


@pytest.mark.parametrize("shape", [small_models.mlp, small_models.residual])
def test_a_latency_target_is_met_beside_the_rate(shape):
    design = dataflow(shape())
    plain = fold_and_size(design, BOARD, 700, 100)
    target = latency(plain) // 2
    quick = fold_and_size(design, BOARD, 700, 100, latency=target)
    assert target * 0.6 < latency(quick) <= target
    assert quick.cycles <= 700


def test_the_latency_that_a_refusal_names_can_be_had():
    design = dataflow(small_models.mlp())
    with pytest.raises(
        InputError, match="be reached: at 100 MHz the target is 3 cycles,"
    ) as refusal:
        fold_and_size(design, BOARD, None, 100, latency=3)
    least = int(re.search(r"takes (\d+)", str(refusal.value))[1])
    assert latency(fold_and_size(design, BOARD, None, 100, latency=least)) <= least
