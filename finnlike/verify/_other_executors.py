"""What other executors may make of the source model."""

import numpy as np

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.recurrent.layer import QUANTIZED
from finnlike.runtime.frames import Array, Tensors, frame_count
from finnlike.verify import _kinds
from finnlike.verify._float_noise import FloatNoise
from finnlike.verify._recurrence import RecurrentRun
from finnlike.verify._source_run import SourceRun


class OtherTies:
    """Runs frames again, with each value that is within float noise of a step on either side."""

    def __init__(self, run: SourceRun, noise: FloatNoise) -> None:
        self._run, self._rng = run, np.random.default_rng(0)
        # By a node's first result, the doubt in the input at each position.
        self._windows: dict[str, dict[int, Array]] = {}
        for node in run.nodes:
            if node.op_type in _kinds.LEVELLING | _kinds.RANKINGS or run.is_step(node):
                for position, name in enumerate(node.input):
                    computed = name and not run.is_constant(name)
                    if computed and (window := noise.window(node, position)).any():
                        self._windows.setdefault(node.output[0], {})[position] = window

    @property
    def possible(self) -> bool:
        return bool(self._windows) or any(node.op_type == QUANTIZED for node in self._run.nodes)

    def tensors(self, frames: Array, trial: int) -> Tensors:
        """All tensors of the model on these frames, with ties decided anew.

        In the first two trials all ties go one way, and then each goes its own.
        """
        run = self._run
        feed = {name: run.values[name][frames] for name in run.executor.input_names}
        other = SourceRun(run.executor, run.nodes, feed)

        def sides(shape: tuple[int, ...]) -> Array | int:
            return 2 * (trial if trial < 2 else self._rng.integers(0, 2, shape, np.int8)) - 1

        for node in other.nodes:
            if node.op_type == QUANTIZED:
                other.keep(node, RecurrentRun(other, node).with_other_ties(sides))
                continue
            nudged = {}
            for position, window in self._windows.get(node.output[0], {}).items():
                x = other.values[node.input[position]]
                nudged[position] = x + sides(x.shape) * window[frames]
            other.keep(node, other.answer(node, nudged))
        return other.values


def optimised_outputs(source: ModelWrapper, feed: Tensors) -> Tensors | None:
    """The outputs by onnxruntime with its default optimisations, or None if it fails.

    Its fused kernels round biases and quantize activations, which is more than float noise.
    """
    import onnxruntime  # Slow to import, and many builds never need it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            source.model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        results = [
            session.run(None, {name: x[frame, ...] for name, x in feed.items()})
            for frame in range(frame_count(feed))
        ]
    except Exception:  # onnxruntime's errors have no base class of their own.
        return None
    names = (port.name for port in session.get_outputs())
    return dict(zip(names, map(np.stack, zip(*results, strict=True)), strict=True))
