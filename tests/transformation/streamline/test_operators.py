"""Every operator and attribute against onnxruntime or the qonnx package, to the last bit."""

import re

import numpy as np
import pytest
from onnx import numpy_helper, shape_inference
from qonnx.core.datatype import DataType as QonnxType
from qonnx.core.modelwrapper import ModelWrapper as QonnxModel
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_datatypes import InferDataTypes
from qonnx.transformation.infer_shapes import InferShapes

from finnlike.core.recurrent.layer import RECURRENT
from finnlike.transformation.import_model import REWRITTEN
from finnlike.transformation.streamline.translation import HOST_ONLY, TRANSLATORS
from tests.core.graphs import QONNX, model_of
from tests.paths import ROOT
from tests.transformation.streamline.compiling import Compiled, levels, onnxruntime_outputs, quant

VOLUME, IMAGE, SEQUENCE, VECTOR = "1,2,4,4,6", "1,4,6,7", "1,4,9", "1,6"


def w(*shape):
    return levels(-3, 3, np.prod(shape), seed=len(shape)).reshape(shape) / 4


def ints(*values):
    return np.array(values, np.int64)


def case(shape, body, **constants):
    return pytest.param(shape, body, constants, id=body[:70])


def activation(call, **constants):
    """Between a gain for each channel and a quantizer."""
    body = f"g = Mul(x, gains)\n a = {call}\n y = QuantizeLinear(a, s, z)"
    gains = np.float32([0.37, -0.61, 0.043, 0.9, -0.11, 0.23])
    constants |= {"gains": gains, "s": 0.0713, "z": np.int8(-9)}
    return pytest.param(VECTOR, body, constants, id=call[:70])


SIGNS = np.float32([1, -2, 0.5, -0.25]).reshape(4, 1, 1)
OTHER = "o = Conv(x, k)\n"  # a second stream of the input's shape
K = {"k": w(4, 4, 1, 1)}
UNARY = "Abs Atan Ceil Cos Erf Exp Floor Gelu HardSigmoid HardSwish Identity Mish Neg Relu Round"
UNARY += " Selu Sigmoid Sign Sin Softplus Softsign Tanh"

