"""Drawn nodes of every operator, against the executors of those who own its format."""

from itertools import islice

import pytest

from finnlike.transformation.importing.qoperators import _EXPANSIONS
from finnlike.transformation.streamline.translation import TRANSLATORS
from tests.transformation.importing.drawn import MAKERS
from tests.transformation.importing.owners import check

DRAWS = 3


def test_every_operator_is_drawn():
    # Only Brevitas runs that one, as it does in test_brevitas_recurrent.py.
    assert {*TRANSLATORS, *(op_type for _, op_type in _EXPANSIONS)} <= {*MAKERS, "QuantLSTMCell"}


@pytest.mark.parametrize("op_type", sorted(MAKERS))
def test_executor_fabric_and_driver_agree_with_the_owner(op_type):
    outcomes = (check(op_type, seed) for seed in range(10 * DRAWS))
    judged = (done for done in outcomes if done[0].startswith("judged"))
    assert len(list(islice(judged, DRAWS))) == DRAWS
