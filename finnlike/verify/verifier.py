"""The three levels of verification. Each raises at the first node that differs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from finnlike.core.execution.executor import Executor
from finnlike.core.integers import IntArray
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.design import Design
from finnlike.errors import VerificationError
from finnlike.runtime.frames import Tensors, frame_count
from finnlike.runtime.host import Host
from finnlike.transformation.streamline.source import Checkpoint
from finnlike.verify._against_expected import ExpectedOutputs
from finnlike.verify._against_source import compare_with_source
from finnlike.verify._source_run import within
from finnlike.verify.random_frames import with_spare_codes

Outcome = dict[str, int | str]
Streams = Mapping[str, IntArray]

# Elements of the largest stream, in all the frames that are held in memory together.
_PIECE = 1 << 21


class Verifier:
    def __init__(self, host: Host, frames: Tensors, expected: Tensors | None) -> None:
        self._host, self._design, self._expected = host, host.design, expected
        self._frames = frame_count(frames)
        largest = max(port.elements for port in self._design.streams.values())
        size = max(2, _PIECE // largest)
        self._pieces = {
            first: host.accept({name: x[first : first + size] for name, x in frames.items()}, first)
            for first in range(0, self._frames, size)
        }

    def test_data(self) -> tuple[list[IntArray], list[IntArray]]:
        """The integers at the input and output ports for two frames, for the testbenches."""
        inputs = [values[:2] for values in self._host.to_streams(self._pieces[0])]
        streams = self._reference(inputs)
        return inputs, [streams[name] for name in self._design.outputs]

    def python(
        self, source: ModelWrapper, checkpoints: Mapping[str, Checkpoint] | None, unpruned: Host
    ) -> Outcome:
        """Holds the design against the source model, and against any expected outputs.

        Without checkpoints, the source is an integer graph already, and must be met exactly.

        Checkpoints are in the streams of `unpruned`, which still has any dead channels.
        """
        ties, expected = 0, None
        if self._expected is not None:
            expected = ExpectedOutputs(source, self._expected, streamlined=checkpoints is None)
        for first, feed in self._pieces.items():
            if checkpoints is None:
                self._require_outputs(feed, Executor(source).run(feed), first)
            else:
                ties += compare_with_source(source, checkpoints, unpruned, feed, first).ties
                if unpruned is not self._host:
                    self._require_same_outputs(unpruned.design, feed, first)
            if expected:
                expected.compare(feed, self._outputs(feed), first)
        outcome = self._passed(ties)
        if checkpoints is None:
            outcome["against"] = "streamlined graph"
        return outcome | expected.outcome() if expected else outcome

    def cppsim(self, folder: Path) -> Outcome:
        from finnlike.backend.hls.cppsim import CppSimulator

        simulator = CppSimulator(folder)

        def check(inputs: Sequence[IntArray], right: Streams, first: int) -> None:
            self._compare("cppsim", simulator.streams(inputs), right, first)
            self._compare("cppsim", self._named(simulator.run(inputs)), right, first)
            if first == 0:
                bounded = simulator.run_bounded([values[:3] for values in inputs])
                self._compare("cppsim with bounded streams", self._named(bounded), right, first)

        return self._simulate(check)

    def rtlsim(self, folder: Path, latency: int) -> Outcome:
        from finnlike.backend.rtl.rtlsim import RtlSimulator

        simulator, predicted = RtlSimulator(folder), (self._design.cycles, latency)

        def check(inputs: Sequence[IntArray], right: Streams, first: int) -> None:
            self._compare("rtlsim", simulator.streams(inputs), right, first)
            if first != 0:
                return
            few = [values[:4] for values in inputs]
            stalled = simulator.run(few, stall=0.3, seed=1)
            self._compare("rtlsim with stalls", self._named(stalled), right, first)
            measured = simulator.measure(few)
            timing = (measured.cycles_per_frame, measured.latency_cycles)
            if timing != predicted:
                raise VerificationError(
                    f"rtlsim: the design takes {timing[0]} cycles a frame with a latency of "
                    f"{timing[1]}, but {predicted[0]} and {predicted[1]} were predicted"
                )

        return self._simulate(check)

    def _simulate(self, check: Callable[[Sequence[IntArray], Streams, int], None]) -> Outcome:
        for first, feed in self._pieces.items():
            inputs = self._host.to_streams(feed)
            check(inputs, self._reference(inputs), first)
        if spare := with_spare_codes(self._host, inputs):
            check(spare, self._reference(spare), self._frames)
        return self._passed()

    def _require_same_outputs(self, other: Design, feed: Tensors, first: int) -> None:
        inputs = self._host.to_streams(feed)
        ours = self._reference(inputs)
        theirs = other.reference(dict(zip(other.inputs, inputs, strict=True)))
        right = self._named([theirs[name] for name in other.outputs])
        self._compare("python, without dead channels", ours, right, first)

    def _passed(self, ties: int = 0) -> Outcome:
        return {"frames": self._frames, "mismatches": 0, "ties": ties}

    def _reference(self, inputs: Sequence[IntArray]) -> dict[str, IntArray]:
        return self._design.reference(dict(zip(self._design.inputs, inputs, strict=True)))

    def _named(self, outputs: Sequence[IntArray]) -> dict[str, IntArray]:
        return dict(zip(self._design.outputs, outputs, strict=True))

    def _compare(self, level: str, seen: Streams, right: Streams, first: int) -> None:
        for name in filter(seen.__contains__, right):
            wrong = seen[name] != right[name][: len(seen[name])]
            if wrong.any():
                frame, element = np.argwhere(wrong)[0]
                raise VerificationError(
                    f"{level}: the first to differ from the integer graph is "
                    f"{_writer(self._design, name)}. In frame {first + frame}, element {element} "
                    f"is {seen[name][frame, element]} and should be {right[name][frame, element]}; "
                    f"{wrong.sum():,} of {wrong.size:,} elements differ"
                )

    def _outputs(self, feed: Tensors) -> Tensors:
        streams = self._reference(self._host.to_streams(feed))
        return self._host.from_streams([streams[name] for name in self._design.outputs], feed)

    def _require_outputs(self, feed: Tensors, wanted: Tensors, first: int) -> None:
        for name, ours in self._outputs(feed).items():
            theirs = np.broadcast_to(wanted[name], ours.shape)
            if (wrong := ~within(ours, theirs, 0).reshape(len(ours), -1)).any():
                frame, element = np.argwhere(wrong)[0]
                raise VerificationError(
                    f"python: the output {name!r} is not that of the streamlined graph. In frame "
                    f"{first + frame}, element {element} is {ours[frame].flat[element]:.9g} and "
                    f"should be {theirs[frame].flat[element]:.9g}"
                )


def _writer(design: Design, stream: str) -> str:
    return design.writers[stream].label if stream in design.writers else f"the input {stream}"
