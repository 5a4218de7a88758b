"""A deep network is right, or it is refused and `quantize` makes it buildable."""

import warnings

import numpy as np

from finnlike.errors import InputError
from finnlike.quantization import quantize
from tests.networks.checks import Compiled, require_remedy
from tests.networks.deep.network import FRAMES, OF_SIZE

# No network with at most this `depth` may be refused.
SHALLOW = 3
# The compiler cannot know a tensor's size on these very frames.
_OTHER_FRAMES = 4


@np.errstate(invalid="ignore", over="ignore")
def limits(net):
    """The least and the greatest right value of the output. Both are NaN for a NaN."""
    (y,) = net.outputs
    if y.ends:
        return tuple(
            end + side * 2.0**-21 * np.abs(end) for end, side in zip(y.ends, (-1, 1), strict=True)
        )
    doubt = y.doubt(_OTHER_FRAMES * OF_SIZE * y.size)
    return y.plain - doubt, y.plain + doubt


def wrong_numbers(net, result):
    """A line on them, if the frames without a tie inside the network have any."""
    (y,), (low, high) = net.outputs, limits(net)
    result = result.reshape(low.shape)
    wrong = ~(((low <= result) & (result <= high)) | (np.isnan(low) & np.isnan(result)))
    wrong[net.tied] = False
    if not wrong.any():
        return []
    at = tuple(np.argwhere(wrong)[0].tolist())
    return [
        f"{wrong.mean():.0%} of {y.name} are wrong; {at} is {result[at]:.8g}, "
        f"not {low[at]:.8g} to {high[at]:.8g}, in a tensor of size {y.size:.3g}"
    ]


@np.errstate(invalid="ignore")
def sharpness(net):
    """The share of outputs that are held to a thousandth of their size."""
    (y,), (low, high) = net.outputs, limits(net)
    sharp = ~(high - low > 1e-3 * y.size) | y.masked[:FRAMES]
    sharp[net.tied] = False
    return float(sharp.mean())


class DeepCompiled(Compiled):
    def errors(self, host):
        (result,) = self.outputs(host).values()
        return wrong_numbers(self.net, result)

    def sharpness(self):
        return sharpness(self.net)

    def check_refusal(self, error):
        net = self.net
        if net.may_be_nan and any(f"'{node.name}'" in str(error) for node in net.nodes):
            return
        assert net.depth > SHALLOW, f"needless refusal at depth {net.depth}: {error}"
        require_remedy(net, error)
        with warnings.catch_warnings(action="ignore"):
            completed = quantize(net.model(), net.frames)
        try:
            self.compile(completed)
        except InputError as again:
            raise AssertionError(f"refused even after quantize: {again}") from again
        self.verify()
