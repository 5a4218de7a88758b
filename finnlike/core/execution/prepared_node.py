"""One node, ready to run on a single frame or on many."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import numpy as np
from onnx import ModelProto, NodeProto, helper

from finnlike.core.array_op import ArrayOp
from finnlike.core.custom_op import CustomOp, on_one_frame
from finnlike.core.execution._batching import FramedKernel
from finnlike.core.kernels.in_numpy import Array
from finnlike.core.kernels.standard import Kernel, blaming, standard_kernel
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import is_custom_op
from finnlike.core.tensor_types import standard_opset

Inputs = Sequence[Array | None]


class PreparedNode:
    """A node with its kernel. `framed` marks the inputs that are not constant."""

    def __init__(self, node: NodeProto, model: ModelWrapper, framed: Sequence[bool]) -> None:
        self._node = node
        self._framed = framed
        self._opset = standard_opset(model)
        self._op: CustomOp | None = model.get_customop_wrapper(node) if is_custom_op(node) else None
        self._kernel = _splat(self._op.prepare(model)) if self._op else self._standard_kernel()
        self._framed_kernel: Kernel | None = None
        if self._op and self._op.batched:
            self._framed_kernel = self._kernel

    def run_frame(self, inputs: Inputs) -> list[Array]:
        """Runs the node on one frame: no input or output has an axis of frames."""
        with self._blamed():
            if self._op and self._op.batched:
                return on_one_frame(self._kernel, inputs, self._framed)
            return self._kernel(inputs)

    def run(self, inputs: Inputs) -> list[Array]:
        """Runs the node on many frames.

        The framed inputs have an axis of frames, and if there are any, so have the outputs.
        """
        if not any(self._framed):
            return self.run_frame(inputs)
        with self._blamed():
            if self._framed_kernel is None:
                self._framed_kernel = FramedKernel(
                    self._node, self._op, self._kernel, self._framed, self._opset
                )
            return self._framed_kernel(inputs)

    def _standard_kernel(self) -> Kernel:
        with self._blamed():
            return standard_kernel(self._node, self._opset)

    def _blamed(self) -> AbstractContextManager[object]:
        # The fault of someone else's operator may be a bug, and keeps its traceback.
        is_ours = isinstance(self._op, ArrayOp | None)
        return blaming(self._node) if is_ours else np.errstate(all="ignore")


def _splat(function: Callable[..., Sequence[Array]]) -> Kernel:
    return lambda inputs: list(function(*inputs))


def evaluate_node(node: NodeProto, inputs: Inputs, opset: int) -> list[Array]:
    """Run one node on plain arrays, with no frames axis. None stands for an input left out."""
    arrays = [None if x is None else np.asarray(x) for x in inputs]
    model = ModelWrapper(ModelProto(opset_import=[helper.make_opsetid("", opset)]))
    if node.domain:
        # A custom operator may look up its operands while it is prepared.
        for name, x in zip(node.input, arrays, strict=False):
            if x is not None:
                model.set_tensor_shape(name, x.shape, helper.np_dtype_to_tensor_dtype(x.dtype))
    return PreparedNode(node, model, [False] * len(arrays)).run_frame(arrays)
