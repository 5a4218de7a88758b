"""Whole builds whose constants are outside the bitstream. Verification checks their timing too."""

import numpy as np
import pytest
from onnx import TensorProto

from finnlike import build
from finnlike.backend.hls.cppsim import CppSimulator
from finnlike.backend.hls.project import write_hls
from finnlike.backend.images import ImageMap
from finnlike.builder.source_model import import_source
from finnlike.core.datatype import DataType
from finnlike.core.registry import getCustomOp
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.errors import InputError, VerificationError
from finnlike.report.advice import advice
from finnlike.report.findings import Findings
from finnlike.transformation.lower import LowerToDataflow
from tests.builder.oracle import answers
from tests.custom_ops.random_ops import side_by_side
from tests.small_models import Net, mlp

HOSTED = ("Streamed", "Tiled", "Loaded", "External")
# Three fifths of the 2.1 GB/s of its DDR3, which has 16 bits at 1,050 MT/s.
PYNQ_BYTES_A_SECOND = 0.6 * 2.1e9


def pinned(model, *pins):
    """The dataflow graph, with these attributes on its embeddings and matrices, in order."""
    dataflow = import_source(model).transform(LowerToDataflow())
    with_constants = ("Lookup", "MatrixVector")
    nodes = [node for node in dataflow.graph.node if node.op_type in with_constants]
    nodes = [node for node in nodes if not node.doc_string.startswith("Quant")]
    for node, attributes in zip(nodes, pins, strict=False):
        if "tile" in attributes:
            node.op_type = "StreamedMatrixVector"
        for name, value in attributes.items():
            getCustomOp(node).set_nodeattr(name, value)
    return dataflow


def hosted_layers(built):
    layers = built.summary["layers"]
    return [each for each in layers if each["op"].startswith(HOSTED)]


def wide_cnn(channels):
    net = Net()
    x = net.quant(net.input([1, channels, 4, 4]))
    weights = net.quant(net.constant(net.rng.integers(-99, 99, (channels, channels, 3, 3))), 1, 8)
    return net.model(net.node("Conv", x, weights, pads=[1] * 4))


def test_residual_network_keeps_its_predicted_timing_with_every_kind_of_memory(tmp_path):
    net = Net()
    table = net.quant(net.constant(net.rng.integers(-7, 8, (20, 4)) / 4))
    x = net.node("Gather", table, net.input([1, 4, 3], element_type=TensorProto.INT64))
    x = net.node("Transpose", x, perm=[0, 3, 1, 2], channels=4)
    x = net.add(net.conv(net.conv(x, 6), 4, groups=2), x)
    model = net.model(net.dense(net.node("Flatten", x), 48, 5))
    external = {"mem_mode": "external"}
    pins = external, external | {"tile": 6}, external | {"tile": 12}, {"ram_style": "ultra"}

    built = build(
        pinned(model, *pins), tmp_path / "out", board="KV260_SOM", target_cycles=250, quiet=True
    )
    kinds = ["ExternalLookup", *["StreamedMatrixVector"] * 2, "LoadedMatrixVector"]
    assert [layer["op"] for layer in hosted_layers(built)] == kinds
    assert built.summary["resources"]["URAM"] > 0
    assert [each.rounds for each in ImageMap.read(built.output_dir / "rtl").streams] == [2, 1]
    frames = np.random.default_rng(0).integers(-20, 20, (5, 4, 3))
    for engine in ("cppsim", "rtlsim"):
        np.testing.assert_array_equal(built.run(frames, engine), answers(model, frames))


@pytest.mark.parametrize(
    ("board", "channels", "kinds"),
    [
        ("Pynq-Z1", 64, []),
        ("Pynq-Z1", 384, ["StreamedMatrixVector"]),
        ("ZCU102", 384, []),
    ],
)
def test_weights_stream_in_only_if_they_do_not_fit(tmp_path, board, channels, kinds):
    options = {"board": board, "target_cycles": 300_000, "estimate_only": True, "quiet": True}
    built = build(wide_cnn(channels), tmp_path / "out", **options)
    assert built.summary["fits"]
    assert [layer["op"] for layer in hosted_layers(built)] == kinds
    for layer in hosted_layers(built):
        fetched = 8 * 9 * channels**2 * 16 // layer["folding"]["tile"]
        assert layer["folding"]["tile"] > 1
        assert fetched / layer["cycles"] <= PYNQ_BYTES_A_SECOND * 8 / 100e6


