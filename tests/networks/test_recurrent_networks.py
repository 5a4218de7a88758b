"""A seeded slice of `benchmarks/random_networks.py --family recurrent`."""

import pytest

from tests.networks.checks import Compiled
from tests.networks.recurrent import recurrent_network

# In these two, a state is zero in all faint frames.
FAINT = (79, 120)


@pytest.mark.parametrize("seed", [*range(8), *FAINT])
def test_python_stays_within_the_reference_and_verification_excuses_no_spoilt_constant(seed):
    compiled = Compiled(recurrent_network(seed))
    compiled.check_python()
    assert any(compiled.check_sabotage() for _ in range(20))
