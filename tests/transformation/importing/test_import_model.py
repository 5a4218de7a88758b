import time

import numpy as np
import pytest
from onnx import TensorProto

from finnlike.core.datatype import DataType
from finnlike.core.onnx_exec import execute_onnx
from finnlike.errors import InputError
from finnlike.transformation.import_model import ImportModel
from tests.core.graphs import QONNX, model_of, noise, op_types
from tests.transformation.importing.promises import imported, outputs_before_and_after


def test_untidy_graph():
    body = """
        [fc] y = Identity(u)
        [same] u = Relu(kept)
        dead = my.Mystery(x)
        [same] kept = MatMul(d, w)
        d, mask = Dropout(marked)
        marked = q.DebugMarker(r)
        r = Reshape(x, shape)
        shape = Constant<value_ints=[1, -1]>()
    """
    source = model_of("float[N,2,2] x, float[4,3] w", body, w=noise(4, 3))
    source.set_tensor_shape("kept", [7], TensorProto.INT8)
    source.set_tensor_datatype("x", DataType["UINT8"])
    source.set_tensor_datatype("d", DataType["UINT7"])
    model = imported(source)
    assert [(node.name, *node.input, *node.output) for node in model.graph.node] == [
        ("Reshape_1", "x", "shape", "r"),
        ("same", "r", "w", "kept"),
        ("same_1", "kept", "y"),
    ]
    assert [port.name for port in model.graph.input] == ["x"]
    assert [model.get_tensor_datatype(name) for name in "xr"] == ["UINT8", "UINT7"]
    assert model.get_opset_imports() == {"": 13}


def test_identity_stays_between_ports():
    body = "t = Neg(x) a = Identity(t) b = Identity(a) c = Identity(x) y = Abs(t)"
    model = imported(model_of("float[1,1] x", body, outputs="a b c y"))
    assert op_types(model) == ["Neg", "Identity", "Identity", "Abs"]
    results = execute_onnx(model, {"x": [[2]]})
    assert [results[name].item() for name in "abcy"] == [-2, -2, 2, 2]


def test_quantizers_stay_and_get_one_spelling():
    body = """
        s = Mul(half, half) v = onnx.brevitas.IntQuant<signed=1, narrow=0>(w, s, zero, bits)
        t = Transpose(v) y = MatMul(x, t)
    """
    model = imported(model_of("float[1,2] x", body, w=noise(3, 2), half=0.5, zero=0.0, bits=4.0))
    assert op_types(model) == ["Quant", "Transpose", "MatMul"]
    assert model.graph.node[0].domain == QONNX and model.get_initializer("s") == 0.25


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_constants_take_the_float_type_of_the_data(dtype):
    model = imported(model_of("float[1,2] x", "y = Mul(x, c)", c=np.array([0.5, 3], dtype)))
    assert execute_onnx(model, {"x": [[2, 2]]})["y"].tolist() == [[1, 6]]


def test_input_shapes():
    source = model_of("float[N,3,H] x", "y = Flatten(x)")
    assert imported(source, {"x": (4, 3, 5)}).get_tensor_shape("y") == [1, 15]
    with pytest.raises(InputError, match=r"'x' has 3 axes, not the 2 of \[3, 5\]"):
        imported(source, {"x": (3, 5)})


def test_dynamic_quantization_is_named_where_an_integer_operator_needs_its_zero_point():
    body = "[dynamic] i, s, z = DynamicQuantizeLinear(x) y = ConvInteger(i, w, z)"
    with pytest.raises(InputError, match=r"'dynamic'.* takes a new scale for each frame"):
        imported(model_of("float[1,1,2,2] x", body, w=np.ones((1, 1, 1, 1), np.uint8)))


def test_local_functions():
    functions = """
        <domain: "my", opset_import: ["": 13]>
        Leak <slope> (a) => (b) { t = LeakyRelu<alpha: float = @slope>(a) b = Neg(t) }
        <domain: "my", opset_import: ["": 13, "my": 1]>
        Twice <k> (a) => (b) { t = my.Leak<slope: float = @k>(a) b = my.Leak(t) }
    """
    body = "[one] t = my.Twice<k=0.5>(x) [two] y = my.Leak<slope=3.0>(t)"
    source = model_of("float[1,9] x", body, functions=functions)
    np.testing.assert_array_equal(*outputs_before_and_after(source))
    model = imported(source)
    assert not model.model.functions and model.graph.node[-1].name == "two/Neg"


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = BatchNormalization<spatial=1>(x, c, c, c, c)"),
        (7, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
        (9, 'y = Upsample<mode="linear">(x, up)'),
        (10, "y = Resize(x, up)"),
        (10, "y = Resize(x, down)"),
        (11, "y = Resize(x, empty, empty, sizes)"),
        (9, "y = Clip<max=0.5>(x)"),
        (9, "y = Pad<pads=[0,0,1,0,0,0,0,2], value=3.0>(x)"),
        (9, "y = Slice<starts=[1], ends=[-1], axes=[3]>(x)"),
        (9, "y, i = TopK<k=2>(x)"),
        (9, "y = Dropout<ratio=0.5>(x)"),
        (11, "t = Unsqueeze<axes=[1,5]>(x) y = Squeeze<axes=[-1]>(t)"),
        (11, "t, y = Split<axis=2, split=[1,3]>(x)"),
        (11, "y = ReduceSum<axes=[1,2]>(x)"),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis=-1>(x)"),
        (18, "t, y = Split<axis=2, num_outputs=2>(x)"),
    ],
)
def test_opsets_keep_their_meaning(opset, body):
    constants = {"c": [1.0, 2.0, 3.0], "up": [1, 1, 2, 1.5], "down": [1, 1, 0.6, 0.7]}
    constants |= {"empty": np.zeros(0, np.float32), "sizes": [1, 3, 8, 7]}
    source = model_of("float[1,3,4,5] x", body, opset=opset, **constants)
    np.testing.assert_allclose(*outputs_before_and_after(source), atol=1e-6, strict=True)
    assert imported(source).get_opset_imports()[""] == max(opset, 13)


def test_time_is_linear_in_the_graph():
    def seconds(layers):
        body = " ".join(
            f"a{i} = Identity(t{i}) m{i} = MatMul(a{i}, w) "
            f"t{i + 1} = q.Quant<signed=1, narrow=0>(m{i}, s, s, s)"
            for i in range(layers)
        )
        source = model_of("float[1,2] t0", body, outputs=f"t{layers}", w=noise(2, 2), s=2.0)
        start = time.process_time()
        source.transform(ImportModel())
        return time.process_time() - start

    assert seconds(1600) < 3 * 16 * min(seconds(100) for _ in range(3))
