"""A rate that is printed can be given back as the target."""

import re

import pytest

from finnlike import build
from finnlike.display.rates import rate
from finnlike.errors import InputError
from finnlike.report.closing_lines import answers
from tests import small_models
from tests.transformation.streamline.test_recurrent import recurrent

QUICK = {"estimate_only": True, "quiet": True}


def test_rates_are_rounded_down():
    shown = {
        26_041.67: "26,041",
        99.99: "99.9",
        0.12389: "0.123",
        0.3: "0.3",
        1e8 / 3 * 3: "100,000,000",
    }
    assert {number: rate(number) for number in shown} == shown


def test_the_best_rate_of_a_refusal_builds_and_is_printed_alike(tmp_path):
    with pytest.raises(InputError, match="or raise the clock") as refusal:
        build(small_models.residual(), tmp_path, target_fps=1e9, clock_mhz=101, **QUICK)
    best = re.search(r"best rate is ([\d,]+)", str(refusal.value))[1]
    fps = int(best.replace(",", ""))
    summary = build(
        small_models.residual(), tmp_path, target_fps=fps, clock_mhz=101, **QUICK
    ).summary
    assert summary["frames_per_second"] % 1 > 0.5
    assert answers(summary)["Rate"].startswith(f"{best} frames/s")


def test_a_higher_clock_is_not_advised_for_a_recurrent_layer(tmp_path):
    options = QUICK | {"input_datatype": "INT8"}
    with pytest.raises(InputError, match=r"Recurrence_0.* lower the target\n"):
        build(recurrent("RNN"), tmp_path, target_cycles=1, **options)
    usual = build(recurrent("RNN"), tmp_path, **options).summary["frames_per_second"]
    with pytest.warns(UserWarning, match=f"at 100 MHz it is {int(usual):,} frames/s"):
        fastest_clock = build(recurrent("RNN"), tmp_path, clock_mhz="max", **options).summary
    assert fastest_clock["frames_per_second"] < usual
