"""Drawn nodes of every operator, against the executors of those who own its format."""

import pytest

from finnlike.transformation._importing._qoperators import _EXPANSIONS
from finnlike.transformation.streamline._translation import TRANSLATORS
from tests.import_.drawn_nodes import MAKERS
from tests.import_.owners import check

DRAWS = 4


def test_every_operator_is_drawn():
    assert {*TRANSLATORS, *(op_type for _, op_type in _EXPANSIONS)} <= set(MAKERS)


@pytest.mark.parametrize("op_type", sorted(MAKERS))
def test_executor_fabric_and_driver_agree_with_the_owner(op_type):
    first = sorted(MAKERS).index(op_type)
    outcomes = [check(first + draw * len(MAKERS)) for draw in range(DRAWS)]
    assert any(done[0].startswith("judged") for done in outcomes)