STANDARD = [
    *(activation(f"{op}(g)") for op in UNARY.split()),
    *(activation(f"{op}<alpha = 0.7>(g)") for op in ("Celu", "Elu", "LeakyRelu", "Swish")),
    activation("ThresholdedRelu<alpha = 0.7>(g)"),
    activation('Gelu<approximate = "tanh">(g)'),
    activation("HardSigmoid<alpha = 0.3, beta = 0.4>(g)"),
    activation("Clip(g, lo, hi)", lo=-0.3, hi=1.9),
    activation("PRelu(g, c)", c=np.float32([0.1, -0.4, 0, 1, 2, 0.3])),
    activation("Pow(g, c)", c=2.0),
    activation("Div(g, c)", c=-1.7),
    *(
        case(VECTOR, f"p = Add(x, c)\n a = {op}(p)\n y = QuantizeLinear(a, s)", c=8.5, s=0.0213)
        for op in ("Log", "Reciprocal", "Sqrt")
    ),
    *(
        case(
            VECTOR,
            f"m = {op}(x, c)\n n = Neg(x)\n a = Where(m, x, n)\n y = MatMul(a, k)",
            c=2.0,
            k=w(6, 2),
        )
        for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    ),
    *(
        case(
            VECTOR,
            f"m = MatMul(x, k)\n a = Less(x, c)\n n = Not(a)\n b = Greater({other}, d)\n"
            f"t = {op}(n, b)\n y = Cast<to = 1>(t)",
            c=-2.0,
            d=3.0,
            k=w(6, 6),
        )
        for op in ("And", "Or", "Xor")
        for other in "xm"
    ),
    case(VECTOR, "a = MatMul(x, k)\n y = Cast<to = 6>(a)", k=w(6, 3)),
    case(
        IMAGE,
        "n = BatchNormalization<epsilon = 0.25>(x, g, b, m, v)\n y = Conv<pads = [1,1,1,1]>(n, k)",
        g=SIGNS.ravel(),
        b=w(4),
        m=w(4),
        v=np.float32([0.75, 3.75, 0.75, 0]),
        k=w(2, 4, 3, 3),
    ),
    # Matrices
    case(VECTOR, "y = Gemm<alpha = 0.5, beta = -2.0, transB = 1>(x, k, b)", k=w(3, 6), b=w(3)),
    case(VECTOR, "t = Transpose(x)\n y = Gemm<transA = 1>(t, k)", k=w(6, 3)),
    case(
        VECTOR, "t = Gemm<transA = 1, transB = 1>(k, x, b)\n y = Transpose(t)", k=w(6, 3), b=w(3, 1)
    ),
    case(SEQUENCE, "y = MatMul(x, k)", k=w(9)),
    case(SEQUENCE, "y = MatMul(k, x)", k=w(4)),
    case(SEQUENCE, "y = MatMul(k, x)", k=w(5, 4)),
    case(VECTOR, "s = Squeeze(x)\n m = MatMul(k, s)\n y = Unsqueeze(m, a)", k=w(2, 6), a=ints(0)),
    case(
        VECTOR, "s = Squeeze(x)\n m = MatMul(s, k)\n y = Unsqueeze(m, a)", k=w(2, 6, 3), a=ints(0)
    ),
    case(IMAGE, "g = Mul(x, c)\n y = MatMul(g, k)", c=SIGNS, k=w(4, 7, 2)),
    case(IMAGE, "y = MatMul(k, x)", k=w(1, 4, 2, 6)),
    # Convolutions
    case(IMAGE, "y = Conv<strides = [2,3], pads = [0,2,1,0]>(x, k, b)", k=w(3, 4, 2, 3), b=w(3)),
    case(IMAGE, "y = Conv<dilations = [2,3], group = 2>(x, k)", k=w(6, 2, 3, 2)),
    case(IMAGE, "y = Conv<group = 4, pads = [1,1,1,1]>(x, k)", k=w(4, 1, 3, 3)),
    case(IMAGE, "y = Conv<group = 4>(x, k)", k=w(8, 1, 6, 7)),
    *(
        case(IMAGE, f'y = Conv<auto_pad = "{pad}", strides = [2,1]>(x, k)', k=w(2, 4, 3, 2))
        for pad in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ),
    case(SEQUENCE, "y = Conv<dilations = [2], pads = [4,0]>(x, k)", k=w(2, 4, 3)),
    case(
        IMAGE,
        "r = Reshape(x, s)\n c = Conv(r, k)\n y = Flatten<axis = 0>(c)",
        s=ints(2, 2, 6, 7),
        k=w(3, 2, 2, 2),
    ),
    case(
        IMAGE,
        "y = ConvTranspose<strides = [2,3], pads = [1,0,0,2]>(x, k, b)",
        k=w(4, 2, 4, 3),
        b=w(2),
    ),
    case(
        IMAGE,
        "y = ConvTranspose<strides = [2,2], output_padding = [1,0], group = 2>(x, k)",
        k=w(4, 3, 3, 3),
    ),
    case(
        IMAGE, "y = ConvTranspose<strides = [2,2], output_shape = [12,14]>(x, k)", k=w(4, 1, 3, 3)
    ),
    case(
        IMAGE, "y = ConvTranspose<strides = [2,2], output_shape = [14,16]>(x, k)", k=w(4, 1, 3, 3)
    ),
    case(
        IMAGE, 'y = ConvTranspose<strides = [2,2], auto_pad = "SAME_UPPER">(x, k)', k=w(4, 1, 3, 3)
    ),
    case(
        IMAGE, 'y = ConvTranspose<strides = [2,2], auto_pad = "SAME_LOWER">(x, k)', k=w(4, 1, 3, 3)
    ),
    case(
        SEQUENCE, "y = ConvTranspose<strides = [3], dilations = [2], group = 4>(x, k)", k=w(4, 1, 2)
    ),
    case(VOLUME, "y = Conv<pads = [1,0,2,0,1,1], strides = [2,1,2]>(x, k)", k=w(3, 2, 3, 2, 3)),
    case(VOLUME, "y = Conv<group = 2, dilations = [2,1,2]>(x, k)", k=w(2, 1, 2, 3, 2)),
    case(VOLUME, "y = ConvTranspose<strides = [2,1,3]>(x, k, b)", k=w(2, 3, 3, 2, 2), b=w(3)),
    case(VOLUME, "y = MaxPool<kernel_shape = [2,2,3], strides = [2,2,3]>(x)"),
    case(VOLUME, "y = AveragePool<kernel_shape = [2,2,2], pads = [1,0,0,0,1,1]>(x)"),
    case(
        SEQUENCE, "n = InstanceNormalization(x, g, g)\n y = QuantizeLinear(n, s)", g=w(4), s=0.013
    ),
    case(
        IMAGE,
        "n = GroupNormalization<num_groups = 2>(x, g, g)\n y = QuantizeLinear(n, s)",
        g=w(4),
        s=0.013,
    ),
    # Pools and reductions, over channels that rise and fall
    *(
        case(IMAGE, f"g = Mul(x, c)\n b = Add(g, c)\n y = {call}", c=SIGNS, a=ints(1, -1))
        for call in (
            "MaxPool<kernel_shape = [3,2], strides = [2,2], ceil_mode = 1>(b)",
            "MaxPool<kernel_shape = [2,3], dilations = [2,1], pads = [1,0,0,2]>(b)",
            'MaxPool<kernel_shape = [2,2], auto_pad = "SAME_LOWER">(b)',
            "AveragePool<kernel_shape = [2,2], pads = [1,0,0,1]>(b)",
            "AveragePool<kernel_shape = [2,2], pads = [1,0,0,1], count_include_pad = 1>(b)",
            "AveragePool<kernel_shape = [2,2], strides = [2,2], ceil_mode = 1>(b)",
            "AveragePool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,0,0], ceil_mode = 1, "
            "count_include_pad = 1>(b)",
            "GlobalMaxPool(b)",
            "ReduceMax(b, a)",
            "ReduceMin<keepdims = 0>(b, a)",
            "ReduceSum<keepdims = 0>(b, a)",
            "ReduceSum(b)",
            "ArgMax<axis = 1>(b)",
            "ArgMin<axis = -1, keepdims = 0>(b)",
            "ArgMax<axis = 2, select_last_index = 1>(b)",
        )
    ),
    case("1,3,4,2", "y = GlobalAveragePool(x)"),
    case(IMAGE, "y = ReduceMean(x, a)", a=ints(1)),
    case(IMAGE, OTHER + "y = ReduceSum<noop_with_empty_axes = 1>(o)", **K),
    case(VECTOR, "v, y = TopK(x, k)", k=ints(1)),
    case(VECTOR, "y, i = TopK<largest = 0>(x, k)", k=ints(1)),
    case(VECTOR, "m = MatMul(x, c)\n v, y = TopK(m, k)", k=ints(3), c=w(6, 5)),
    activation("LayerNormalization(g, gains, gains)"),
    activation("RMSNormalization(g, gains)"),
    case(VECTOR, "s = Softmax(x)\n y = ArgMax<axis = 1>(s)"),
    case(VECTOR, "m = MatMul(x, k)\n y = LogSoftmax(m)", k=w(6, 5)),
    # Joins
    *(case(IMAGE, OTHER + f"y = {op}(o, x)", **K) for op in ("Add", "Sub", "Mul", "Mean", "Min")),
    case(
        IMAGE,
        OTHER + "a = Abs(o)\n e = Add(a, c)\n d = Div(x, e)\n y = Cast<to = 6>(d)",
        c=0.5,
        **K,
    ),
    case(IMAGE, OTHER + "y = Sum(o, c, x)", c=SIGNS, **K),
    case(IMAGE, OTHER + "m = Max(o, c, x)\n y = Conv(m, k)", c=SIGNS, **K),
    case(
        IMAGE, "a = ReduceMax(x, r)\n b = ReduceMin(x, c)\n y = Sub(a, b)", r=ints(2), c=ints(1, 3)
    ),
    *(case(IMAGE, OTHER + f"y = Concat<axis = {axis}>(x, o, x)", **K) for axis in (1, 2, -1)),
    case(SEQUENCE, "j = Concat<axis = 1>(c, x)\n y = MatMul(j, k)", c=w(1, 1, 9), k=w(9, 2)),
    # Movements, into a layer that tells any two positions apart
    *(
        case(
            IMAGE,
            f"g = Mul(x, c)\n m = {call}\n y = ReduceSum(m, last)",
            c=SIGNS,
            last=ints(2),
            **constants,
        )
        for call, constants in (
            ("Transpose<perm = [0,3,1,2]>(g)", {}),
            ("Reshape(g, s)", {"s": ints(0, 21, -1)}),
            ("Expand(g, s)", {"s": ints(1, 2, 4, 6, 7)}),
            ("Tile(g, s)", {"s": ints(1, 2, 1, 2)}),
            (
                "Slice(g, b, e, a, s)",
                {"b": ints(1, -1), "e": ints(4, 0), "a": ints(1, 3), "s": ints(2, -2)},
            ),
            ("Gather<axis = 1>(g, i)", {"i": ints(3, 0, -1, 1, 1)}),
            ("GatherElements<axis = -1>(g, i)", {"i": np.int64(levels(-7, 6, 1, 3, 6, 9))}),
            ("GatherND<batch_dims = 1>(g, i)", {"i": ints(3, -1, 0, 2, 0, 2).reshape(1, 3, 2)}),
            ("ScatterND(g, i, u)", {"i": ints(0, 2, 1).reshape(1, 3), "u": w(1, 7)}),
            (
                'ScatterElements<axis = 1, reduction = "add">(g, i, g)',
                {"i": np.int64(levels(-4, 3, 1, 4, 6, 7))},
            ),
            ('Einsum<equation = "...ij->...ji">(g)', {}),
            ('Resize<mode = "linear">(g, , s)', {"s": np.float32([1, 1, 2, 4])}),
            ("DepthToSpace<blocksize = 2>(g)", {}),
            ('DepthToSpace<blocksize = 2, mode = "CRD">(g)', {}),
            ("Pad(g, p, v)", {"p": ints(0, 1, 2, -1, 0, 0, 1, 3), "v": 0.75}),
            ("Pad(g, p, , a)", {"p": ints(1, 2), "a": ints(-1)}),
            *(
                (f'Pad<mode = "{mode}">(g, p)', {"p": ints(0, 0, 2, 1, 0, 0, 1, 3)})
                for mode in ("edge", "reflect", "wrap")
            ),
            ("Resize(g, , s)", {"s": np.float32([1, 1, 2, 3])}),
            ('Resize<nearest_mode = "ceil">(g, , , s)', {"s": ints(1, 4, 9, 4)}),
            (
                'Resize<coordinate_transformation_mode = "align_corners">(g, , , s)',
                {"s": ints(1, 4, 8, 12)},
            ),
        )
    ),
    case("1,2,4,6", "m = SpaceToDepth<blocksize = 2>(x)\n y = Conv(m, k)", k=w(2, 8, 1, 2)),
    case(IMAGE, "a, b = Split<axis = 2, num_outputs = 2>(x)\n y = Sub(a, b)"),
    case(
        IMAGE,
        "p = Pad(x, n, v)\n y = MaxPool<kernel_shape = [2,2]>(p)",
        n=ints(0, 0, 1, 0, 0, 0, 0, 1),
        v=-np.inf,
    ),
    case(VECTOR, "i = Cast<to = 7>(x)\n y = Gather(t, i)", t=w(9, 3)),
    case(VECTOR, "i = Cast<to = 7>(x)\n y = Gather<axis = 1>(t, i)", t=w(1, 9, 2)),
    case(
        VECTOR,
        "q = QuantizeLinear<block_size = 4>(x, s, z)\n"
        "y = DequantizeLinear<block_size = 4>(q, s, z)",
        s=np.float32([[2, 4]]),
        z=np.uint8([[1, 3]]),
    ),
]

