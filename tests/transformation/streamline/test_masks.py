"""A mask's constant costs the other elements nothing. All scales here keep float32 exact."""

import numpy as np
import pytest

from finnlike import build
from finnlike.errors import InputError
from tests.core.graphs import model_of
from tests.transformation.streamline.compiling import Compiled, levels, onnxruntime_outputs

LEAST = float(np.finfo(np.float32).min)
FILLS = [-1e9, LEAST, -np.inf]
KEPT = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 1, 1], [0, 0, 1, 0]], bool)
SCORES = "a = MatMul(x, w)\n s = Mul(a, gains)\n number = Cast<to = 1>(keep)\n"
QUANTIZED = "q = QuantizeLinear({}, quarter, zero)\n y = DequantizeLinear(q, quarter, zero)"

ENTRIES = {
    "where": "m = Where(kept, s, fill)",
    "add": "m = Add(s, added)",
    "subtract": "m = Sub(s, negated)",
    "pad": "m = Pad(s, pads, fill)",
    "concat": "m = Concat<axis = 2>(column, s)",
    "where by input": "m = Where(keep, s, fill)",
    "masked_fill": "drop = Equal(number, nought)\n m = Where(drop, fill, s)",
    "added where": "t = Where(keep, nought, fill)\n m = Add(t, s)",
    "by its own sign": "high = Greater(s, low)\n t = Or(high, first)\n m = Where(t, s, fill)",
    "causal and padding": "t = Where(keep, s, fill)\n m = Add(t, not_first)",
    "two inputs": "t = Where(keep, s, fill)\n c = Greater(x, low)\n d = Or(c, first)\n"
    "u = Where(d, nought, fill)\n m = Add(t, u)",
    "padded again": "t = Where(keep, s, fill)\n m = Pad(t, pads, fill)",
    "joined": "t = Where(keep, s, fill)\n m = Concat<axis = 2>(t, s)",
    "moved and scaled": "t = Where(keep, s, fill)\n u = Mul(t, quarter)\n m = Tile(u, twice)",
}
READERS = {
    "maximum": "r = ReduceMax<axes = [2]>(m)\n y = Mul(r, quarter)",
    "minimum": "n = Neg(m)\n y = ReduceMin<axes = [2], keepdims = 0>(n)",
    "pool": "y = MaxPool<kernel_shape = [2], pads = [1, 0]>(m)",
    "arg-max": "y = ArgMax<axis = 2>(m)",
    "top": "y, i = TopK(m, one)",
    "larger of two": "n = Relu(m)\n h = Sub(n, quarter)\n y = Max(m, h)",
    "quantizer": QUANTIZED.format("m"),
    "activation": "r = Relu(m)\n y = ReduceSum(r, last)",
    "output": "y = Identity(m)",
}


def masked(body, fill, gains=(1, -2, 0.5, 4)):
    model = model_of(
        "float[1,4,4] x, bool[1,1,4] keep",
        SCORES + body,
        w=levels(-7, 7, 4, 4),
        gains=np.float32(gains) / 256,
        kept=KEPT,
        first=np.arange(4) == 0,
        fill=fill,
        added=np.where(KEPT, 0, fill).astype("f"),
        negated=np.where(KEPT, 0, -fill).astype("f"),
        not_first=np.triu(np.full((4, 4), fill, "f"), 1),
        column=np.full((1, 4, 1), fill, "f"),
        pads=[0, 0, 1, 0, 0, 2],
        twice=[1, 1, 2],
        **{"one": [1], "last": [2], "zero": np.int8(0)},
        **{"quarter": 0.25, "nought": 0.0, "unit": 1.0, "low": -1.0, "small": -1e4},
    )
    keep = levels(0, 1, 12, 1, 4, seed=1) > 0  # The last two frames keep nothing, and all.
    return model, levels(-128, 127, 12, 4, 4), keep


