"""The error that an operator is said to pass on, against the worst that its formula makes of it."""

from dataclasses import replace

import numpy as np
import pytest

from finnlike.core.integers import Range, divisors
from finnlike.custom_ops.matrix.loaded_matrix_vector import LoadedMatrixVector
from finnlike.transformation.streamline.values.error_flow import inherited_errors
from finnlike.transformation.streamline.values.forms import Stream
from tests.custom_ops.hosted_ops import converted
from tests.custom_ops.random_ops import MAKERS, any_window, pick
from tests.custom_ops.test_references import FORMULAS

DRAWS = 40


def inexact(rng, port):
    """Its errors and its range each repeat with a period of their own."""
    errors, low, high = (rng.uniform(1, 9, pick(rng, divisors(port.elements))) for _ in range(3))
    reach = Range(-(low**2).astype(int), np.resize(high**2, low.size).astype(int))
    return Stream("x", port.datatype, port.elements, reach, errors)


def along(stream, values):
    return np.resize(values, stream.elements)


def of_a_sum(formula, op, streams):
    """Each input's error alone, and then all with the signs that make them add up."""
    alone = np.diag(np.hstack([along(stream, stream.errors) for stream in streams]))
    frames = np.split(alone, np.cumsum([stream.elements for stream in streams[:-1]], dtype=int))
    return np.abs([*formula(op, *frames)]).sum(axis=1)


def of_a_choice(formula, op, streams):
    """All inputs are zero, and are taken for as much more as they may be."""
    op = replace(op, pad_value=0) if hasattr(op, "pad_value") else op
    return np.array([*formula(op, *(along(stream, stream.errors).tolist() for stream in streams))])


def of_a_product(formula, op, streams):
    """The true values lie beyond the ends of the ranges."""
    sides = [
        (x, end, sign) for x in streams for end, sign in ((x.range.low, -1), (x.range.high, 1))
    ]
    pairs = [(along(x, end), along(x, end) + sign * along(x, x.errors)) for x, end, sign in sides]
    moved = (
        np.subtract([*formula(op, true_a, true_b)], [*formula(op, a, b)])
        for a, true_a in pairs[:2]
        for b, true_b in pairs[2:]
    )
    return np.abs([*moved]).max(axis=0)


def unrounded(op, frame):
    for i, x in enumerate(frame):
        yield x * int(op.factors[i // op.repeat % len(op.factors)]) / 2**op.shift


def with_any_weights(op, frame):
    """Those that the host could write to do the most harm."""
    extreme = max(op.weight_type.min(), op.weight_type.max(), key=abs)
    worst = replace(op, weights=np.full(op.weights.shape, int(extreme)))
    return FORMULAS["matrix_vector"](worst, frame)


def drawn(kind, **wanted):
    def make(rng):
        while True:
            op = MAKERS[kind](rng)
            if all(getattr(op, name) == value for name, value in wanted.items()):
                return op

    return make


def writable(rng):
    return converted(drawn("matrix_vector", xnor=0)(rng), LoadedMatrixVector, writable=1)


CASES = {
    "matrix": (drawn("matrix_vector", xnor=0), FORMULAS["matrix_vector"], of_a_sum),
    "writable matrix": (writable, with_any_weights, of_a_sum),
    "depthwise": (MAKERS["depthwise"], FORMULAS["depthwise"], of_a_sum),
    "requantize": (MAKERS["requantize"], unrounded, of_a_sum),
    "add": (drawn("elementwise", function="add"), FORMULAS["elementwise"], of_a_sum),
    "mul": (drawn("elementwise", function="mul"), FORMULAS["elementwise"], of_a_product),
    "sum": (drawn("reduce", function="sum"), FORMULAS["reduce"], of_a_choice),
    "max": (drawn("reduce", function="max"), FORMULAS["reduce"], of_a_choice),
    "concat": (MAKERS["concat"], FORMULAS["concat"], of_a_choice),
    "window": (any_window, FORMULAS["window"], of_a_choice),
    "reorder": (MAKERS["reorder"], FORMULAS["reorder"], of_a_choice),
}


@pytest.mark.parametrize("name", CASES)
def test_no_errors_within_their_bounds_move_a_result_further_than_its_bound(name):
    (make, formula, worst_of), rng, reached = CASES[name], np.random.default_rng(0), 0
    for _ in range(DRAWS):
        op = make(rng)
        streams = [inexact(rng, port) for port in op.inputs]
        worst, bound = worst_of(formula, op, streams), inherited_errors(op, streams)
        assert (worst <= np.resize(bound, worst.size) * (1 + 1e-12)).all()
        reached += worst.max() == pytest.approx(bound.max())
    # A bound that is too wide costs bits, or refuses a model.
    assert reached >= DRAWS / 2
