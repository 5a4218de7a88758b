"""The lines that end a build, and the advice in them."""

import io
import re
import sys

import numpy as np
import pytest

from finnlike import build
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp
from finnlike.report.advice import advice
from finnlike.report.findings import Findings, duration, percent
from finnlike.transformation.streamline import Streamline
from tests import small_models


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def estimate(tmp_path):
    return lambda model, **options: build(model, tmp_path / "out", estimate_only=True, **options)


def too_large(estimate):
    with pytest.warns(UserWarning, match="more than the ECP5-25F has"):
        return estimate(small_models.mlp((96, 96, 96)), board="ECP5-25F", target_cycles=2)


def test_piped_output_is_one_plain_line_for_each_answer(estimate, capsys, tmp_path):
    estimate(small_models.mlp(), target_cycles=20, verify="python")
    printed = capsys.readouterr()
    assert re.fullmatch(r"[ -~\n]+", printed.out + printed.err)
    rows = {line[:10].strip(): line[10:] for line in printed.out.splitlines()}
    assert [*rows][:4] == ["Rate", "Latency", "Fmax", "Estimate"]
    assert rows["Rate"].startswith(
        "5,555,555 frames/s at 100 MHz (18 cycles a frame), set by MatrixVector_0 (node 'fc1')"
    )
    assert rows["Largest"].startswith("MatrixVector_")
    assert rows["Verified"] == "python on 32 frames; cppsim and rtlsim skipped (not asked for)"
    assert rows["On host"] == "Quant before the fabric; rescaling after it"
    assert rows["Advice"].startswith("It meets the target")
    assert rows["Report"] == str(tmp_path / "out/report/index.html")


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_terminal_gets_wrapped_lines_and_bad_news_in_red(estimate, monkeypatch, no_colour):
    monkeypatch.setattr(sys, "stdout", terminal := Terminal())
    for name, value in {"COLUMNS": "60", "TERM": "xterm", "NO_COLOR": no_colour}.items():
        monkeypatch.setenv(name, value)
    too_large(estimate)
    text = terminal.getvalue()
    assert bool(re.search(r"\x1b\[31m[^\x1b]*DOES\s+NOT\s+FIT", text)) != bool(no_colour)
    assert ("\x1b" in text) != bool(no_colour)
    *lines, _ = re.sub(r"\x1b\[\d+m", "", text[: text.index("Report")]).split("\n")
    assert max(map(len, lines)) <= 60


def test_a_lower_rate_is_advised_only_where_it_would_help(estimate):
    summary = too_large(estimate).summary
    assert advice(Findings(summary))[0].remedy.startswith("Lower the target rate")
    assert "no smaller" in advice(Findings(summary | {"target_cycles": 1000}))[0].remedy


def test_board_that_is_advised_has_room(estimate):
    with pytest.warns(UserWarning, match="more than the Pynq-Z1 has"):
        summary = estimate(model := small_models.mlp((192, 192, 192)), target_cycles=4).summary
    first = advice(Findings(summary))[0]
    assert first.is_fault
    board = re.search(r"--board ([\w-]+)", first.remedy)[1]
    assert estimate(model, board=board, target_cycles=4).summary["fits"]


def pinned():
    model = ModelWrapper(small_models.mlp()).transform(Streamline())
    second = getCustomOp(model.get_nodes_by_op_type("MatrixVector")[1])
    second.set_nodeattr("PE", 1)
    second.set_nodeattr("SIMD", 2)
    return model


def mirrored():
    """Its windows come a pixel a cycle, padding included, or else all at once."""
    net = small_models.Net()
    x = net.quant(net.input([1, 3, 1, 48]), bits=8)
    x = net.node("Pad", x, net.constant([0, 0, 0, 2] * 2, np.int64), mode="reflect")
    return net.model(net.node("Conv", x, net.weights((2, 3, 1, 5), 15)))


@pytest.mark.parametrize(
    ("model", "options", "reason", "words"),
    [
        (small_models.mlp, {"target_cycles": 20}, "target", "tighten the target"),
        (pinned, {}, "pinned", "was set for MatrixVector_1 (node 'fc2')"),
        (small_models.residual, {}, "layer", "cannot be made more parallel"),
        (mirrored, {}, "beats", "more than 4,096 bits"),
        (lambda: small_models.mlp((96, 96)), {"board": "ECP5-25F"}, "board", "leaves room"),
    ],
)
def test_limit_of_the_rate_has_its_reason(estimate, model, options, reason, words):
    summary = estimate(model(), **options).summary
    assert summary["limit"]["reason"] == reason
    assert words in " ".join(text for each in advice(Findings(summary)) for text in each[:2])
    # Only a layer's own limit, or its pinned folding, rules out a higher target.
    faster = options | {"target_cycles": summary["cycles_per_frame"] - 1}
    if reason in ("target", "beats"):
        assert estimate(model(), **faster).summary["fits"]
    elif reason != "board":
        with pytest.raises(ValueError, match="cannot be reached"):
            estimate(model(), **faster)


def test_quantizer_that_went_ahead_of_a_pool_is_found_there(estimate):
    net = small_models.Net()
    x = net.node("Conv", net.quant(net.input([1, 1, 4, 4])), net.weights((2, 1, 1, 1), 1))
    x = net.node("Flatten", net.quant(net.pool(x), bits=2, name="late"), name="flat")
    x = net.node("Mul", net.dense(x, 8, 2, name="fc"), net.constant(np.float32(3)), name="gain")
    summary = estimate(net.model(x), target_cycles=64).summary
    ops = {layer["name"]: layer["op"] for layer in summary["layers"]}
    fates = {node["name"]: node for node in summary["source_nodes"]}
    assert {"Threshold", "Requantize", "Lookup"} & {ops[name] for name in fates["late"]["layers"]}
    assert fates["flat"]["layers"] == fates["fc"]["layers"] == ["MatrixVector_1"]
    assert (fates["gain"]["place"], fates["gain"]["layers"]) == ("after", [])


def test_rounding_hides_neither_a_use_nor_an_excess():
    assert [percent(x) for x in (0, 0.001, 0.5, 0.998, 1.002)] == [
        "0%",
        "<1%",
        "50%",
        "99.8%",
        "100.2%",
    ]
    assert [duration(n, 100) for n in (1, 99_999, 10**9)] == ["10 ns", "1 ms", "10.00 s"]
