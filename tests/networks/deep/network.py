"""A deep network under construction, with its values in float64 NumPy.

Bounds as in `tests.networks.network` grow with every layer until they hold anything. So each frame
is computed several times here: once plainly, and then with the random errors that float32 makes and
that docs/exactness.md allows. How far those trials spread tells how sensitive a value is.
"""

from dataclasses import dataclass

import numpy as np

from tests.networks.network import Network

FRAMES, TRIALS = 16, 6
# The manual's figures, written out so that the compiler cannot loosen its own test.
OF_SIZE, OF_STEP, OF_LIMIT, LEAST_MASK = 2.0**-16, 2.0**-12, 2.0**-20, 2.0**26
_FLOAT32 = 2.0**-23
# A few trials do not find the worst case.
_BEYOND_TRIALS = 4


@dataclass(frozen=True, eq=False)
class Tensor:
    """The frames of all trials take the place of the batch axis, the plain trial first."""

    name: str
    values: np.ndarray
    masked: np.ndarray
    ends: tuple | None = None  # of a step: the least and the greatest result that ties allow

    @property
    def shape(self):
        return (1, *self.values.shape[1:])

    @property
    def rank(self):
        return self.values.ndim

    @property
    def plain(self):
        return self.values[:FRAMES]

    @property
    def ordinary(self):
        return self.plain[~self.masked[:FRAMES] & np.isfinite(self.plain)]

    @property
    def size(self):
        return float(np.abs(self.ordinary).max(initial=0))

    @property
    def typical(self):
        return float(np.sqrt(np.mean(self.ordinary**2))) if self.size else 1.0

    def doubt(self, allowance):
        """How far each element of the plain trial may be off."""
        spread = np.abs(self.values.reshape(TRIALS, *self.plain.shape) - self.plain)
        spread = np.nan_to_num(spread, posinf=0).max(axis=0)
        masked, axes = self.masked[:FRAMES], tuple(range(1, self.rank))
        ordinary = _BEYOND_TRIALS * np.where(masked, 0, spread).max(axes, keepdims=True)
        own = np.nan_to_num(np.abs(self.plain), posinf=0) * OF_SIZE
        return np.where(masked, own + _BEYOND_TRIALS * spread, allowance + ordinary)


def in_every_trial(values):
    return np.concatenate([values] * TRIALS)


def single(values):
    """As float32 stores them."""
    return np.asarray(values, np.float32).astype(np.float64)


class DeepNetwork(Network):
    def __init__(self, seed):
        super().__init__(seed)
        self.rng = np.random.default_rng([seed, 1])
        self.dyadic, self.opset = False, self.pick([17, 19, 21])
        self.form = self.pick(["qcdq", "qcdq", "qonnx"])
        self._errors = np.random.default_rng([seed, 2])
        self.depth = 0  # layers that round, or widen the range, without a quantizer after them
        self.ends_in_curve = False
        self.may_be_nan = False  # for some input, which need not be among the frames
        self.tied = np.zeros(FRAMES, bool)  # frames that a tie inside the network leaves open

    def port(self, frames, dtype=np.float32):
        name = f"x{len(self.frames)}"
        self.frames[name] = frames.astype(dtype)
        values = in_every_trial(self.frames[name].astype(np.float64))
        return Tensor(name, values, np.zeros(values.shape, bool))

    def error(self, shape):
        """From -1 to 1, and none in the plain trial."""
        errors = self._errors.uniform(-1, 1, shape)
        errors[:FRAMES] = 0
        return errors

    def rounded(self, name, values, terms=None, masked=False):
        """The result of float32 arithmetic on terms of this total size."""
        terms = np.abs(values) if terms is None else terms
        masked = np.broadcast_to(masked, values.shape)
        flags = masked & ~(np.abs(values) < LEAST_MASK)
        noisy = values + _FLOAT32 * np.nan_to_num(terms, posinf=0) * self.error(values.shape)
        return Tensor(name, np.where(flags, single(values), noisy), masked)

    def perturbed(self, x):
        """The values that a normalization, or a Softmax on the host, may be given."""
        return x.values + np.where(x.masked, 0, OF_SIZE * x.size * self.error(x.values.shape))

    def stepped(self, name, x, function, allowance):
        """For a function that never falls."""
        doubt = x.doubt(allowance)
        values = in_every_trial(function(x.plain))
        ends = function(x.plain - doubt), function(x.plain + doubt)
        return Tensor(name, values, np.zeros(values.shape, bool), ends)

    def inside(self, x):
        """A step that other nodes follow."""
        if x.ends:
            self.tied |= (x.ends[0] != x.ends[1]).reshape(FRAMES, -1).any(axis=1)
        return Tensor(x.name, x.values, x.masked)
