"""The registers that are chosen along a row, against trying every choice."""

from itertools import product

import numpy as np
import pytest

from finnlike.clocking.runs import best_cuts, latest_cuts, runs
from finnlike.custom_ops.shared.stages import Register, Stage


def random_row(seed):
    rng = np.random.default_rng(seed)
    kinds = [*rng.choice([*Register, Register.SPARE], rng.integers(1, 9)), Register.ALWAYS]
    return [Stage("", rng.uniform(0, 2), int(rng.integers(1, 99)), kind) for kind in kinds]


def longest(row, cuts):
    ends = np.cumsum([stage.delay for stage in row])[[cut == "1" for cut in cuts]]
    return np.diff(ends, prepend=0).max()


def every_choice(row):
    allowed = {Register.ALWAYS: "1", Register.NEVER: "0"}
    return ["".join(cuts) for cuts in product(*(allowed.get(stage.cut, "01") for stage in row))]


@pytest.mark.parametrize("choose", [best_cuts, latest_cuts])
def test_no_choice_within_the_limit_has_fewer_registers(choose):
    tried = 0
    for seed in range(200):
        row, limit = random_row(seed), 2 + seed % 5
        in_time = [cuts for cuts in every_choice(row) if longest(row, cuts) <= limit]
        if in_time:
            assert choose(row, limit) in in_time
            assert choose(row, limit).count("1") == min(cuts.count("1") for cuts in in_time)
            tried += 1
    assert tried > 50


def test_of_two_places_the_narrower_register_is_taken():
    row = [Stage("", 1, bits) for bits in (500, 20)] + [Stage("", 1, 8, Register.ALWAYS)]
    assert best_cuts(row, 2.5) == "011"
    assert best_cuts([row[1], row[0], row[2]], 2.5) == "101"


def test_a_slow_memory_gets_its_output_register_only_when_it_must():
    hold = Stage("", 0, 8, Register.SPARE, bypassed=5, launch=1)
    row = [Stage("", 1, 8, Register.ALWAYS), hold, Stage("", 3, 8, Register.ALWAYS)]
    assert [best_cuts(row, limit) for limit in (8.5, 7.5)] == ["101", "111"]


@pytest.mark.parametrize(("before", "logic"), [(1, 5), (3, 5), (4, 6)])
def test_a_memory_that_a_counter_addresses_is_read_while_the_data_is_on_its_way(before, logic):
    fetch = Stage("", 1, 8, bypassed=0, beside=3)
    row = [Stage("", before, 8), fetch, Stage("", 2, 8, Register.ALWAYS)]
    assert [run.logic for run in runs(row, "001")] == [logic]
    for choose in (best_cuts, latest_cuts):
        assert choose(row, logic) == "001"
        assert choose(row, logic - 0.5) != "001"


def test_a_run_starts_with_its_registers_own_delay_and_waits_for_its_longest_carry():
    row = [Stage("", 1, 8, launch=4), Stage("", 2, 8, ripple=0.5), Stage("", 3, 8, ripple=0.25)]
    assert [run.logic for run in runs(row, "101")] == [1, 4 + 2 + 3 + 0.5]
    assert [run.logic for run in runs(row, "011")] == [1 + 2 + 0.5, 3 + 0.25]
    for choose in (best_cuts, latest_cuts):
        assert [choose(row, limit) for limit in (6.5, 6.4)] == ["001", "011"]
