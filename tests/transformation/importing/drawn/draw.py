"""Draws one node: its operator, opset, attributes, constants and input shape."""

import numpy as np
from onnx import defs, helper, numpy_helper

CONTRIB = "com.microsoft"
MAKERS = {}
_TYPES = {"tensor(float16)": np.float16, "tensor(double)": np.float64, "tensor(int32)": np.int32}
_SCALED = ("QuantizeLinear", "Resize", "Upsample")  # Their scales have types of their own.


class Draw:
    """The node reads `x` and writes `y`. The data in `x` are `unit` times `levels`."""

    def __init__(self, seed, op_type):
        self.rng = np.random.default_rng([seed, *op_type.encode()])
        self.op_type, self.domain = op_type, MAKERS[op_type][1]
        opsets = range(7, defs.onnx_opset_version() + 1)
        if self.domain:
            opsets = range(13, 22)
        else:
            opsets = [v for v in opsets if defs.has(op_type, v) and not self._schema(v).deprecated]
        self.opset = self.pick(opsets)
        self.constants, self.nodes = [], []
        self.dtype, self.levels, self.unit, self.tolerance = np.float32, (-32, 31), 0.25, 1e-4
        self.by_specification = None  # Pads, where onnxruntime's `auto_pad` departs from it.
        self.shape = self.sizes(self.pick([2, 3, 4]))
        if not self.domain:
            data = self._schema().inputs[op_type == "Where"]
            taken = data.types
            self.dtype = self.pick([np.float32] * 4 + [v for k, v in _TYPES.items() if k in taken])
        if self.dtype == np.int32:
            self.unit = 1
        MAKERS[op_type][0](self)
        if self.dtype == np.float16 and op_type != "QuantizeLinear":
            self.tolerance = 4e-3

    def _schema(self, opset=None):
        return defs.get_schema(self.op_type, opset or self.opset)

    def pick(self, choices):
        return list(choices)[self.rng.integers(len(choices))]

    def maybe(self, value):
        return value if self.rng.random() < 0.6 else None

    def flag(self):
        return self.pick([None, 0, 1])

    def ints(self, low, high, count):
        return self.rng.integers(low, high + 1, count).tolist()

    def sizes(self, rank, most=5):
        return [1, *self.ints(1, most, rank - 1)]

    def axis(self, rank=None):
        rank = rank or len(self.shape)
        return int(self.rng.integers(-rank if self.opset > 10 else 0, rank))

    def axes(self, rank=None):
        rank = rank or len(self.shape)
        chosen = self.rng.permutation(rank)[: self.rng.integers(1, rank + 1)]
        return (chosen - rank * self.rng.integers(0, 1 + (self.opset > 10), len(chosen))).tolist()

    def eighths(self, *shape, low=-15):
        return (self.rng.integers(low, 16, shape) / 8).astype(np.float32)

    def broadcastable(self):
        tail = self.shape[self.rng.integers(len(self.shape) + 1) :]
        return [self.pick([1, size]) for size in tail]

    def has(self, name):
        return name in self._schema().attributes

    def constant(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        if (
            array.dtype == np.float32
            and self.dtype in _TYPES.values()
            and self.op_type not in _SCALED
        ):
            array = (array * (8 if self.dtype == np.int32 else 1)).astype(self.dtype)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, *inputs, outputs=("y",), **named):
        """Each named value becomes what it is in this opset: an attribute, an input or nothing."""
        inputs, named = list(inputs), {k: v for k, v in named.items() if v is not None}
        if not self.domain:
            inputs += [named.get(formal.name) for formal in self._schema().inputs[len(inputs) :]]
            named = {name: value for name, value in named.items() if self.has(name)}
        names = [self.constant(each) for each in inputs]
        while not names[-1]:
            names.pop()
        node = helper.make_node(self.op_type, names, outputs, "drawn", domain=self.domain, **named)
        self.nodes.append(node)

    def beside(self, op_type, *inputs, output, **stated):
        names = [self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op_type, names, [output], output, **stated))


def makes(names, domain=""):
    def register(maker):
        MAKERS.update(dict.fromkeys(names.split(), (maker, domain)))

    return register
