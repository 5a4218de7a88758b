"""The analysis by rows against the same with an entry for each event, and against simulation."""

import pytest

from finnlike.dataflow import series
from finnlike.folding.fifos import with_fifos
from finnlike.folding.solver import Solver
from finnlike.timing import _earliest, depths, design_events
from finnlike.timing.hls_plan import HlsPlan
from finnlike.timing.latency import first_frame, latency
from tests.builder.image_networks import NETWORKS, model_of, u_net
from tests.custom_ops.schedule_model import simulate
from tests.timing.designs import BOARD, dataflow, keeps_its_rate


def folded(network, height, width, cycles_a_pixel):
    model = model_of(network, height, width)
    return Solver(dataflow(model), BOARD).fold(int(height * width * cycles_a_pixel), 1.0)


def figures(design):
    sized = with_fifos(design)
    plan = HlsPlan(sized)
    rings = {layer.name: layer.op.folding.get("depth") for layer in sized.layers}
    return rings, latency(sized), plan.depths, plan.rings, plan.latency


def cut_into_rows(monkeypatch):
    monkeypatch.setattr(series, "_SHORT", 16)
    monkeypatch.setattr(series, "_FEW_SHORT", 0)
    monkeypatch.setattr(series, "_BLOCK_SCALE", 1)
    monkeypatch.setattr(design_events, "_FEW_STEPS", 0)
    monkeypatch.setattr(_earliest, "_WINDOW", 16)


@pytest.mark.parametrize("network", NETWORKS[:4])
def test_rows_give_the_depths_and_latencies_that_single_events_do(network, monkeypatch):
    monkeypatch.setattr(depths, "_EFFORT", 3_000_000)
    design = folded(network, 12, 6, 5)
    with monkeypatch.context() as patch:
        patch.setattr(_earliest, "repetition", lambda *_: None)
        expected = figures(design)
    cut_into_rows(monkeypatch)
    assert figures(design) == expected


@pytest.mark.parametrize("cycles_a_pixel", [2, 7])
@pytest.mark.parametrize("network", NETWORKS[:5])
def test_skipped_rows_have_the_simulated_handshakes(network, cycles_a_pixel, monkeypatch):
    design = with_fifos(folded(network, 48, 4, cycles_a_pixel))
    cut_into_rows(monkeypatch)
    skipped, skip = [], _earliest._State.skip
    monkeypatch.setattr(_earliest._State, "skip", lambda *a: (skipped.append(a[1]), skip(*a)))
    predicted = {name: times.tolist() for name, times in first_frame(design).items()}
    assert predicted == simulate(design, 1)
    assert sum(each.turns * each.cycles for each in skipped) > design.cycles / 3


def test_a_design_that_is_sized_in_haste_keeps_its_rate(monkeypatch):
    monkeypatch.setattr(depths, "_EFFORT", 200_000)
    monkeypatch.setattr(depths, "_DEAR", 8)
    monkeypatch.setattr(depths, "_MOVES", 20)
    design = with_fifos(folded(u_net, 8, 6, 3))
    assert keeps_its_rate(design)