MODES = ("ROUND", "CEIL", "FLOOR", "UP", "DOWN", "HALF_UP", "HALF_DOWN")
NHWC = "t = Transpose<perm = [0,2,3,1]>(x)\n"
CUSTOM = [
    *(
        case(VECTOR, f"{mode} = Identity(x)\n" + quant(mode, "y", 4, 3, zero=1, mode=mode))
        for mode in MODES
    ),
    case(
        VECTOR,
        "y = q.IntQuant<signed = 0, narrow = 1>(x, s, z, b)",
        s=np.float32([1, 2, 4, 1, 2, 4]),
        z=0.0,
        b=2.0,
    ),
    case(VECTOR, "y = q.BipolarQuant(x, s)", s=0.5),
    case(VECTOR, 'y = q.Trunc<rounding_mode = "FLOOR">(x, s, z, i, o)', s=0.5, z=2.0, i=6.0, o=4.0),
    case(
        VECTOR,
        'y = q.Trunc<rounding_mode = "ROUND", signed = 1, narrow = 1>(x, s, z, i, t, o)',
        **{"s": 0.5, "z": 2.0, "i": 6.0, "t": 2.0, "o": 3.0},
    ),
    case(
        VECTOR,
        "y = q.FloatQuant<has_inf = 0, has_nan = 0, has_subnormal = 1, saturation = 1, "
        'rounding_mode = "ROUND">(x, s, e, m, b, l)',
        **{"s": 1.0, "e": 2.0, "m": 1.0, "b": 1.0, "l": 6.0},
    ),
    case(IMAGE, 'y = q.MultiThreshold<out_dtype = "INT3", out_bias = -2.0>(x, t)', t=8 * w(4, 5)),
    case(
        IMAGE,
        NHWC + 'y = q.MultiThreshold<out_dtype = "BIPOLAR", out_scale = 2.0, out_bias = -1.0, '
        'data_layout = "NHWC">(t, c)',
        c=8 * w(4, 1),
    ),
    case(
        VECTOR,
        'b = q.MultiThreshold<out_dtype = "BINARY", data_layout = "NC">(x, t)\n'
        "y = q.XnorPopcountMatMul(b, k)",
        t=np.float32([[0]]),
        k=levels(0, 1, 6, 3),
    ),
    case(
        IMAGE,
        NHWC + "y = q.Im2Col<kernel_size = [2,3], stride = [2,1], pad_amount = [1,0,0,1], "
        'input_shape = "(1,6,7,4)">(t)',
    ),
    case(
        IMAGE,
        NHWC + "y = q.MaxPoolNHWC<kernel_shape = [2,2], strides = [2,2], pads = [0,0,0,0]>(t)",
    ),
    case(
        IMAGE, "y = q.QuantAvgPool2d<kernel = 2, stride = 2, ibits = 4, obits = 4, signed = 1>(x)"
    ),
]


