"""Runs independent tasks. One that fails, or takes its process along, stops no other."""

import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from queue import LifoQueue
from typing import Any, Protocol

from finnlike.backend.tools import cores
from finnlike.errors import InputError, ToolError
from finnlike.parallel._tasks import Outcomes, Task, attempt


class Pool(Protocol):
    def map(self, task: Task, shared: bytes, items: Iterable[Any]) -> Outcomes:
        """Each item's position and result, as they finish. A failure's result is its error."""


def open_pool(scheduler: str | None, jobs: int | None) -> AbstractContextManager[Pool]:
    if scheduler is not None:
        if jobs is not None:
            raise InputError("jobs are local processes, and a cluster has its own; give only one")
        from finnlike.parallel._cluster import open_cluster

        return open_cluster(scheduler)
    if jobs is not None and jobs < 1:
        raise InputError(f"the number of jobs must be at least 1, not {jobs}")
    return nullcontext(_ThisProcess()) if jobs == 1 else _open_processes(jobs or cores())


class _ThisProcess:
    def map(self, task: Task, shared: bytes, items: Iterable[Any]) -> Outcomes:
        for position, item in enumerate(items):
            with warnings.catch_warnings(action="ignore"):
                outcome = attempt(task, shared, item)
            yield position, outcome


class _Process:
    """A Python process that runs one task at a time, and starts when it is first needed.

    It is not from `multiprocessing`, which would run the caller's script again, or fork its
    threads.
    """

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None
        self._stopped = False

    def call(self, task: Task, shared: bytes, item: Any) -> Any:
        child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        try:
            if not self._stopped:
                pickle.dump((task, shared, item), child.stdin)
                child.stdin.flush()
                return pickle.load(child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            pass
        status = self.end()
        hint = "; if memory ran out, use fewer jobs" if status == -signal.SIGKILL else ""
        return ToolError(f"its process ended with status {status}{hint}")

    def interrupt(self) -> None:
        self._stopped = True
        if child := self._child:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGTERM)

    def end(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(OSError), child:
            pass
        return child.wait()

    @staticmethod
    def _start() -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-W", "ignore", "-c", f"import {__name__} as m; m.serve()"],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            process_group=0,  # So that the tools which it runs can be ended with it.
        )


class _Processes:
    def __init__(self, processes: list[_Process], threads: ThreadPoolExecutor) -> None:
        self._threads = threads
        self._idle: LifoQueue[_Process] = LifoQueue()  # Those that have started come first.
        for process in processes:
            self._idle.put(process)

    def map(self, task: Task, shared: bytes, items: Iterable[Any]) -> Outcomes:
        def call(position: int, item: Any) -> tuple[int, Any]:
            process = self._idle.get()
            try:
                return position, process.call(task, shared, item)
            finally:
                self._idle.put(process)

        for future in as_completed([self._threads.submit(call, *e) for e in enumerate(items)]):
            yield future.result()


@contextmanager
def _open_processes(count: int) -> Iterator[Pool]:
    processes, threads = [_Process() for _ in range(count)], ThreadPoolExecutor(count)
    try:
        yield _Processes(processes, threads)
    except BaseException:
        threads.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.interrupt()
        raise
    finally:
        threads.shutdown()
        for process in processes:
            process.end()


def serve() -> None:
    """The loop of a `_Process`: reads tasks from its input, and writes their results."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(EOFError, OSError, KeyboardInterrupt, pickle.UnpicklingError), answers:
        while True:
            pickle.dump(attempt(*pickle.load(sys.stdin.buffer)), answers)
            answers.flush()
