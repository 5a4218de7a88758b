"""FINN's `verify_steps`: sample inputs, and the outputs that each stage must give for them."""

import math
import os
from collections.abc import Mapping

import numpy as np

from finnlike.compat.build_directory.steps import VERIFY_STEPS
from finnlike.core.execution.executor import Executor
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.tensor_types import TensorType
from finnlike.errors import VerificationError
from finnlike.runtime.engines import Engines
from finnlike.runtime.frames import (
    Frames,
    Tensors,
    as_frames,
    frame_count,
    require_one_answer_each,
    write_frames,
)
from finnlike.runtime.host import Host, edge_types
from finnlike.storage.array_file import map_file


class Samples:
    """Sample frames with their expected outputs, which default to the source model's own."""

    def __init__(
        self, source: ModelWrapper, frames: Frames, expected: Frames | None, tolerance: float
    ) -> None:
        self._source, self._tolerance = source, tolerance
        inputs, self._outputs = edge_types(source)
        self.frames = _reshaped(frames, inputs, "input")
        self._expected = None if expected is None else _reshaped(expected, self._outputs, "output")
        require_one_answer_each(self.frames, self._expected)
        self._count = frame_count(self.frames)

    def verify(self, name: str, graphs: Mapping[str, ModelWrapper], engines: Engines) -> None:
        """Writes the output for each sample, and raises if any is not the expected one."""
        step, host = VERIFY_STEPS[name], engines.host
        if step.graph:
            outputs = self._executed(graphs[step.graph], host)
        else:
            outputs = as_frames(engines.run(self.frames, step.level).outputs, self._outputs)
        expected = self._expected or self._executed(self._source, host)
        folder, faults = engines.folder / "verification_output", []
        folder.mkdir(exist_ok=True)
        for sample in range(self._count):
            ours = {key: values[sample] for key, values in outputs.items()}
            fault = self._fault(ours, {key: values[sample] for key, values in expected.items()})
            verdict, suffix = "FAIL" if fault else "SUCCESS", "npz" if len(ours) > 1 else "npy"
            write_frames(folder / f"verify_{name}_{sample}_{verdict}.{suffix}", ours)
            if fault:
                faults.append(f"In sample {sample}, {fault}")
        if faults:
            raise VerificationError(
                f"{name}: {len(faults):,} of {self._count:,} samples are further from the expected "
                f"output than the verification_atol of {self._tolerance:g}. {faults[0]}"
            )

    def _executed(self, model: ModelWrapper, host: Host) -> Tensors:
        results = Executor(model).run(host.accept(self.frames))
        return {
            name: np.broadcast_to(results[name], (self._count, *tensor.shape))
            for name, tensor in self._outputs.items()
        }

    def _fault(self, ours: Tensors, theirs: Tensors) -> str | None:
        for name, values in ours.items():
            close = np.isclose(values, theirs[name], atol=self._tolerance)
            if not close.all():
                at = int(np.argmin(close))
                return (
                    f"element {at} of {name!r} is {values.flat[at]:.7g} "
                    f"and was expected to be {theirs[name].flat[at]:.7g}"
                )
        return None


def _reshaped(given: Frames, wanted: Mapping[str, TensorType], what: str) -> Tensors:
    """The samples in the model's shapes. FINN takes any shape that has the right size."""
    if isinstance(given, str | os.PathLike):
        given = map_file(given)
    tensor, *others = wanted.values()
    if isinstance(given, np.ndarray) and not others and math.prod(given.shape[1:]) == tensor.size:
        given = given.reshape(-1, *tensor.shape)
    return as_frames(given, wanted, what)
