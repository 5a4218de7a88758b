"""Holds an operator's C++ and RTL to what its Python class states."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np

from finnlike.core.integers import IntArray, container
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, HardwareOp, Port
from finnlike.errors import InputError, VerificationError
from finnlike.hardware._handshakes import handshakes, harness_stalls
from finnlike.hardware._operator import Operator

_STALLS = (0.0, 0.3, 0.7)
_FRAMES = 6

Streams = Mapping[str, IntArray]


def check_operator(*examples: Operator, foldings: int = 4, seed: int = 0) -> None:
    """Runs instances of an operator through NumPy, C++ and RTL, on random and extreme inputs.

    Each is checked as it is, and in up to `foldings` of its foldings. The RTL must also keep to
    its `timing` cycle for cycle, with and without stalls. A difference raises `VerificationError`.
    """
    if not examples or not all(isinstance(op, Operator) for op in examples):
        raise InputError("check_operator takes one or more instances of an Operator")
    rng = np.random.default_rng(seed)
    layers: list[Layer] = []
    values: dict[str, IntArray] = {}
    for example in examples:
        inputs = [_frames(port, rng) for port in example.inputs]
        result = _reference(example, inputs)
        for op in _variants(example, foldings):
            name = f"{op.op_type}_{len(layers)}"
            streams = tuple(f"{name}_in{port}" for port in range(len(inputs)))
            layer = Layer(name, op, streams, (f"{name}_out",))
            layers.append(layer)
            values.update(zip((*streams, *layer.outputs), (*inputs, result), strict=True))
            _compare("the reference of a folding", op, _reference(op, inputs), result)
    # Side by side, so that each back end compiles once.
    design = Design(
        tuple(layers),
        tuple(name for layer in layers for name in layer.inputs),
        tuple(layer.outputs[0] for layer in layers),
    )
    with tempfile.TemporaryDirectory(prefix="finnlike-") as work:
        _check_cpp(design, values, Path(work, "hls"))
        _check_rtl(design, values, Path(work, "rtl"), seed)


def _frames(port: Port, rng: np.random.Generator) -> IntArray:
    """Random frames, among them one of the lowest value, one of the highest, and one of both."""
    ends, shape = (int(port.datatype.min()), int(port.datatype.max())), (_FRAMES, port.elements)
    frames: IntArray = rng.integers(*ends, shape, container(port.datatype), endpoint=True)
    frames[1], frames[2], frames[3] = *ends, rng.choice(ends, port.elements)
    return frames


def _variants(example: HardwareOp, count: int) -> Iterator[HardwareOp]:
    """The example, and foldings that are spread from its fastest to its slowest."""
    yield example
    others = [
        op
        for op in example.foldings()
        if op.folding != example.folding
        and all(port.bits <= MAX_BEAT_BITS for port in (*op.inputs, *op.outputs))
    ]
    others.sort(key=lambda op: op.cycles)
    for position in np.linspace(0, len(others) - 1, min(count, len(others))):
        yield others[round(position)]


def _reference(op: HardwareOp, inputs: Sequence[IntArray]) -> IntArray:
    op.schedule()
    if len(op.outputs) != 1:
        raise InputError(f"{_described(op)} must have one output, not {len(op.outputs)}")
    if op.cycles < (beats := max(port.beats for port in (*op.inputs, *op.outputs))):
        raise InputError(f"{_described(op)} must take at least {beats} cycles, not {op.cycles}")
    port, results = op.outputs[0], op.reference(*(frames.copy() for frames in inputs))
    shape = (_FRAMES, port.elements)
    is_one = isinstance(results, tuple) and len(results) == 1
    if not (is_one and results[0].shape == shape and results[0].dtype.kind in "iu"):
        raise VerificationError(
            f"the reference of {_described(op)} must return a tuple of one integer array, "
            f"of shape {shape} for {_FRAMES} frames"
        )
    for extreme in (int(results[0].min()), int(results[0].max())):
        if not port.datatype.min() <= extreme <= port.datatype.max():
            raise VerificationError(
                f"the reference of {_described(op)} gives {extreme}, "
                f"which its output type {port.datatype} cannot hold"
            )
    return results[0]


def _check_cpp(design: Design, values: Streams, folder: Path) -> None:
    from finnlike.backend.hls.cppsim import CppSimulator
    from finnlike.backend.hls.project import write_hls

    write_hls(design, folder)
    inputs = [values[name] for name in design.inputs]
    for checked in (False, True):
        results = CppSimulator(folder, checked=checked).run(inputs)
        for layer, seen in zip(design.layers, results, strict=True):
            _compare("the C++", layer.op, seen, values[layer.outputs[0]])


def _check_rtl(design: Design, values: Streams, folder: Path, seed: int) -> None:
    from finnlike.backend.rtl.project import write_rtl
    from finnlike.backend.rtl.rtlsim import RtlSimulator

    write_rtl(design, folder)
    simulator = RtlSimulator(folder)
    for stall in _STALLS:
        traces = simulator.trace([values[name] for name in design.inputs], stall=stall, seed=seed)
        engine = "the RTL under stalls" if stall else "the RTL"
        for layer in design.layers:
            _compare(engine, layer.op, traces[layer.outputs[0]].values, values[layer.outputs[0]])
            due = handshakes(layer, _FRAMES, harness_stalls(design, stall, seed))
            late = [
                (min(seen, cycle), name, beat, seen, cycle)
                for name, cycles in due.items()
                for beat, (seen, cycle) in enumerate(zip(traces[name].cycles, cycles, strict=True))
                if seen != cycle
            ]
            if late:
                _, name, beat, seen, cycle = min(late)
                remedy = "let fl_pipeline control every stage" if stall else "correct one of them"
                raise VerificationError(
                    f"{engine} does not keep to the timing of {_described(layer.op)}: beat {beat} "
                    f"of {name.rpartition('_')[2]} moves in cycle {seen}, not {cycle}; {remedy}"
                )


def _compare(engine: str, op: HardwareOp, seen: IntArray, right: IntArray) -> None:
    if (wrong := seen != right).any():
        frame, element = np.argwhere(wrong)[0]
        raise VerificationError(
            f"{engine} differs from the reference of {_described(op)}. In frame {frame}, element "
            f"{element} is {seen[frame, element]} and should be {right[frame, element]}; "
            f"{wrong.sum():,} of {wrong.size:,} elements differ"
        )


def _described(op: HardwareOp) -> str:
    values = ((field.name, getattr(op, field.name)) for field in fields(op))
    shown = (f"{name}={value}" for name, value in values if not isinstance(value, np.ndarray))
    return f"{type(op).__name__}({', '.join(shown)})"