def test_a_prime_number_of_tokens_shares_each_fetch_of_the_weights(tmp_path):
    net = Net()
    weights = net.quant(net.constant(net.rng.integers(-99, 99, (64, 48))), 1, 8)
    model = net.model(net.node("MatMul", net.quant(net.input([1, 47, 64]), 1, 8), weights))
    external = pinned(model, {"mem_mode": "external"})
    built = build(external, tmp_path / "out", board="Pynq-Z1", target_cycles=9000, quiet=True)
    (layer,) = hosted_layers(built)
    assert layer["op"] == "TiledMatrixVector"
    assert 47 % layer["folding"]["tile"]
    frames = np.random.default_rng(0).integers(-128, 128, (3, 47, 64)).astype(np.float32)
    np.testing.assert_array_equal(built.run(frames, "rtlsim"), answers(model, frames))


def test_a_rate_beyond_the_bandwidth_is_answered_with_the_rate_that_it_allows(tmp_path):
    net = Net()
    weights = net.quant(net.constant(net.rng.integers(-99, 99, (64, 64))), 1, 8)
    model = net.model(net.node("MatMul", net.quant(net.input([1, 64]), 1, 8), weights))
    model = pinned(model, {"mem_mode": "external", "PE": 8, "SIMD": 8})
    with pytest.warns(UserWarning, match="GB/s from external memory"):
        built = build(model, tmp_path / "out", target_cycles=64, estimate_only=True, quiet=True)
    # A frame fetches each of 4,096 bytes once.
    best = PYNQ_BYTES_A_SECOND / 4096
    assert (
        f"0.0041 MB from it, which allows at most {best:,.0f} frames/s"
        in advice(Findings(built.summary))[0].finding
    )


def test_embedded_weights_are_not_moved_out_even_if_they_do_not_fit(tmp_path):
    model = pinned(wide_cnn(384), {"mem_mode": "internal_embedded"})
    with pytest.raises(InputError, match="more than the Pynq-Z1 has"):
        build(model, tmp_path / "out", estimate_only=True, quiet=True)


@pytest.mark.parametrize(
    ("board", "pins", "message"),
    [
        ("ECP5-85F", {"mem_mode": "external"}, "the ECP5-85F has no external memory"),
        ("Pynq-Z1", {"ram_style": "ultra"}, "the Pynq-Z1 has no URAM"),
        ("Pynq-Z1", {"mem_mode": "dram"}, "mem_mode must be one of"),
        ("Pynq-Z1", {"mem_mode": "external", "tile": 5}, r"tile must be one of \[1\], not 5"),
    ],
)
def test_impossible_memories_are_refused(tmp_path, board, pins, message):
    with pytest.raises(InputError, match=message):
        build(pinned(mlp(), pins), tmp_path / "out", board=board, estimate_only=True, quiet=True)


def test_c_simulation_reads_a_large_rom_instead_of_compiling_it(tmp_path):
    rng = np.random.default_rng(0)
    weights, x = rng.integers(-8, 8, (200, 100)), rng.integers(-8, 8, (3, 200))
    types = {"input_type": "INT4", "weight_type": "INT4", "output_type": "INT16"}
    types = {name: DataType[each] for name, each in types.items()}
    write_hls(side_by_side([MatrixVector(weights=weights[None], vectors=1, **types)]), tmp_path)
    simulator = CppSimulator(tmp_path)
    np.testing.assert_array_equal(simulator.run([x])[0], x @ weights)

    (rom,) = tmp_path.glob("constants/*.inc")
    rom.write_text("0x1, " * weights.size)
    np.testing.assert_array_equal(simulator.run([x])[0], x @ np.ones_like(weights))
    rom.write_text("0x1, " * (weights.size - 1))
    with pytest.raises(VerificationError, match=f"{rom.name} ends early"):
        simulator.run([x])
