"""A seeded slice of what `benchmarks/random_networks.py --family deep` runs at length."""

from contextlib import suppress

import numpy as np
import onnxruntime as ort
import pytest

from tests.networks.checks import Refused
from tests.networks.deep.checks import DeepCompiled, sharpness, wrong_numbers
from tests.networks.deep.generator import deep_network
from tests.networks.deep.network import FRAMES


# The last one normalizes a comparison that is nearly always false.
@pytest.mark.parametrize("seed", [700841, 700958])
def test_spoilt_weights_are_noticed_behind_a_softmax_that_masks_win(seed):
    compiled = DeepCompiled(deep_network(seed))
    compiled.check_python()
    assert compiled.check_sabotage()


@pytest.mark.parametrize("seed", [*range(75), 210214])
def test_right_or_refused_and_completed_by_quantize(seed):
    with suppress(Refused):  # Raised only after the refusal and its remedy have been checked.
        DeepCompiled(deep_network(seed)).check_python()


@pytest.fixture(scope="module")
def networks():
    return [deep_network(seed) for seed in range(120)]


def test_onnxruntime_meets_the_reference(networks):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    for net in (net for net in networks if net.form != "qonnx"):
        session = ort.InferenceSession(net.model().SerializeToString(), options)
        feeds = ({name: x[n : n + 1] for name, x in net.frames.items()} for n in range(FRAMES))
        result = np.concatenate([session.run(None, feed)[0] for feed in feeds])
        assert wrong_numbers(net, result) == [], net.seed


def test_the_reference_holds_nearly_all_outputs_tightly(networks):
    assert np.mean([sharpness(net) for net in networks]) > 0.9


def test_an_error_of_a_thousandth_is_noticed(networks):
    outputs = ((net, net.outputs[0]) for net in networks)
    noticed = [bool(wrong_numbers(net, y.plain + 1e-3 * y.size)) for net, y in outputs]
    assert np.mean(noticed) > 0.9
