"""Series in blocks against NumPy on their entries."""

import numpy as np
import pytest

from finnlike.dataflow.loop_nest import Guard, LoopNest, sweep
from finnlike.dataflow.series import Series


def rising(rng, size):
    """Rows that mostly repeat, with a few flaws."""
    jumps = np.resize(rng.integers(0, 4, rng.integers(1, 9)), size)
    jumps[rng.integers(0, size, rng.integers(3))] = rng.integers(0, 40)
    return np.cumsum(jumps) - rng.integers(0, 50)


def blocked(rng, values):
    return Series.of(values).in_blocks(int(min(len(values), rng.choice([1, 3, 4, 8, 12, 999]))))


@pytest.mark.parametrize("seed", range(60))
def test_arithmetic_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 120))
    a, b = rising(rng, size), rising(rng, size)
    x, gaps, level = blocked(rng, a) - blocked(rng, b), a - b, int(rng.choice(a - b))
    assert (x.min(), x.max(), x[-1]) == (gaps.min(), gaps.max(), gaps[-1])
    assert x.equals(Series.of(gaps))
    assert not x.equals(Series.of(gaps + (np.arange(size) == size // 2)))
    floored = np.maximum(gaps, level)
    for found, expected in [
        (x + blocked(rng, b) + 3, a + 3),
        (x // 2, gaps // 2),
        (x.at_least(level), floored),
        (x.at_most(level), np.minimum(gaps, level)),
        (x.raised_to(blocked(rng, b - b[size // 2])), np.maximum(gaps, b - b[size // 2])),
        (x.lowered_to(blocked(rng, b - b[size // 2])), np.minimum(gaps, b - b[size // 2])),
        (x.running_max(level), np.maximum.accumulate(floored)),
        (x.running_max(level, backwards=True), np.maximum.accumulate(floored[::-1])[::-1]),
        (x.running_sum(), np.cumsum(gaps)),
    ]:
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("seed", range(60))
def test_look_ups_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    a, b = (rising(rng, int(rng.integers(1, 120))) for _ in range(2))
    x, y, period = blocked(rng, a), blocked(rng, b), int(np.ptp(a) + rng.integers(2)) or 1
    forever = (a + period * np.arange(-600, 600)[:, None]).ravel()
    assert x.take(y, period).tolist() == forever[b + 600 * len(a)].tolist()
    counts = np.searchsorted(forever, b, "right") - 600 * len(a)
    assert x.count_up_to(y, period).tolist() == counts.tolist()
    assert x.count_up_to(y).tolist() == np.searchsorted(a, b, "right").tolist()
    assert x.count_one(int(b[-1]) // 2) == np.sum(a <= b[-1] // 2)

    start, distance = int(rng.integers(len(a))), int(rng.integers(1, 9))
    rises = (a[distance:] - a[:-distance])[start:]
    rise = int(rises[0]) if len(rises) else 0
    assert x.repeats(start, distance, rise) == np.cumprod(rises == rise).sum()


@pytest.mark.parametrize("seed", range(30))
def test_loops_in_any_blocks(seed):
    rng = np.random.default_rng(seed)
    counts, strides, run = rng.integers(1, 7, 3), rng.integers(-9, 9, 3), rng.integers(0, 9, 2)
    expected = [int(np.dot(i, strides) + x) for i in np.ndindex(*counts) for x in run]
    for block in (1, 2, 5, 6):
        series = Series.swept(counts, strides, run).in_blocks(min(block, len(expected)))
        assert series.tolist() == expected


def test_a_frame_of_equal_rows_is_stored_once():
    pixels = Series.swept([2160, 3840, 27], [120_000, 30, 1])
    later = (pixels + pixels).running_max(50) - pixels
    assert later[-1] == 2159 * 120_000 + 3839 * 30 + 26
    assert later.stored < len(later) // 200


@pytest.mark.parametrize("table", [None, np.array([7, -1, 30])])
def test_any_stretch_of_a_nest_can_be_listed(table):
    nest = LoopNest((4, 3, 5), (20, 6, 1), 2, (Guard((1, 1, 0), -1, 4),), table)
    rows = sweep(nest.counts, (1, 1, 0), -1)
    inner = np.where((rows >= 0) & (rows < 4), sweep(nest.counts, nest.strides, 2), -1)
    entries = [0] if table is None else table
    expected = [-1 if min(entry, x) < 0 else entry + x for entry in entries for x in inner]
    for start, stop in [(0, nest.size), (3, 4), (4, 21), (14, nest.size - 1)]:
        assert nest.positions(start, stop).tolist() == expected[start:stop]