def compiled(model):
    return Compiled(model, {"x": "INT8"})


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("entry", ENTRIES)
def test_every_way_in_and_out_is_exact(entry, reader):
    fill = FILLS[(list(ENTRIES).index(entry) + list(READERS).index(reader)) % len(FILLS)]
    model, x, keep = masked(f"{ENTRIES[entry]}\n{READERS[reader]}", fill)
    design = compiled(model)
    np.testing.assert_array_equal(design(x, keep), onnxruntime_outputs(model, x, keep))
    assert max(port.datatype.bitwidth() for port in design.design.streams.values()) <= 20


@pytest.mark.parametrize("fill", [-1e4, *FILLS])
@pytest.mark.parametrize(
    "entry",
    [*ENTRIES.values(), "t = Sub(unit, number)\n u = Mul(t, fill)\n m = Add(s, u)"],
    ids=[*ENTRIES, "one minus mask"],
)
def test_softmax(entry, fill):
    if np.isinf(fill):  # Infinity times zero is NaN, so models take a logarithm instead.
        entry = entry.replace("Mul(t, fill)", "Log(number)")
    body = "\n p = Softmax(m)\n pt = Transpose<perm = [0,2,1]>(p)\n y = MatMul(pt, w)"
    model, x, keep = masked(entry + body, fill)
    keep[..., 0] |= fill != LEAST or "Add(t, " in entry  # Else a row may be all masked.
    wanted = onnxruntime_outputs(model, x, keep)
    np.testing.assert_allclose(compiled(model)(x, keep), wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "small", ["Where(keep, nought, small)", "Sub(unit, number)\n t = Mul(drop, small)"]
)
@pytest.mark.parametrize(
    "between", ["Identity(u)", "Mul(u, quarter)", "Tile(u, twice)", "Sub(s, u)"]
)
def test_a_small_mask_that_was_added_earlier_still_shows_under_a_huge_one(small, between):
    small = f"drop = {small}" if "drop" in small else f"t = {small}"
    body = f"{small}\n less = Mul(t, quarter)\n u = Add(s, less)\n v = {between}\n"
    body += "m = Add(v, column)\n"
    model, x, keep = masked(body + READERS["arg-max"], -1e9, gains=(0.25, -0.5, 0.125, 0.25))
    wanted = onnxruntime_outputs(model, x, keep)
    assert wanted.any()
    np.testing.assert_array_equal(compiled(model)(x, keep), wanted)


def test_an_added_mask_equals_padding_of_the_same_constant():
    body = "t = Sub(unit, number)\n u = Mul(t, fill)\n v = Add(s, u)\n m = Pad(v, pads, fill)\n"
    model, x, keep = masked(body + "y = ArgMin<axis = 2>(m)", -1e9, gains=(0.25,) * 4)
    np.testing.assert_array_equal(compiled(model)(x, keep), onnxruntime_outputs(model, x, keep))


def test_a_mask_that_passed_an_eight_bit_quantizer_adds_nothing_where_it_is_one():
    body = """
        q = QuantizeLinear(keep, step)
        number = DequantizeLinear(q, step)
        t = Sub(unit, number)
        u = Mul(t, fill)
        s = MatMul(x, w)
        m = Add(s, u)
        y = ReduceMax<axes = [1]>(m)
    """
    constants = {"step": 1 / 255, "unit": 1.0, "fill": LEAST, "w": levels(-7, 7, 4, 4) / 8}
    model = model_of("float[1,4] x, float[1,4] keep", body, **constants)
    x, keep = levels(-128, 127, 12, 4), levels(0, 1, 12, 4, seed=1)
    np.testing.assert_array_equal(compiled(model)(x, keep), onnxruntime_outputs(model, x, keep))


def test_a_where_by_an_input_may_fill_with_an_ordinary_number():
    model, x, keep = masked("m = Where(keep, s, fill)\n y = MatMul(m, w)", 0.75)
    np.testing.assert_array_equal(compiled(model)(x, keep), onnxruntime_outputs(model, x, keep))


