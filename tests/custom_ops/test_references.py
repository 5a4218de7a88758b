"""The operators' NumPy references against plain formulas in Python's own integers."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from finnlike.core.datatype import DataType
from finnlike.core.integers import Range
from finnlike.custom_ops.matrix._exact_product import ExactProduct
from finnlike.custom_ops.pointwise.requantize import ROUNDINGS
from finnlike.custom_ops.pointwise.square_root import SquareRoot
from finnlike.errors import InputError
from tests.custom_ops import hosted_ops
from tests.custom_ops.corner_ops import halves
from tests.custom_ops.random_ops import MAKERS, any_window, random_frames, random_op


def pieces(frame, length):
    return [frame[start : start + length] for start in range(0, len(frame), length)]


def matrix_vector(op, frame):
    def term(x, w):
        return x == w if op.xnor else x * w

    for vector, matrix in zip(pieces(frame, op.weights.shape[1]), itertools.cycle(op.weights)):
        for column in matrix.T.tolist():
            yield sum(map(term, vector, column))


def matrix_product(op, matrices, rows):
    def entry(block, group, term, column):
        if op.by_columns:
            return matrices[((block * op.columns + column) * op.groups + group) * op.terms + term]
        return matrices[((block * op.terms + term) * op.groups + group) * op.columns + column]

    places = itertools.product(range(op.blocks), range(op.rows), range(op.groups))
    for (block, _, group), row in zip(places, pieces(rows, op.terms), strict=True):
        for column in range(op.columns):
            yield sum(x * entry(block, group, term, column) for term, x in enumerate(row))


def taps_of_each_channel(op, frame):
    for block in pieces(frame, op.taps * op.channels):
        for channel in range(op.channels):
            yield channel, block[channel :: op.channels]


def depthwise(op, frame):
    for channel, taps in taps_of_each_channel(op, frame):
        yield sum(x * w for x, w in zip(taps, op.weights[:, channel].tolist(), strict=True))


def reduce(op, frame):
    for _, taps in taps_of_each_channel(op, frame):
        yield {"sum": sum(taps), "max": max(taps), "argmax": taps.index(max(taps))}[op.function]


def threshold(op, frame):
    for i, x in enumerate(frame):
        c = i % len(op.thresholds)
        yield op.base + sum(x < t if op.falling[c] else x >= t for t in op.thresholds[c].tolist())


def rounded(value, mode):
    sign, half = -1 if value < 0 else 1, Fraction(1, 2)
    return {
        "FLOOR": math.floor(value),
        "CEIL": math.ceil(value),
        "UP": sign * math.ceil(abs(value)),
        "DOWN": math.trunc(value),
        "HALF_UP": sign * math.floor(abs(value) + half),
        "HALF_DOWN": sign * math.ceil(abs(value) - half),
        "HALF_EVEN": round(value),
    }[mode]


def requantize(op, frame):
    for i, x in enumerate(frame):
        c = i // op.repeat % len(op.factors)
        exact = Fraction(x * int(op.factors[c]) + int(op.offsets[c]), 2**op.shift)
        yield min(max(rounded(exact, op.rounding), op.low), op.high)


def elementwise(op, first, second):
    for a, b, (f, g) in zip(first, second, itertools.cycle(op.factors.tolist())):
        yield a * b if op.function == "mul" else a * f + b * g


def lookup(op, frame):
    for index, table in zip(frame, itertools.cycle(op.table.tolist())):
        yield from table[index]


def concat(op, *frames):
    for block in zip(*map(pieces, frames, op.chunks), strict=True):
        yield from itertools.chain(*block)


def window(op, frame):
    image = np.reshape(frame, (*op.image, op.groups, -1))
    loops = (*op.windows, op.groups, *op.size, image.shape[3])
    for row, column, group, i, j, channel in itertools.product(*map(range, loops)):
        y = row * op.stride[0] + i * op.dilation[0] - op.padding[0]
        x = column * op.stride[1] + j * op.dilation[1] - op.padding[1]
        inside = y in range(op.image[0]) and x in range(op.image[1])
        yield image[y, x, group, channel] if inside else op.pad_value


def reorder(op, frame):
    def at(indices, strides):
        return sum(i * stride for i, stride in zip(indices, strides, strict=True))

    guards = pieces(op.guards, len(op.counts) + 2)
    for entry in op.table.tolist() or [0]:
        for indices in itertools.product(*map(range, op.counts)):
            inside = all(0 <= start + at(indices, by) < extent for *by, start, extent in guards)
            position = entry + op.offset + at(indices, op.strides)
            yield frame[position] if inside and entry >= 0 else op.pad_value


def ratio(op, dividends, divisors):
    for a, b in zip(dividends, divisors, strict=True):
        size = 2**op.bits - 1 if abs(a) >= b else abs(a) * 2**op.bits // b
        yield -size if a < 0 else size


def square_root(op, frame):
    return map(math.isqrt, frame)


def shuffle(op, frame):
    for block in pieces(frame, op.lanes):
        yield from (op.pad_value if pick < 0 else block[pick] for pick in op.picks)


def clamp(op, frame):
    for x, low, high in zip(frame, itertools.cycle(op.low), itertools.cycle(op.high)):
        inside = op.digits and low < x < high
        step = 2 ** max(abs(x).bit_length() - op.digits, 0) if inside else 1
        yield min(max(rounded(Fraction(x, step), op.rounding) * step, int(low)), int(high))


def spline(op, frame):
    for x in frame:
        segment, place = divmod(x, 2**op.shift)
        total = 0
        for term in op.coefficients[segment % len(op.coefficients)].tolist()[::-1]:
            total = term + math.floor(total * Fraction(place, 2**op.shift))
        yield total


def recurrence(op, frame, *streamed):
    body, initial, size = op.body, iter(op.initial.tolist()), len(frame) // op.steps
    states = {n: [*itertools.islice(initial, body.streams[n].elements)] for n in body.inputs[1:]}
    states |= {body.inputs[n]: start for n, start in zip(op.streamed, streamed, strict=True)}
    for start in range(0, len(frame), size):
        given = {"x": frame[start : start + size], **states}
        streams = body.reference({name: np.array([values]) for name, values in given.items()})
        result, *nexts = (streams[name][0].tolist() for name in body.outputs)
        states = dict(zip(states, nexts, strict=True))
        yield from result


def unchanged(op, frame):
    return frame


FORMULAS = {
    **{f.__name__: f for f in (matrix_vector, depthwise, reduce, threshold, requantize, clamp)},
    **{
        f.__name__: f
        for f in (elementwise, lookup, concat, window, reorder, shuffle, ratio, square_root)
    },
    **{f.__name__: f for f in (spline, recurrence, matrix_product)},
    **dict.fromkeys(("fork", "width_converter", "fifo"), unchanged),
}


def check(op, formula, inputs):
    frames = zip(*(x.tolist() for x in inputs), strict=True)
    expected = [list(formula(op, *frame)) for frame in frames]
    for output in op.reference(*inputs):
        assert output.tolist() == expected


@pytest.mark.parametrize("kind", MAKERS)
def test_reference_follows_the_formula(kind):
    rng = np.random.default_rng(1)
    for _ in range(25):
        op = random_op(kind, rng)
        check(op, FORMULAS[kind], random_frames(op, rng, 2))


@pytest.mark.parametrize("kind", hosted_ops.MAKERS)
def test_constants_from_the_host_change_no_formula(kind):
    rng = np.random.default_rng(1)
    formula = {"thresholds": threshold, "table": lookup}.get(kind, matrix_vector)
    for _ in range(10):
        op = hosted_ops.MAKERS[kind](rng)
        check(op, formula, random_frames(op, rng, 2))


@pytest.mark.parametrize("kind", MAKERS)
def test_values_stay_in_the_stated_range(kind):
    rng = np.random.default_rng(2)
    for _ in range(25):
        op = random_op(kind, rng)
        bounds = op.output_range(*(Range.of_type(port.datatype) for port in op.inputs))
        output = op.reference(*random_frames(op, rng, 20))[0].reshape(-1, bounds.low.size)
        assert ((bounds.low <= output) & (output <= bounds.high)).all()


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_requantize_rounds_every_tie_as_its_mode_says(rounding):
    check(halves(rounding), requantize, [np.resize(np.arange(-16, 16), (1, 48))])


def test_every_folding_of_a_window_reads_the_same():
    rng = np.random.default_rng(3)
    for _ in range(25):
        op = any_window(rng)
        frames = random_frames(op, rng, 1)
        expected = [list(window(op, frames[0][0].tolist()))]
        assert all(each.reference(*frames)[0].tolist() == expected for each in op.foldings())


@pytest.mark.parametrize(
    ("kind", "other"), [("reorder", "Shuffle"), ("matrix_vector", "MatrixVector")]
)
def test_foldings_of_another_form_give_the_same_values(kind, other):
    rng, seen = np.random.default_rng(5), 0
    for _ in range(60):
        op = random_op(kind, rng)
        *_, last = op.foldings()
        seen += last.op_type == other and last.cycles < min(p.elements for p in op.outputs)
        frames = random_frames(op, rng, 2)
        assert np.array_equal(last.reference(*frames), op.reference(*frames))
    assert seen > 10


@pytest.mark.parametrize("bound", [0, 1, 2047, 2048, 4095, 2**24, 2**24 + 1, 2**53 + 1])
def test_products_are_exact_on_either_side_of_what_each_float_holds(bound):
    matrices = np.array([[[bound - 1, -bound, 0, bound], [1, 0, bound, 0]]]) * (bound > 0)
    vectors = np.array([[[1, 1]], [[-1, -1]], [[1, -1]], [[0, 1]]])
    result = ExactProduct(matrices, 1)(vectors, np.dtype(np.int64))
    assert np.array_equal(result[:, 0], vectors[:, 0] @ matrices[0])


@pytest.mark.parametrize("columns", [6, 7])
def test_products_of_many_vectors_cross_blocks(columns):
    rng = np.random.default_rng(0)
    matrices, vectors = rng.integers(-2, 2, (2, 600, columns)), rng.integers(-1, 2, (500, 2, 600))
    result = ExactProduct(matrices, 1)(vectors.astype(np.int8), np.dtype(np.int16))
    assert np.array_equal(result, np.einsum("vgi,gic->vgc", vectors, matrices))


def test_square_root_is_exact_around_squares_that_floats_cannot_hold():
    op = SquareRoot(elements=6, input_type=DataType["UINT60"])
    check(
        op, square_root, [np.array([[n * n + d for n in (2**30 - 1, 3**18) for d in (-1, 0, 1)]])]
    )


def test_lookup_refuses_an_index_outside_its_table():
    op = random_op("lookup", np.random.default_rng(4))
    rows = op.table.shape[1]
    for index in (rows, -rows - 1):
        with pytest.raises(InputError, match=f"index {index} is outside a table of {rows} rows"):
            op.reference(np.full((1, op.elements), index))


@pytest.mark.parametrize("largest", [1, 64, 127])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_many_products_of_bytes_are_exact_at_their_extremes(dtype, largest):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    vectors = rng.choice([limits.min, 1, limits.max], (2049, 1, 515)).astype(dtype)
    matrices = rng.choice([-largest, largest], (1, 515, 33))
    vectors[0], matrices[..., 0], matrices[..., 1] = limits.max, largest, -largest
    result = ExactProduct(matrices, 255)(vectors, np.dtype(np.int32))
    np.testing.assert_array_equal(result[:, 0], vectors[:, 0].astype(np.int64) @ matrices[0])
