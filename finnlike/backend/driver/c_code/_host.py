"""The host's steps as C: what their NumPy form does to a traced frame."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

import numpy as np

from finnlike.backend.driver.c_code._loops import Storage
from finnlike.backend.driver.c_code._terms import DType, c_type
from finnlike.backend.driver.c_code._tracing import OPERATORS, Body, Traced
from finnlike.backend.driver.host_code.module import Function, HostCode
from finnlike.backend.driver.host_code.values import Untranslatable
from finnlike.backend.driver.package import operators
from finnlike.backend.driver.package.description import Port, Tensor

# A longer expression goes to a buffer. One that reads a tensor twice could double at each node.
_MOST_TERMS = 64


class HostInC:
    """The lines of C for the host's steps before and after the fabric, and their storage.

    Raises `Untranslatable` for a node that has no C form.
    """

    def __init__(
        self,
        code: HostCode,
        tensors: tuple[Sequence[Tensor], Sequence[Tensor]],
        out_streams: Sequence[tuple[Port, DType]],
    ) -> None:
        self.storage, self.reads_inputs = Storage(), code.reads_inputs
        self._names = {"np": np, "ops": _operators(), "c": code.constants}
        inputs, outputs = tensors
        for tensor in (*inputs, *outputs):
            try:
                c_type(np.dtype(tensor.dtype))
            except Untranslatable as reason:
                raise Untranslatable(
                    f"the C driver cannot hold {tensor.name!r}: {reason}"
                ) from None

        body = Body(self.storage)
        # The type of each stream before its range is checked.
        self.in_types: list[DType] = []
        for n, stream in enumerate(self._run(code.to_streams, body, _inputs(body, inputs))):
            self.in_types.append(stream.dtype)
            name = self.storage.buffer(stream.dtype, stream.size, f"in{n}")
            body.array(name, stream.dtype, stream.shape).set(stream)
        self.to_streams = body.lines

        body = Body(self.storage)
        arguments = _inputs(body, inputs) if code.reads_inputs else []
        for n, (port, dtype) in enumerate(out_streams):
            name = self.storage.buffer(dtype, port.elements, f"out{n}")
            arguments.append(body.array(name, dtype, (1, 1, port.elements)))
        results = self._run(code.from_streams, body, arguments)
        for n, (tensor, values) in enumerate(zip(outputs, results, strict=True)):
            body.array(f"y{n}", np.dtype(tensor.dtype), (1, *tensor.shape)).set(values)
        self.from_streams = body.lines

    def _run(self, function: Function, body: Body, arguments: Sequence[Traced]) -> list[Any]:
        # The expressions are the compiler's own. Nothing of a model's text is in them.
        names = self._names | dict(zip(function.arguments, arguments, strict=True))
        for step in function.steps:
            before = len(body.lines)
            try:
                for variable, expression in step.assignments:
                    names[variable] = result = eval(expression, names)
                    c_type(result.dtype)
                    if isinstance(result, Traced) and not result.term.node:
                        result.term = replace(result.term, node=step.comment)
                        if len(result.term.parts) > _MOST_TERMS:
                            result.store()
            except Untranslatable as reason:
                raise Untranslatable(
                    f"{step.node} runs on the host, and the C driver has no form for it: {reason}"
                ) from None
            if len(body.lines) > before:
                body.lines.insert(before, f"// For {step.comment}")
        return [eval(result, names) for result in function.results]


def _inputs(body: Body, tensors: Sequence[Tensor]) -> list[Traced]:
    arrays = []
    for n, tensor in enumerate(tensors):
        given = np.dtype(np.float32 if tensor.dtype == "float16" else tensor.dtype)
        arrays.append(body.array(f"x{n}", given, (1, *tensor.shape)).astype(tensor.dtype))
    return arrays


def _operators() -> ModuleType:
    """A copy of the driver's `operators`, in which the traced forms replace some functions.

    Since it is a copy of the whole module, its other functions call the replacements too.
    """
    spec = operators.__spec__
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module).update(OPERATORS)
    return module
