"""The frames that the testbench of an HLS project sends, and those that it expects."""

from collections.abc import Sequence

import numpy as np

from finnlike.core.integers import IntArray, container
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import Port
from finnlike.errors import InputError

# The second frame shows what the first left behind.
_LEAST_TEST_FRAMES = 2


def frames_for_testbench(
    design: Design, inputs: Sequence[IntArray], outputs: Sequence[IntArray]
) -> list[IntArray]:
    """The frames of each input and then of each output, checked, or made where none are given."""
    if outputs and not inputs:
        raise InputError("test outputs were given without their inputs")
    if not inputs:
        inputs, outputs = _seeded_data(design)
    _check_data("test inputs", inputs, [design.streams[name] for name in design.inputs], inputs[0])
    outputs = outputs or _reference(design, inputs)
    ports = [design.streams[name] for name in design.outputs]
    _check_data("test outputs", outputs, ports, inputs[0])
    frames = max(len(inputs[0]), _LEAST_TEST_FRAMES)
    return [np.resize(each, (frames, each.shape[1])) for each in (*inputs, *outputs)]


def _check_data(
    what: str, arrays: Sequence[IntArray], ports: Sequence[Port], first: IntArray
) -> None:
    shapes = [each.shape for each in arrays]
    expected = [(max(len(first), 1), port.elements) for port in ports]
    if shapes != expected:
        raise InputError(f"{what} must have the shapes {expected}, not {shapes}")
    for index, (array, port) in enumerate(zip(arrays, ports, strict=True)):
        if not np.all(port.datatype.allowed(array)):
            raise InputError(f"{what} of port {index} hold values outside {port.datatype.name}")


def _reference(design: Design, inputs: Sequence[IntArray]) -> list[IntArray]:
    values = design.reference(dict(zip(design.inputs, inputs, strict=True)))
    return [values[name] for name in design.outputs]


def _seeded_data(design: Design) -> tuple[list[IntArray], list[IntArray]]:
    """Random inputs and their outputs.

    The inputs are halved towards zero for as long as a reference refuses them, as a table's may.
    """
    rng = np.random.default_rng(0)
    inputs = []
    for port in (design.streams[name] for name in design.inputs):
        ends = port.datatype.min(), port.datatype.max()
        shape = _LEAST_TEST_FRAMES, port.elements
        inputs.append(rng.integers(*ends, shape, container(port.datatype), endpoint=True))
    while True:
        try:
            return inputs, _reference(design, inputs)
        except InputError:
            if not any(each.any() for each in inputs):
                raise
            inputs = [each // 2 + (each < 0) * (each % 2) for each in inputs]
