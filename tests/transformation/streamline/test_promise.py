"""The bounds of docs/exactness.md, against float64, where the first 30 bits do not meet them.

Small data in a wide type is such a case. So few roundings come close to their worst.
"""

import numpy as np
import pytest

from finnlike.errors import InputError
from tests.core.graphs import model_of, noise
from tests.transformation.streamline.compiling import Compiled, quant

OF_SIZE, OF_LEVEL = 2.0**-16, 2.0**-12
CHANNELS = 4
# Usual frames: a sixteenth of the 4,096 codes that a wider type is taken to use.
X = np.rint(noise(4000, CHANNELS).astype(float) * 256)
GAINS = np.float32([0.0213, 0.0195, 0.0146, 0.0371])
BIASES = noise(CHANNELS, seed=1)
MIXING = np.float32([[1, 0, 0, 1], [1, 1, 0, 0], [0, -1, 1, 0], [0, 0, 1, -1]])
FRONT = "g = Mul(x, gains)\n s = Add(g, biases)\n r = Relu(s)\n m = MatMul(r, mixing)\n"
MIXED = np.maximum(X * GAINS + BIASES, 0) @ MIXING
WIDTHS = (24, 32)


def results(body, bits, **constants):
    constants |= {"gains": GAINS, "biases": BIASES, "mixing": MIXING}
    model = model_of(f"float[1,{CHANNELS}] x", FRONT + body, **constants)
    return Compiled(model, f"INT{bits}").unverified(X)


@pytest.mark.parametrize("bits", WIDTHS)
def test_an_output_is_within_its_share_of_the_size(bits):
    error = np.abs(results("y = Identity(m)", bits) - MIXED).max()
    assert error <= OF_SIZE * np.abs(MIXED).max()


@pytest.mark.parametrize("bits", WIDTHS)
def test_a_level_is_wrong_only_within_its_share_of_a_step(bits):
    scale = np.float32(0.37)
    levels, real = np.rint(results(quant("m", "y", scale, 8), bits) / scale), MIXED / scale
    assert np.abs(levels - np.clip(real, -128, 127)).max() <= 0.5 + OF_LEVEL


def one_step(kind, size):
    """From a state of zero to one of about this size. All gates have the same weights."""
    mixing = np.tile(MIXING, (4 if kind == "LSTM" else 1, 1))[None]
    body = f"t = Unsqueeze(x, first)\n all, y = {kind}<hidden_size = 4>(t, w, r)"
    weights = {"w": mixing * np.float32(size / 256), "r": mixing / 4}
    return Compiled(model_of("float[1,4] x", body, opset=14, first=[0], **weights), "INT32")


@pytest.mark.parametrize("size", [2.0**-14, 0])
def test_a_faint_state_is_within_its_share_of_its_own_size(size):
    wanted = np.tanh(X @ MIXING.T * size / 256)
    error = np.abs(one_step("RNN", size).unverified(X).reshape(X.shape) - wanted).max()
    assert error <= (OF_SIZE * np.abs(wanted).max() or OF_SIZE)


@pytest.mark.parametrize("size", [2.0**-18, 2.0**-22])
@pytest.mark.parametrize("kind", ["RNN", "LSTM"])
def test_a_state_that_the_roundings_of_its_gates_would_drown_is_refused(kind, size):
    with pytest.raises(InputError, match=rf"\({kind}\) cannot become hardware.*too faint"):
        one_step(kind, size)