def frames_for(shape):
    return levels(-8, 7, 24, *map(int, shape.split(",")[1:]))


@pytest.mark.parametrize(("shape", "body", "constants"), STANDARD)
def test_a_standard_operator_gives_what_onnxruntime_gives(shape, body, constants):
    model, x = model_of(f"float[{shape}] x", body, opset=24, **constants), frames_for(shape)
    compiled = Compiled(model, "INT4")
    np.testing.assert_array_equal(compiled(x), onnxruntime_outputs(model, x))
    assert compiled.host_ops <= {"Add", "Cast", "LogSoftmax", "Mul", "Reshape", "TopK", "Transpose"}


def as_written_for_qonnx(model):
    """Not as finnlike has imported it, which could have changed its meaning."""
    theirs = QonnxModel(model.model, make_deepcopy=True)
    for node in theirs.get_nodes_by_op_type("Constant"):
        theirs.set_initializer(node.output[0], numpy_helper.to_array(node.attribute[0].t))
        theirs.graph.node.remove(node)
    del theirs.model.opset_import[1:]
    six_inputs = any(node.op_type == "Trunc" and len(node.input) == 6 for node in model.graph.node)
    theirs.model.opset_import.add(domain=QONNX, version=1 + six_inputs)
    theirs.graph.output[0].type.tensor_type.elem_type = 1
    theirs.set_tensor_datatype("x", QonnxType["INT4"])
    return QonnxModel(shape_inference.infer_shapes(theirs.model)).transform(InferShapes())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("shape", "body", "constants"), CUSTOM)
def test_a_qonnx_operator_gives_what_the_qonnx_package_gives(shape, body, constants):
    model, x = model_of(f"float[{shape}] x", body, **constants), frames_for(shape)[-6:]
    compiled = Compiled(model, "INT4")
    theirs = as_written_for_qonnx(model)
    if "k" in constants:
        theirs.set_tensor_datatype("k", QonnxType["BINARY"])
    theirs = theirs.transform(InferDataTypes())
    wanted = [execute_onnx(theirs, {"x": frame[None]})["y"] for frame in x]
    np.testing.assert_array_equal(compiled(x), np.concatenate(wanted))


def test_every_operator_has_a_case():
    """The recurrent ones are not exact to the last bit. They have test_recurrent.py."""
    bodies = "\n".join(each.values[1] for each in (*STANDARD, *CUSTOM))
    assert set(re.findall(r"= (?:q\.)?([A-Z]\w+)[<(]", bodies)) - {"Constant"} | RECURRENT == {
        *TRANSLATORS,
        *HOST_ONLY,
        *REWRITTEN,
    }


def test_the_documented_operators_are_the_supported_ones():
    page = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(
        {*TRANSLATORS, *HOST_ONLY, *REWRITTEN}
    )
