"""The error that docs/exactness.md allows fixed point, for each tensor of the source model."""

from collections.abc import Mapping

import numpy as np
from onnx import NodeProto

from finnlike.core.execution.executor import Executor
from finnlike.core.graph.nodes import attributes
from finnlike.core.kernels.small_floats import small_float
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.runtime.frames import Array, Tensors
from finnlike.transformation.allowances import OF_LIMIT, OF_SIZE, OF_STEP, largest_ordinary
from finnlike.transformation.streamline.drafting.masks import is_huge
from finnlike.transformation.streamline.nodes.normalization import NORMALIZATIONS
from finnlike.transformation.streamline.values.pointwise import POINTWISE, along_axis
from finnlike.verify import _kinds
from finnlike.verify._source_run import SourceRun

# In a tensor that may hold masks, these are no ordinary values, even after some scaling.
_LEAST_SCALED_MASK = 2.0**16
_KEEPING_MASKS = {"LogSoftmax", *POINTWISE, *_kinds.REARRANGING, *_kinds.EXTREMES}


class Allowances:
    """The size of each tensor of a run, and the error that fixed point may add to it.

    No tensor counts as smaller than its `usual` size, however faint the frames are.
    """

    def __init__(self, run: SourceRun, usual: Mapping[str, float]) -> None:
        self._run, self._usual = run, usual
        self._sizes: dict[str, float] = {}
        self._masked: set[str] = set()
        self._normalized: set[str] = set()
        for node in run.nodes:
            if node.op_type in _KEEPING_MASKS and any(map(self._may_hold_masks, node.input)):
                self._masked.update(node.output)
            squaring = run.producers.get(node.input[0])
            if node.op_type == "ReduceMean" and squaring and self._is_square(squaring):
                self._normalized.add(squaring.input[0])

    def size(self, name: str) -> float:
        """The tensor's largest ordinary value."""
        if name not in self._sizes:
            largest = largest_ordinary(self.magnitudes(name))
            self._sizes[name] = max(largest, self._usual.get(name, 0))
        return self._sizes[name]

    def magnitudes(self, name: str) -> Array:
        """The tensor's absolute values, with zero in place of masks, infinities and NaNs."""
        sizes = np.abs(self._run.values[name].astype(np.float64))
        return np.where(sizes < (_LEAST_SCALED_MASK if name in self._masked else np.inf), sizes, 0)

    def of_size(self, name: str) -> float:
        """The error that is allowed as a share of the tensor's size."""
        return OF_SIZE * self.size(name)

    def at_step(self, node: NodeProto, position: int = 0) -> Array | float:
        """The error that is allowed in an input of a node that rounds or decides."""
        values, kind, name = self._run.values, node.op_type, node.input[position]
        y, settings = values[node.output[0]], attributes(node)
        if kind in {"QuantAvgPool2d", *_kinds.TO_WHOLE} or (kind == "Cast" and y.dtype.kind != "b"):
            return max(OF_STEP, OF_LIMIT * self.size(name))
        if kind not in ("FloatQuant", "IntQuant", "Quant", "QuantizeLinear", "Trunc"):
            return self.of_size(name)
        step, *others = (values[each].astype(np.float64) for each in node.input[1:] if each)
        if kind == "QuantizeLinear":
            step = along_axis(step, settings, values[name].shape[1:])
            form = small_float(y.dtype)
            levels = np.asarray(form.largest if form else 256.0**y.itemsize)
        elif kind == "FloatQuant":
            levels = np.minimum(others[3], 2.0 ** (2 ** others[0] - others[2]))
        elif settings.get("signed", 1) and (others[1] == 1).all():
            return self.of_size(name)
        else:
            levels = 2.0 ** (others[1] - (kind != "Trunc") * settings.get("signed", 1))
        allowed: Array = np.abs(step) * np.maximum(OF_STEP, OF_LIMIT * levels)
        return allowed

    def at_normalization(self, node: NodeProto) -> dict[str, float]:
        """The error that is allowed in the input that a node normalizes, by that input's name.

        The node may be one of several that spell a normalization out. Empty for any other.
        """
        run = self._run
        if node.op_type in NORMALIZATIONS:
            return {node.input[0]: self.of_size(node.input[0])}
        for name in node.input if node.op_type in ("Div", "Mul", "Pow") else ():
            if name in self._normalized:
                before = run.producers.get(name)
                whole = before.input[0] if before and before.op_type == "Sub" else name
                return {name: max(self.of_size(name), self.of_size(whole))}
        return {}

    def _may_hold_masks(self, name: str) -> bool:
        if not (name and self._run.is_constant(name)):
            return name in self._masked
        values = self._run.values[name]
        return values.dtype.kind == "f" and bool(is_huge(values).any())

    def _is_square(self, node: NodeProto) -> bool:
        if node.op_type == "Pow" and self._run.is_constant(node.input[1]):
            return bool((self._run.values[node.input[1]] == 2).all())
        return node.op_type == "Mul" and node.input[0] == node.input[1]


def usual_sizes(source: ModelWrapper, feed: Tensors) -> dict[str, float]:
    """For each tensor, its size in a middling one of the frames in which it is not all zero."""
    run = SourceRun(Executor(source), list(source.graph.node), feed)
    allowances, names = Allowances(run, {}), [x for node in run.walk() for x in node.output if x]
    usual = {}
    for name in names:
        sizes = allowances.magnitudes(name).reshape(len(run.values[name]), -1)
        largest = sizes.max(axis=1, where=sizes <= allowances.size(name), initial=0)
        usual[name] = float(np.median(largest[largest > 0])) if largest.any() else 0.0
    return usual
