"""A seeded slice of `benchmarks/random_networks.py --family repeats`."""

import pytest

from tests.networks.repeats import SharingCompiled, repeating_network

# The blocks' Softmax takes two tables or three; one block alone shortens its sums.
UNEQUAL = (14, 23)
# The levels of two blocks' thresholds lie 2^26 apart.
FAR_APART = 500_009


@pytest.mark.parametrize("seed", [*range(8), *UNEQUAL, FAR_APART])
def test_shared_blocks_stay_within_the_reference(seed):
    compiled = SharingCompiled(repeating_network(seed))
    compiled.check_python()
    assert compiled.shared == compiled.runs > 0
