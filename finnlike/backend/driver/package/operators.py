"""What a generated `host.py` needs beyond NumPy's own functions. Axis 0 counts frames."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


def round_outwards(x: NDArray[Any], beyond: float, *, inclusive: bool) -> Any:
    """Rounds away from zero where the fraction exceeds `beyond`. Adding a half is not exact."""
    whole = np.trunc(x)
    fraction = np.abs(x - whole)
    outwards = fraction >= beyond if inclusive else fraction > beyond
    return whole + np.copysign(outwards.astype(x.dtype), x)


def signs(x: NDArray[Any]) -> Any:
    """+1 from zero upwards, else -1."""
    return (x >= 0).astype(x.dtype) * 2 - 1


def signs_where(x: NDArray[Any], chosen: Any) -> Any:
    return np.where(chosen, signs(x), x)


def count_thresholds(x: NDArray[Any], rows: NDArray[Any], axis: int) -> Any:
    """How many thresholds each element reaches. `rows` are sorted: one, or one for each channel."""
    if len(rows) == 1:
        return np.searchsorted(rows[0], x, "right")
    channels = zip(rows, np.moveaxis(x, axis, 0))
    return np.stack([np.searchsorted(row, values, "right") for row, values in channels], axis)


def pick(x: NDArray[Any], positions: NDArray[Any], filler: Any = None) -> Any:
    """The elements at these positions of each flattened frame. Position -1 is the filler."""
    picked = np.take(x.reshape(len(x), -1), positions, axis=1)
    return picked if filler is None else np.where(positions < 0, filler, picked)


def every_frame(constant: Any, shape: tuple[int, ...], frames: NDArray[Any]) -> Any:
    return np.broadcast_to(constant, (len(frames), *shape))


def small_float(x: NDArray[Any], mantissa_bits: Any, bias: Any, rounder: Callable[..., Any]) -> Any:
    """Rounds to a float format, whose exponent stops falling where the subnormals begin."""
    step = np.exp2(np.maximum(np.frexp(x)[1] - 1, 1 - bias) - mantissa_bits)
    return rounder(x / step) * step


def quotient(a: Any, b: Any) -> Any:
    """The quotient of integers, rounded towards zero."""
    return (a - np.fmod(a, b)) // b


def modulo(a: Any, b: Any) -> Any:
    """The remainder, with the sign of the divisor."""
    rest = np.fmod(a, b)
    return np.where((rest < 0) & (b > 0) | (rest > 0) & (b < 0), rest + b, rest)


def share(x: NDArray[Any], whole: NDArray[Any]) -> Any:
    return np.where(whole > 0, x / whole, x)


def leaky(x: NDArray[Any], slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)


def thresholded(x: NDArray[Any], alpha: float) -> Any:
    return np.where(x > alpha, x, 0)


def elu(x: NDArray[Any], alpha: float, gamma: float = 1) -> Any:
    return gamma * np.where(x < 0, alpha * np.expm1(x), x)


def celu(x: NDArray[Any], alpha: float) -> Any:
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)


def erf(x: NDArray[Any]) -> Any:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def gelu(x: NDArray[Any]) -> Any:
    return x * (erf(x / math.sqrt(2)) + 1) / 2


def gelu_by_tanh(x: NDArray[Any]) -> Any:
    return x * (np.tanh((x + 0.044715 * x**3) * math.sqrt(2 / math.pi)) + 1) / 2


def softplus(x: NDArray[Any]) -> Any:
    return np.logaddexp(0, x)


def softsign(x: NDArray[Any]) -> Any:
    return x / (1 + np.abs(x))


def mish(x: NDArray[Any]) -> Any:
    return x * np.tanh(softplus(x))


def sigmoid(x: NDArray[Any]) -> Any:
    return np.exp(-softplus(-x))


def swish(x: NDArray[Any], alpha: float) -> Any:
    return x * sigmoid(alpha * x)


def hard_sigmoid(x: NDArray[Any], alpha: float, beta: float) -> Any:
    return np.clip(alpha * x + beta, 0, 1)


def hard_swish(x: NDArray[Any]) -> Any:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


def normalized(x: NDArray[Any], axes: tuple[int, ...], epsilon: float, *, centred: bool) -> Any:
    deviations = x - x.mean(axes, keepdims=True) if centred else x
    return deviations / np.sqrt(np.square(deviations).mean(axes, keepdims=True) + epsilon)


def log_softmax(x: NDArray[Any], axis: int) -> Any:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def ranking(x: NDArray[Any], count: int, axis: int, *, largest: bool, last: bool = False) -> Any:
    """The positions of the extreme elements. Of equal ones the first comes first, unless `last`."""
    # A stable sort keeps equal elements in order; flipping before or after it reverses them.
    if largest != last:
        order = x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable")
    else:
        order = np.argsort(x, axis, kind="stable")
    return np.take(np.flip(order, axis) if largest else order, range(count), axis).astype(np.int64)


def product(a: Any, b: Any) -> Any:
    """The matrix product, in float64."""
    return np.matmul(a, b, dtype=np.float64)


def index(given: NDArray[Any], size: Any) -> Any:
    """Indices along an axis of this size: negative ones count from its end, and all are clamped."""
    return np.minimum(np.maximum(np.where(given < 0, given + size, given), 0), size - 1)


def look_up(x: NDArray[Any], positions: NDArray[Any]) -> Any:
    """As `pick`, but each frame has its own positions. One frame of `x` may serve for all."""
    rows = positions.reshape(len(positions), -1)
    return np.take_along_axis(x.reshape(len(x), -1), rows, 1).reshape(positions.shape)


def suppressed(
    boxes: NDArray[Any], scores: NDArray[Any], most: int, overlap: Any, least: Any, *, centred: bool
) -> Any:
    """NonMaxSuppression: rows of batch, class and box, then rows of -1. `least` may be NaN."""
    frames, batches, classes, _ = scores.shape
    first, second = boxes[..., :2], boxes[..., 2:]
    low = first - second / 2 if centred else np.minimum(first, second)
    high = first + second / 2 if centred else np.maximum(first, second)
    overlap, least = (np.broadcast_to(np.ravel(limit), frames) for limit in (overlap, least))
    rows = np.full((frames, batches * classes * most, 3), -1, np.int64)
    filled = [0] * frames
    for frame, batch, kind in np.ndindex(frames, batches, classes):
        own = scores[frame, batch, kind]
        order = np.argsort(-own, kind="stable")
        order = order[~(np.isnan(own) | (own <= least[frame]))[order]]
        for box in _unsuppressed(
            low[frame, batch], high[frame, batch], order, most, overlap[frame]
        ):
            rows[frame, filled[frame]] = batch, kind, box
            filled[frame] += 1
    return rows


def _unsuppressed(
    low: NDArray[Any], high: NDArray[Any], order: NDArray[Any], most: int, overlap: Any
) -> list[int]:
    areas = (high - low).prod(1)
    kept: list[int] = []
    while order.size and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        sides = np.minimum(high[order], high[best]) - np.maximum(low[order], low[best])
        common = np.maximum(sides, 0).prod(1)
        order = order[~(common / (areas[order] + areas[best] - common) > overlap)]
    return kept
