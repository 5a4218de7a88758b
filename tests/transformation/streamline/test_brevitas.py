"""Networks as people write them in Brevitas, through each of its exporters."""

import warnings

import numpy as np
import pytest

from tests.transformation.streamline.compiling import Compiled

torch = pytest.importorskip("torch")
qnn = pytest.importorskip("brevitas.nn")
quant = pytest.importorskip("brevitas.quant")
export = pytest.importorskip("brevitas.export")
nn = torch.nn

BOUNDARY = {"Add", "Sub", "Mul", "Div", "Cast", "Clip", "Reshape", "Transpose", "Softmax"}
BOUNDARY |= {"Quant", "BipolarQuant", "QuantizeLinear", "DequantizeLinear"}


def entry(**options):
    return qnn.QuantIdentity(return_quant_tensor=True, **options)


def relu(bits=4):
    return qnn.QuantReLU(bit_width=bits, return_quant_tensor=True)


def conv(inputs, outputs, size=3, **options):
    options = {"padding": size // 2, "bias": False, "weight_bit_width": 4} | options
    return qnn.QuantConv2d(inputs, outputs, size, **options)


def block(inputs, outputs, size=3, **options):
    return nn.Sequential(conv(inputs, outputs, size, **options), nn.BatchNorm2d(outputs), relu())


def mlp():
    return nn.Sequential(
        nn.Flatten(),
        entry(act_quant=quant.ShiftedUint8ActPerTensorFloat),
        qnn.QuantLinear(192, 16, weight_quant=quant.ShiftedUint8WeightPerChannelFloat),
        nn.BatchNorm1d(16),
        relu(),
        nn.Dropout(),
        qnn.QuantLinear(16, 16, bias_quant=quant.Int32Bias),
        qnn.QuantTanh(bit_width=6, return_quant_tensor=True),
        qnn.QuantLinear(16, 16, bias_quant=quant.Int16Bias, weight_bit_width=3),
        qnn.QuantSigmoid(bit_width=5),
        qnn.QuantLinear(16, 16, weight_quant=quant.Int8WeightPerTensorFixedPoint),
        nn.GELU(),
        entry(act_quant=quant.Int8ActPerTensorFixedPoint),
        qnn.QuantLinear(16, 4),
        nn.Softmax(1),
    )


class Residual(nn.Module):
    """Quantized and plain additions, and squeeze-and-excite."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(entry(), block(3, 8))
        self.first = nn.Sequential(block(8, 8), conv(8, 8), nn.BatchNorm2d(8))
        self.add, self.after_first = qnn.QuantEltwiseAdd(), relu()
        self.second = nn.Sequential(
            block(8, 8, groups=8, stride=2, weight_scaling_per_output_channel=True),
            conv(8, 12, 1, weight_scaling_per_output_channel=True),
            nn.BatchNorm2d(12),
        )
        self.skip = nn.Sequential(conv(8, 12, 1, stride=2), nn.BatchNorm2d(12))
        self.after_second = qnn.QuantReLU(bit_width=4)
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            entry(),
            conv(12, 4, 1, bias=True),
            relu(),
            conv(4, 12, 1, bias=True),
            qnn.QuantSigmoid(bit_width=6),
        )
        self.head = nn.Sequential(entry(), qnn.QuantLinear(12, 5))

    def forward(self, x):
        x = self.stem(x)
        x = self.after_first(self.add(self.first(x), x))
        x = self.after_second(self.second(x) + self.skip(x))
        return self.head((x * self.gate(x)).mean((2, 3)))


class Unet(nn.Module):
    """It joins as QuantCat would, which fails in Brevitas 0.13 itself."""

    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(entry(), conv(3, 4), qnn.QuantReLU(bit_width=4))
        self.middle = nn.Sequential(nn.MaxPool2d(2), block(4, 6))
        self.bottom = nn.Sequential(block(6, 6, stride=2), qnn.QuantUpsample(scale_factor=2))
        self.shared = qnn.QuantIdentity(bit_width=4)
        self.up = nn.Sequential(
            qnn.QuantConvTranspose2d(12, 4, 4, stride=2, padding=1), qnn.QuantReLU(bit_width=4)
        )
        self.head = nn.Sequential(
            conv(8, 8, groups=2), nn.PixelShuffle(2), nn.LeakyReLU(), qnn.QuantIdentity()
        )

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(top)
        x = self.up(torch.cat([self.shared(self.bottom(middle)), self.shared(middle)], 1))
        return self.head(torch.cat([x, top], 1))


class Shuffle(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.ReflectionPad2d(1), entry(), conv(3, 8, padding=0))
        self.act, self.branch = (
            qnn.QuantReLU(bit_width=4),
            nn.Sequential(conv(4, 4), qnn.QuantReLU(bit_width=4)),
        )
        self.head = nn.Sequential(
            block(8, 8, 1, groups=2),
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            entry(),
            nn.Flatten(),
            qnn.QuantLinear(128, 5),
        )

    def forward(self, x):
        kept, changed = self.act(self.stem(x)).chunk(2, dim=1)
        x = torch.cat([kept, self.branch(changed)], 1)
        batch, channels, rows, columns = x.shape
        x = x.view(batch, 2, channels // 2, rows, columns).transpose(1, 2)
        return self.head(x.reshape(batch, -1, rows, columns))


def truncating():
    return nn.Sequential(
        entry(),
        block(3, 6),
        qnn.TruncAvgPool2d(2, bit_width=4, return_quant_tensor=True),
        block(6, 6, padding=0, size=2),
        qnn.TruncAdaptiveAvgPool2d(1, bit_width=4, return_quant_tensor=True),
        nn.Flatten(),
        qnn.QuantLinear(6, 4, bias=False),
    )


def binary():
    weights = {"weight_quant": quant.SignedBinaryWeightPerTensorConst, "weight_bit_width": 1}

    def sign():
        return qnn.QuantIdentity(act_quant=quant.SignedBinaryActPerTensorConst)

    return nn.Sequential(
        sign(),
        conv(3, 8, **weights),
        nn.MaxPool2d(2),
        nn.BatchNorm2d(8),
        sign(),
        conv(8, 8, **weights),
        nn.BatchNorm2d(8),
        sign(),
        nn.Flatten(),
        qnn.QuantLinear(128, 4, bias=False, **weights),
    )


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = qnn.QuantEmbedding(50, 6, weight_bit_width=4)
        self.places = nn.Parameter(torch.randn(10, 6) / 4)
        self.entry = qnn.QuantIdentity()
        self.convs = nn.ModuleList(
            nn.Sequential(qnn.QuantConv1d(6, 4, size), qnn.QuantReLU(bit_width=4))
            for size in (2, 3)
        )
        self.head = qnn.QuantLinear(8, 3)

    def forward(self, tokens):
        x = self.entry(self.words(tokens) + self.places).transpose(1, 2)
        return self.head(torch.cat([each(x).max(dim=2).values for each in self.convs], 1))


class Tabular(nn.Module):
    """A table of its own for each column of the input."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(qnn.QuantEmbedding(50 + n, 3) for n in range(3))
        self.head = nn.Sequential(entry(), qnn.QuantLinear(9, 3))

    def forward(self, tokens):
        return self.head(torch.cat([table(tokens[:, n]) for n, table in enumerate(self.tables)], 1))


# The dynamo exporter takes seconds a network, and QCDQ has no spelling of Trunc or of one bit.
# Brevitas's QuantUpsample does not get through the dynamo exporter.
CASES = [
    *((make, "qonnx", False) for make in (mlp, Residual, Unet, Shuffle, truncating, binary, Text)),
    *((make, "qcdq", False) for make in (mlp, Residual, Unet, Shuffle, Text)),
    (Tabular, "qonnx", False),
    *((make, "qonnx", True) for make in (Residual, truncating)),
    (Shuffle, "qcdq", True),
]


def trained(make):
    torch.manual_seed(0)
    module = make()
    x = torch.randint(0, 50, (40, 10)) if make in (Text, Tabular) else torch.randn(40, 3, 8, 8)
    with torch.no_grad():
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                layer.momentum = 1.0
                layer.weight.normal_(0.5, 1), layer.bias.normal_(0, 0.3)
        module(x)
        return module.eval(), x, module(x)


@pytest.mark.parametrize(("make", "form", "dynamo"), CASES)
def test_an_export_gives_the_answers_of_its_module(make, form, dynamo, tmp_path):
    path = tmp_path / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module, x, wanted = trained(make)
        exporter = export.export_qonnx if form == "qonnx" else export.export_onnx_qcdq
        exporter(module, x[:1], str(path), dynamo=dynamo)
    compiled = Compiled(path)
    wanted = wanted.numpy()
    close = np.isclose(compiled(x.numpy()), wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())
    # Each tie may spoil a frame, and PyTorch has a few of its own. Only averages give many.
    most = len(x) // 4 if make is Shuffle else 2
    assert (~close.reshape(len(x), -1).all(axis=1)).sum() <= min(compiled.ties + 2, most)
    assert len(np.unique(wanted, axis=0)) > len(x) // 4
    assert compiled.host_ops <= BOUNDARY | {"Flatten", "Gather", "Pad"}
