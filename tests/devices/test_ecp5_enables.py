"""The control gets its own copy of a wide enable, and every register still does the same."""

import random
from copy import deepcopy

import pytest

from finnlike.devices.ecp5_enables import part_enables
from tests.devices.test_ecp5_registers import cell

A, B, FULL, ENABLE, NEXT, LOW, HIGH = range(2, 9)
DATA = 100


def lut(table, output, *inputs):
    return cell("LUT4", {"INIT": table}, dict(zip("ABCD", inputs, strict=False)), {"Z": output})


def register(data, enable, output):
    return cell("TRELLIS_FF", {}, {"DI": data, "CE": enable}, {"Q": output})


def shift_register(bits, *, muxed=False):
    """Its enable also drives a flag, which in turn decides the enable."""
    cells = {"next": lut(0b0110, NEXT, ENABLE, B), "full": register(NEXT, A, FULL)}
    if muxed:
        cells |= {"low": lut(0b0110, LOW, FULL, A), "high": lut(0b0111, HIGH, FULL, A)}
        cells["enable"] = cell("PFUMX", {}, {"BLUT": LOW, "ALUT": HIGH, "C0": B}, {"Z": ENABLE})
    else:
        cells["enable"] = lut(0b0110, ENABLE, FULL, A)
    for n in range(bits):
        cells[f"data{n}"] = register(DATA + n - 1 if n else B, ENABLE, DATA + n)
    return cells


def parted(cells):
    module = {"attributes": {}, "ports": {}, "netnames": {}, "cells": deepcopy(cells)}
    part_enables({"modules": {"top": module}})
    return module["cells"]


def states(cells):
    """What the registers hold in each cycle, for random inputs."""
    pins = [({p: bit for p, (bit,) in x["connections"].items()}, x) for x in cells.values()]
    functions = {own["Z"]: (own, each) for own, each in pins if "Z" in own}
    registers = [own for own, _ in pins if "Q" in own]
    held, draw = dict.fromkeys((own["Q"] for own in registers), 0), random.Random(0)

    def value(bit):
        if bit not in functions:
            return held[bit]
        own, each = functions[bit]
        if each["type"] == "PFUMX":
            return value(own["ALUT" if value(own["C0"]) else "BLUT"])
        return each["parameters"]["INIT"] >> value(own["A"]) + 2 * value(own["B"]) & 1

    for _ in range(200):
        held |= {A: draw.getrandbits(1), B: draw.getrandbits(1)}
        held |= {own["Q"]: value(own["DI"]) for own in registers if value(own["CE"])}
        yield dict(held)


@pytest.mark.parametrize(("muxed", "copies"), [(False, 1), (True, 3)])
def test_the_control_leaves_a_wide_enable_and_nothing_else_changes(muxed, copies):
    before = shift_register(40, muxed=muxed)
    after = parted(before)
    assert len(after) == len(before) + copies
    assert after["next"]["connections"]["A"] != [ENABLE]
    assert all(after[name] == before[name] for name in before if name != "next")
    assert [*states(after)] == [*states(before)]
    assert {state[DATA + 39] for state in states(before)} == {0, 1}


def test_a_multiplexer_keeps_luts_of_its_own():
    muxes = (x for x in parted(shift_register(40, muxed=True)).values() if x["type"] == "PFUMX")
    assert len({x["connections"][pin][0] for x in muxes for pin in ("ALUT", "BLUT")}) == 4


def test_a_narrow_enable_stays_as_it_is():
    assert parted(shift_register(8)) == shift_register(8)
