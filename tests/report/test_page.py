"""`report/index.html` as a browser shows it, against the generated RTL and the saved graph."""

import json
import re
import shutil

import onnx
import pytest

from finnlike import build
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp
from finnlike.report.page import html_page
from finnlike.transformation.streamline import Streamline
from tests import small_models
from tests.report.browser import look_at

HOSTILE = '"><img src=x onerror=alert(1)></title></svg><script>' + "long/" * 40
SYNTHESIS = {
    "tool": "Yosys 0.71",
    "resources": {"LUT": 26_600, "FF": 7, "BRAM_18K": 0, "URAM": 0, "DSP": 0},
    "fits": True,
    "fmax_mhz": 87.5,
    "critical_path": {"logic_ns": 3.2, "routing_ns": 8.2, "layers": ["shell", "MatrixVector_0"]},
    "bitstream": None,
}


def hostile():
    net = small_models.Net()
    x = net.quant(net.input([1, 4], HOSTILE))
    return net.model(net.node("Softmax", net.dense(x, 4, 4, name=HOSTILE + "!"), name="last"))


def normalized():
    """Its square has two streams between the same two layers."""
    net = small_models.Net()
    x = net.node("LayerNormalization", net.quant(net.input([1, 8])), net.constant([1] * 8))
    return net.model(net.dense(net.quant(x), 8, 2))


def hosted():
    model = ModelWrapper(small_models.mlp((64, 64, 64))).transform(Streamline())
    first, second = map(getCustomOp, model.get_nodes_by_op_type("MatrixVector"))
    first.set_nodeattr("mem_mode", "external")
    second.set_nodeattr("ram_style", "ultra")
    return model


MODELS = {
    "normalized": (normalized, 64),
    "mlp": (small_models.mlp, 20),
    "inception": (small_models.inception, 150),
    "u_net": (small_models.u_net, 200),
    "hostile": (hostile, 16),
}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = tmp_path_factory.mktemp("reports")
    for name, (model, cycles) in MODELS.items():
        verify = "python" if name == "mlp" else "none"
        build(model(), work / name, target_cycles=cycles, verify=verify, quiet=True)
        # Away from all other files.
        shutil.copyfile(work / name / "report/index.html", work / f"{name}.html")
    build(
        hosted(),
        work / "hosted",
        board="ZCU104",
        target_cycles=1024,
        estimate_only=True,
        quiet=True,
    )
    shutil.copyfile(work / "hosted/report/index.html", work / "hosted.html")
    (work / "measured.html").write_text(html_page(summary_of(work, "mlp"), SYNTHESIS), "utf-8")
    return work


@pytest.fixture(scope="module")
def seen(work):
    pages = {name: (work / f"{name}.html", 1200) for name in (*MODELS, "measured", "hosted")}
    pages |= {f"{name}_on_a_phone": (work / f"{name}.html", 390) for name in MODELS}
    return look_at(pages, work)


def summary_of(work, name):
    return json.loads((work / name / "report/summary.json").read_text())


def hardware_nodes(work, name):
    graph = onnx.load(work / name / "intermediate_models/design.onnx").graph
    return [node for node in graph.node if node.domain == "finnlike.hardware"]


@pytest.mark.parametrize("name", [*MODELS, "hosted", *(f"{name}_on_a_phone" for name in MODELS)])
def test_page_stands_alone_and_nothing_overlaps(seen, name):
    faults = ("foreign", "deadLinks", "overflow", "collisions", "cutOff")
    assert {key: seen[name][key] for key in faults if seen[name][key]} == {}


def test_cards_give_the_answers(seen):
    # 12 x 12 weights in at most 20 cycles: 8 multipliers take 18.
    fits, rate, _, verified = seen["mlp"]["cards"]
    assert (fits[:4], rate, verified) == ("Fits", "5,555,555 frames/s", "Partly verified")
    assert seen["u_net"]["cards"][3] == "Not verified"
    assert seen["mlp"]["outlined"] == ["MatrixVector_0"]


@pytest.mark.parametrize("name", ["inception", "u_net"])
def test_graph_has_every_layer_width_and_fifo(seen, work, name):
    nodes, page = hardware_nodes(work, name), seen[name]
    drawn = [node for node in nodes if node.op_type not in ("Fifo", "WidthConverter")]
    assert [box[0] for box in sorted(page["boxes"]) if box[1] not in ("input", "output")] == sorted(
        node.name for node in drawn
    )
    assert len(page["wires"]) == sum(len(node.output) for node in drawn) + 1

    fifos = (node for node in nodes if node.op_type == "Fifo")
    depths = [onnx.helper.get_node_attr_value(node, "depth") for node in fifos]
    badges = [text for wire in page["wires"] for text in wire if text.startswith("FIFO")]
    assert len(set(depths)) > 1
    assert sorted(badges) == sorted(f"FIFO {depth}" for depth in depths)

    rtl = (work / name / "rtl/finn_design.sv").read_text()
    bits = {stream: int(top) + 1 for top, stream in re.findall(r"\[ *(\d+):0\] +(\w+)_data", rtl)}
    written = [nodes[0].input[0], *(stream for node in drawn for stream in node.output)]
    shown = [int(re.match(r"\d+", wire[1])[0]) for wire in page["wires"]]
    assert sorted(shown) == sorted(bits[stream] for stream in written)


def test_bars_show_cycles_against_the_target(seen, work):
    cycles = {
        layer["name"]: layer["cycles"] / 150 for layer in summary_of(work, "inception")["layers"]
    }
    assert seen["inception"]["cycleBars"] == pytest.approx(cycles, abs=0.01)


def test_click_on_a_layer_leads_to_its_row(seen):
    assert seen["mlp"]["clicked"] == "MatrixVector_0"


def test_every_source_node_has_its_place(seen):
    rows = seen["mlp"]["rows"]["nodes"]
    fate = {line.split()[1]: became for nodes, _, became in rows for line in nodes.split("\n")}
    assert fate.keys() == {node.name for node in small_models.mlp().graph.node}
    assert fate["q0"] == "The host, before the fabric"
    assert fate["Quant_1"] == fate["fc1"] == "MatrixVector_0"
    assert fate["fc3"] == "MatrixVector_2"
    assert seen["hostile"]["rows"]["nodes"][-1][::2] == [
        "Softmax last",
        "The host, after the fabric",
    ]


def test_uram_and_external_memory_have_their_rows(seen):
    page = seen["hosted"]
    rows = {row[0]: row[1:3] for row in page["rows"]["resources"]}
    # 64 x 64 weights of 4 bits in 1,024 cycles of 10 ns, through three ports of 128 bits.
    assert rows["External memory"] == ["0.2 GB/s", "4.8 GB/s"]
    assert rows["URAM"] == ["1", "96"]
    assert [box[0] for box in page["boxes"] if "DRAM" in box[1]] == ["MatrixVector_0"]
    assert "1 layer in external memory; the constants of 1 layer to load" in page["text"]
    assert "It meets the target" in page["text"]
    assert not {"URAM", "External memory"} & {row[0] for row in seen["mlp"]["rows"]["resources"]}


def test_names_from_the_model_stay_text(seen):
    assert f"MatMul {HOSTILE}!" in seen["hostile"]["text"]


def test_synthesis_takes_the_place_of_the_estimate(seen):
    page = seen["measured"]
    assert page["cards"][0] == "Fits, at 50%"
    assert page["rows"]["resources"][0][2:4] == ["26,600", "53,200"]
    assert "87.5 MHz, for a clock of 100 MHz" in page["text"]
    assert "Build with a --clock-mhz below 87" in page["text"]
    assert not page["deadLinks"]
