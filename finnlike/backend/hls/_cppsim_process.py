"""One running simulator, and the protocol that simulator.hpp describes."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from finnlike.core.integers import IntArray
from finnlike.errors import VerificationError

_REPORTED_BYTES = 20_000


class SimulatorProcess:
    """A simulator in a process of its own, so that a crash or a hang in it spares Python."""

    def __init__(self, program: Path, arguments: Sequence[str], directory: Path) -> None:
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it
        self._process = subprocess.Popen(
            [program, *arguments],
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            env={**os.environ, "UBSAN_OPTIONS": "abort_on_error=1"},
            start_new_session=True,  # Ctrl-C is for Python, which then stops this.
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def frames_abreast(self) -> int:
        """How many frames cost no more time than one. Ask once, before the first batch."""
        answer = np.zeros(1, np.int64)
        self._receive(answer)
        return int(answer[0])

    def exchange(self, inputs: Sequence[IntArray], outputs: Sequence[IntArray]) -> None:
        """Simulates a batch and fills `outputs`. All arrays are contiguous."""
        with suppress(BrokenPipeError):  # The missing answer is reported, with its cause.
            for array in (np.array([len(inputs[0])], np.int64), *inputs):
                self._input.write(array.data)
            self._input.flush()
        for array in outputs:
            self._receive(array)

    def _receive(self, array: IntArray) -> None:
        if self._output.readinto(array.data) == array.nbytes:  # type: ignore[attr-defined]
            return
        status = self._process.wait()
        self._messages.seek(max(0, self._messages.seek(0, os.SEEK_END) - _REPORTED_BYTES))
        cause = self._messages.read().decode(errors="replace").strip()
        raise VerificationError(f"C simulation failed: {cause or f'it ended with status {status}'}")

    def stop(self) -> None:
        """Kills the process, which also wakes a thread that waits in `exchange`."""
        self._process.kill()

    def close(self) -> None:
        self.stop()
        self._process.wait()
        with suppress(BrokenPipeError):
            self._input.close()
        self._output.close()
        self._messages.close()
