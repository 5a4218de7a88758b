"""A seeded slice of what `benchmarks/random_networks.py` runs at length."""

import numpy as np
import pytest

from tests.networks.checks import Compiled, SideBySide
from tests.networks.generator import random_network


@pytest.mark.parametrize("seed", range(100))
def test_python_stays_within_the_reference_and_passes_verification(seed):
    Compiled(random_network(seed)).check_python()


@pytest.mark.parametrize("seed", range(1000, 1280, 7))
def test_networks_with_the_rarer_operators_and_spellings(seed):
    net = random_network(seed)
    assert net.varied
    Compiled(net).check_python()


RARE = {
    "4-bit codes that the host scales": (703397,),
    "a minimum with a channel whose gain is 2^-22": (603585,),
    "a small value in a wide range": (13528, 30535, 30950),
    "codes of a large scale, which are no mask": (100004, 100614, 100889),
    "a quantizer after a Concat, with few codes in one part": (100653,),
    "a minimum over binary fractions on odd scales": (100796,),
    "exact zeros before a step, under a pool or beside padding": (201635, 300154),
    "a minimum that is nearly always zero": (300937,),
}


@pytest.mark.parametrize("seed", [seed for seeds in RARE.values() for seed in seeds])
def test_rare_networks(seed):
    Compiled(random_network(seed)).check_python()


@pytest.fixture(scope="module")
def networks():
    return [Compiled(random_network(seed)) for seed in range(100, 125)]


def test_ties_blur_few_outputs(networks):
    assert np.mean([each.sharpness() for each in networks]) > 0.85


def test_verification_excuses_no_spoilt_constant(networks):
    assert sum(each.check_sabotage() for each in networks for _ in range(3)) >= 10


def test_verification_goes_on_after_a_tie_whose_level_the_design_cannot_hold():
    # Each frame of this network has one, ahead of the constant that is spoilt.
    assert Compiled(random_network(30493)).check_sabotage()


@pytest.fixture(scope="module")
def designs():
    return SideBySide([Compiled(random_network(seed)).folded() for seed in range(200, 206)])


def test_cpp_agrees(designs, tmp_path):
    assert designs.cpp_faults(tmp_path) == []


def test_rtl_agrees_under_stalls_and_keeps_its_predicted_timing(designs, tmp_path):
    assert designs.rtl_faults(tmp_path) == []
