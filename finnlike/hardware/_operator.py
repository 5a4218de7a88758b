"""The public side of the operator protocol. It asks for less than the built-in operators state."""

import re
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto

from finnlike.core.graph.domains import HARDWARE_DOMAIN
from finnlike.core.integers import Range
from finnlike.core.registry import register_custom_op
from finnlike.dataflow.conversions import Conversion, Converter, Inputs, register_converter
from finnlike.dataflow.hardware_node import CODECS, HardwareNode
from finnlike.dataflow.hardware_op import HardwareOp, Port
from finnlike.dataflow.schedule import Direct, Schedule, Steps
from finnlike.errors import InputError
from finnlike.transformation.streamline.translation import HOST_ONLY, TRANSLATORS


@dataclass(frozen=True, eq=False, kw_only=True)
class Timing:
    """When an operator reads and writes its beats.

    A frame is the operator's `cycles` steps, each of which takes `latency` cycles through the
    pipeline.

    `reads` has for each input the steps that take its beats, and `writes` for each output the steps
    that give them. By default every step does.
    """

    latency: int
    reads: Sequence[ArrayLike] | None = None
    writes: Sequence[ArrayLike] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Operator(HardwareOp):
    """Base of your hardware operators, which are frozen dataclasses too.

    A subclass defines `from_node`, `inputs`, `outputs`, `reference`, `timing` and `kernel`. It
    may define `resources`, `foldings` and `cycles`.
    """

    @classmethod
    @abstractmethod
    def from_node(cls, node: NodeProto, inputs: Inputs) -> Conversion:
        """The hardware for a node. Raise `InputError` with the reason if there is none.

        Each input is an `Operand`, an array if it is constant, or None if it is left out.
        """

    @abstractmethod
    def timing(self) -> Timing: ...

    @property
    def op_type(self) -> str:
        return _op_type(type(self))

    def output_range(self, *ranges: Range) -> Range:
        return Range.of_type(self.outputs[0].datatype)

    def schedule(self) -> Schedule:
        timing = self.timing()
        if timing.latency < 1:
            raise InputError(f"{self.op_type}: latency must be at least 1, not {timing.latency}")
        reads = _steps(self, "reads", timing.reads, self.inputs)
        writes = _steps(self, "writes", timing.writes, self.outputs)
        return Schedule(self.cycles, timing.latency, tuple(map(Direct, reads)), writes)


_Class = TypeVar("_Class", bound=type[Operator])


def register_operator(
    op_type: str, *, domain: str = "", channels_last: bool = False
) -> Callable[[_Class], _Class]:
    """Decorates the `Operator` that serves ONNX nodes of this type.

    Its tensors stream in row-major order, or with `channels_last` with axis 1 moved to the end.
    """

    def register(cls: _Class) -> _Class:
        _check_class(cls)
        if op_type in TRANSLATORS or op_type in HOST_ONLY:
            warnings.warn(
                f"finnlike builds {op_type} itself, and will not use {cls.__name__} for it; "
                "to replace it, give those nodes another type",
                stacklevel=2,
            )
        node_class = type(cls.__name__, (HardwareNode,), {"op_class": cls})
        node_class.__module__ = cls.__module__  # So that it replaces an earlier definition.
        register_custom_op(HARDWARE_DOMAIN, _op_type(cls), node_class)
        register_converter(domain, op_type, Converter(cls.from_node, channels_last))
        return cls

    return register


def _op_type(cls: type) -> str:
    """The operator's name in graphs. It starts with its package, so no built-in one has it."""
    package = cls.__module__.partition(".")[0].strip("_")
    name = re.sub(r"[^A-Za-z0-9]+", "_", f"{package}_{cls.__name__}")
    return name if name[0].isalpha() else f"x{name}"


def _check_class(cls: type[Operator]) -> None:
    name = cls.__name__
    if not (issubclass(cls, Operator) and "__dataclass_fields__" in vars(cls)):
        raise InputError(
            f"{name} must derive from Operator, and have "
            "@dataclass(frozen=True, eq=False, kw_only=True) below @register_operator"
        )
    if cls.__abstractmethods__:
        raise InputError(f"{name} must define {', '.join(sorted(cls.__abstractmethods__))}")
    hints = get_type_hints(cls)
    for field in fields(cls):
        hint = hints[field.name]
        if hint not in CODECS and getattr(hint, "__origin__", hint) is not np.ndarray:
            raise InputError(
                f"the field {field.name} of {name} must be an int, str, DataType, "
                f"tuple[int, ...] or np.ndarray of integers, not {hint}"
            )


def _steps(
    op: Operator, what: str, given: Sequence[ArrayLike] | None, ports: Sequence[Port]
) -> tuple[Steps, ...]:
    given = [range(op.cycles)] * len(ports) if given is None else given
    if len(given) != len(ports):
        raise InputError(f"{op.op_type}: Timing needs {what} for {len(ports)} ports, one list each")
    arrays = tuple(np.asarray(steps, np.int64) for steps in given)
    for steps, port in zip(arrays, ports, strict=True):
        if port.lanes < 1 or port.elements % port.lanes:
            raise InputError(
                f"{op.op_type}: a port's lanes must divide its {port.elements} elements, "
                f"not {port.lanes}"
            )
        rising = steps.ndim == 1 and (np.diff(steps, prepend=-1, append=op.cycles) > 0).all()
        if not rising or len(steps) != port.beats:
            raise InputError(
                f"{op.op_type}: Timing needs {what} that name {port.beats} rising steps, one for "
                f"each beat, from 0 to {op.cycles - 1}"
            )
    return arrays
