"""The graph of events."""

import numpy as np

from finnlike.dataflow.series import Series
from finnlike.timing._events import Bound, EventGraph


def test_knots_follow_the_bounds_as_they_are_exchanged():
    rng, graph, steps = np.random.default_rng(0), EventGraph(), Series.counting(1)
    tracks = [graph.add_track(steps, 1, 1) for _ in range(16)]
    for _ in range(200):
        for key in rng.integers(6, size=rng.integers(1, 4)).tolist():
            ends = np.clip(rng.integers(16) + rng.integers(-2, 3, (rng.integers(3), 2)), 0, 15)
            graph.set_group(key, [Bound(tracks[a], steps, tracks[b], steps, 0) for a, b in ends])
        spans = [(x.target.number, x.source.number) for x in graph.all_bounds()]
        free = [n for n in range(16) if not any(low < n <= high for low, high in spans)]
        assert graph.knots() == [max(n for n in free if n <= track) for track in range(16)]
