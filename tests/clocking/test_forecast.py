"""The forecast of designs whose delays are round numbers, against sums that are done by hand."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from finnlike.clocking.fifo_places import fifo_places
from finnlike.clocking.forecast import critical_path, require_in_time
from finnlike.clocking.period import ClockError, Period
from finnlike.core.datatype import DataType
from finnlike.custom_ops.pointwise.square_root import SquareRoot
from finnlike.custom_ops.shared.stages import Register, Stage
from finnlike.custom_ops.streams.recurrence import Recurrence
from finnlike.dataflow.design import Design, Layer
from finnlike.devices.families import FAMILIES

ECP5, BYTE = FAMILIES["ecp5"], DataType["UINT8"]
# From one layer to the next is half a wire. Fan-out is free.
DELAYS = replace(ECP5.delays, register=1, wire=2, lut=1, spread=0, shortest=2)
FAMILY = replace(ECP5, delays=DELAYS)


@dataclass(frozen=True, eq=False, kw_only=True)
class Stated(SquareRoot):
    pipeline: tuple = (Stage("nothing", 0, 8, Register.ALWAYS),)
    loop: float = 0

    def stages(self, delays):
        return self.pipeline

    def loops(self, delays):
        return {"counting": self.loop}


def chain(*settings):
    ops = (Stated(elements=1, input_type=BYTE, output_type=BYTE, **each) for each in settings)
    layers = tuple(Layer(f"l{n}", op, (f"s{n}",), (f"s{n + 1}",)) for n, op in enumerate(ops))
    return Design(layers, ("s0",), layers[-1].outputs)


READ = Stage("reading", 3, 8, Register.ALWAYS, launch=4), Stage("choosing", 5, 8, Register.NEVER)
ADD = (Stage("adding", 8, 8, Register.ALWAYS, ripple=1),)
# 4 out of the memory, 5 to choose, 1 to the next layer, 8 to add and 1 for the carry.
ACROSS = chain({"pipeline": READ}, {"pipeline": ADD})


def test_a_path_runs_from_a_register_in_one_layer_to_one_in_the_next():
    path = critical_path(ACROSS, DELAYS)
    assert (path.logic, path.layers) == (19, ("l0", "l1"))
    assert (path.work, path.layer.name) == ("adding", "l1")


@pytest.mark.parametrize(("speed", "mhz"), [(1, 50), (1.5, 75)])
def test_the_period_must_hold_the_path_and_its_register(speed, mhz):
    require_in_time(ACROSS, Period(FAMILY, mhz, speed))
    with pytest.raises(ClockError, match=f"adding in layer l1.* allows at most {mhz} MHz"):
        require_in_time(ACROSS, Period(FAMILY, mhz + 0.1, speed))


def test_a_fifo_parts_two_layers_only_if_the_path_across_them_is_late():
    assert fifo_places(ACROSS, Period(FAMILY, 50)) == {"s0", "s2"}
    assert fifo_places(ACROSS, Period(FAMILY, 51)) == {"s0", "s1", "s2"}


def test_a_loop_within_a_layer_counts():
    path = critical_path(chain({"pipeline": ADD}, {"loop": 30}), DELAYS)
    assert (path.logic, path.work, path.layers) == (30, "counting", ("l1",))


def test_the_body_of_a_composite_counts():
    op = Recurrence(body=ACROSS, steps=2, initial=np.zeros(0, np.int64))
    path = critical_path(Design((Layer("cell", op, ("x",), ("y",)),), ("x",), ("y",)), DELAYS)
    assert (path.logic, path.work, path.layers) == (19, "adding", ("cell",))


def test_ready_runs_back_through_all_layers_until_a_fifo_stops_it():
    design = chain(*[{}] * 60)
    path = critical_path(design, DELAYS)
    assert (path.work, len(path.layers)) == ("the handshake", 60)
    # A LUT of four inputs takes `ready` past three registers at best.
    assert path.logic >= 60 / 3
    fifos = sorted(int(name[1:]) for name in fifo_places(design, Period(FAMILY, 100)))
    assert 1 < np.diff(fifos).max() <= 9 * 3