@pytest.mark.parametrize("reader", ["maximum", "arg-max", "larger of two"])
@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("second", ["Where(kept, t, fill)", "Add(t, added)"])
def test_an_ordinary_fill_and_a_mask_hide_different_places(second, fill, reader):
    model, x, keep = masked(f"t = Where(keep, s, low)\n m = {second}\n{READERS[reader]}", fill)
    np.testing.assert_array_equal(compiled(model)(x, keep), onnxruntime_outputs(model, x, keep))


@pytest.mark.parametrize("reader", ["maximum", "pool", "arg-max", "output"])
@pytest.mark.parametrize("entry", ["where", "add", "pad", "concat", "masked_fill", "added where"])
def test_a_mask_of_middling_size_costs_the_others_nothing(entry, reader):
    fills = [-100, -1e4, -65504, -1e6, -1e7 if "add" not in entry else -1e5]
    for fill in fills[len(reader) % 2 :: 2]:
        body = f"{ENTRIES[entry]}\n{READERS[reader]}"
        model, x, keep = masked(body, float(fill), gains=(0.93, -2.17, 0.51, 1.37))
        keep[..., 0] = True
        wanted = onnxruntime_outputs(model, x, keep)
        np.testing.assert_allclose(compiled(model)(x, keep), wanted, rtol=1e-6, atol=2e-5)


def test_an_added_mask_that_takes_too_many_bits_is_named():
    body = "k = Tanh(s)\n t = MatMul(k, w)\n m = Add(t, added)\n"
    model, *_ = masked(body + READERS["maximum"], -6e7, gains=(9.3e-4, -2.1e-3, 5.1e-4, 1.3e-3))
    with pytest.raises(InputError, match=r"raise the mask that .*Add.* adds to 1e9"):
        compiled(model)


def test_a_small_mask_still_tells_in_a_row_that_a_huge_one_hides():
    body = "t = Where(kept, s, small)\n u = Where(keep, nought, fill)\n m = Add(t, u)\n"
    model, x, keep = masked(body + "y = ArgMax<axis = 2>(m)", -1e9)
    np.testing.assert_array_equal(compiled(model)(x, keep), onnxruntime_outputs(model, x, keep))


def test_padding_for_a_max_pool_takes_no_operator_of_its_own():
    model, _, _ = masked("m = Pad(a, pads, fill)\n y = MaxPool<kernel_shape = [4]>(m)", LEAST)
    assert "Requantize" not in compiled(model).ops


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = MatMul(m, w)", r"\(MatMul\).*mask's infinity"),
        ("y = Mul(m, nought)", r"\(Mul\).*NaN"),
        ("n = Neg(m)\n p = Softmax(n)\n y = MatMul(p, w)", r"\(Softmax\).*plus infinity"),
    ],
)
def test_arithmetic_on_an_infinity_is_refused(body, message):
    model, _, _ = masked("m = Where(keep, s, fill)\n" + body, -np.inf)
    with pytest.raises(InputError, match=message):
        compiled(model)


def test_a_masked_output_is_the_same_in_all_engines(tmp_path):
    body = "t = Where(keep, s, fill)\n r = ReduceMax<axes = [1]>(t)\n" + QUANTIZED.format("r")
    model, x, keep = masked(body.replace(" y =", " z =") + "\n y = Add(z, added)", -np.inf)
    design = build(model, tmp_path, input_datatype={"x": "INT8"}, target_cycles=64, quiet=True)
    result = design.run({"x": x, "keep": keep}, engine="rtlsim")
    np.testing.assert_array_equal(result, onnxruntime_outputs(model, x, keep))


@pytest.mark.parametrize("entry", ["where by input", "masked_fill", "causal and padding"])
def test_random_frames_leave_a_score_in_every_row(entry, tmp_path):
    body = ENTRIES[entry] + "\n p = Softmax(m)\n y = MatMul(p, w)"
    model, _, _ = masked(body, -np.inf)
    options = {"input_datatype": {"x": "INT8"}, "target_cycles": 64, "verify": "python"}
    design = build(model, tmp_path, quiet=True, **options)
    assert design.summary["verification"]["python"] == {"frames": 32, "mismatches": 0, "ties": 0}
