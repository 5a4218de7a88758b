"""Layers that share a menu of foldings, against the same layers by themselves."""

import numpy as np
import pytest

from finnlike.core.datatype import DataType
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.dataflow.design import Design, Layer
from finnlike.folding._likeness import constants_of
from finnlike.folding.solver import Solver
from tests.timing.designs import BOARD

INT8 = DataType["INT8"]


def requantizer(rng):
    """Factors that repeat or do not, and offsets with and without low bits."""
    return Requantize(
        elements=130,
        input_type=INT8,
        output_type=INT8,
        factors=np.resize(rng.integers(-128, 128, rng.choice([1, 2, 130])), 130),
        offsets=rng.integers(-16, 16, 130) << rng.choice([0, 3]),
        factor_type=INT8,
        offset_type=INT8,
        shift=7,
        low=-128,
        high=127,
    )


def matrix(rng):
    """Dense or sparse, and with one group or two."""
    shape = (rng.integers(1, 3), 4, 4)
    weights = rng.integers(-128, 128, shape) * (rng.random(shape) < rng.random())
    types = {"input_type": INT8, "weight_type": INT8, "output_type": DataType["INT18"]}
    return MatrixVector(weights=weights, vectors=2, **types)


def candidates_of(ops):
    layers = [Layer(f"layer{n}", op, (f"x{n}",), (f"y{n}",)) for n, op in enumerate(ops)]
    ports = [sum((getattr(x, side) for x in layers), ()) for side in ("inputs", "outputs")]
    return Solver(Design(tuple(layers), *ports), BOARD)._candidates


def offer(candidates):
    numbers = np.arange(len(candidates.cycles))
    ops = [candidates.op(number) for number in numbers]
    constants = [[array.tolist() for array in constants_of(op).values()] for op in ops]
    prices = candidates.cells(numbers).tolist(), candidates._logic.tolist()
    return [op.folding for op in ops], constants, prices


@pytest.mark.parametrize("make", [requantizer, matrix])
def test_sharing_a_menu_changes_no_folding_constant_or_price(make):
    rng = np.random.default_rng(0)
    ops = [make(rng) for _ in range(20)]
    together = candidates_of(ops)
    assert len({each.menu for each in together}) < 16
    for op, shared in zip(ops, together, strict=True):
        assert offer(shared) == offer(*candidates_of([op]))
