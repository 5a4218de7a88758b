"""Runs one node on onnxruntime, or on ONNX's reference where that lacks the opset or the types."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from finnlike.core.kernels.in_numpy import Array, is_plain

_IR_VERSION = 10


class RuntimeKernel:
    """One node as a function of its inputs. It raises ValueError if either is rejected."""

    def __init__(self, node: NodeProto, opset: int) -> None:
        # Without its names, the node shares a session with every node that does the same.
        anonymous = NodeProto(op_type=node.op_type, attribute=node.attribute)
        anonymous.domain = "" if node.domain == "ai.onnx" else node.domain
        anonymous.output.extend(f"y{position}" for position in range(len(node.output)))
        self._node = anonymous.SerializeToString()
        self._opset = opset

    def __call__(self, inputs: Sequence[Array | None]) -> list[Array]:
        dtypes = tuple(None if x is None else x.dtype for x in inputs)
        feed = {f"x{position}": x for position, x in enumerate(inputs) if x is not None}
        try:
            return [
                np.asarray(y) for y in _session(self._node, self._opset, dtypes).run(None, feed)
            ]
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            raise ValueError(str(error)) from error


@lru_cache(maxsize=512)
def _session(anonymous_node: bytes, opset: int, dtypes: tuple[np.dtype[Any] | None, ...]) -> Any:
    import onnxruntime  # Slow to import, and many builds never need it.

    node = NodeProto.FromString(anonymous_node)
    node.input.extend("" if dtype is None else f"x{i}" for i, dtype in enumerate(dtypes))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
        for name, dtype in zip(node.input, dtypes, strict=True)
        if dtype is not None
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    versions = {node.domain: 1, "": opset}
    model = helper.make_model(
        helper.make_graph([node], "node", inputs, outputs),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()],
    )

    options = onnxruntime.SessionOptions()
    # Optimisations change results. Thread pools and arenas would exist once per session.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4  # Errors arrive as exceptions.
    if all(dtype is None or is_plain(dtype) for dtype in dtypes):
        try:
            return onnxruntime.InferenceSession(
                model.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
            pass
        except onnxruntime.capi.onnxruntime_pybind11_state.Fail as error:
            if "opset" not in str(error).lower():  # It lags behind ONNX's newest.
                raise

    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(model)
