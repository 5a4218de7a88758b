"""Runs tasks on a Dask cluster. All that they need travels with them, since no disk is shared."""

import logging
import pickle
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any

from finnlike.errors import InputError, ToolError
from finnlike.parallel._tasks import Outcomes, Task, attempt
from finnlike.parallel.fingerprint import fingerprint

try:
    import distributed
    from distributed.comm.addressing import get_address_host_port, parse_address
except ImportError:
    raise ToolError("Dask was not found; install it with `pip install distributed`") from None

# Tasks are sent a few at a time, so that a large data set is never in memory as a whole.
_TASKS_A_THREAD = 3
_LEAST_TASKS = 8


@contextmanager
def open_cluster(address: str) -> Iterator["Cluster"]:
    with _without_tracebacks(), _connect(address) as client:
        cluster = Cluster(client, address)
        if not cluster.threads():
            warnings.warn(f"the scheduler at {address} has no workers yet; waiting", stacklevel=1)
        yield cluster


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Hides the traceback that Dask logs for a lost scheduler, which our error explains better."""

    def is_plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    logger = logging.getLogger("distributed.client")
    logger.addFilter(is_plain)
    try:
        yield
    finally:
        logger.removeFilter(is_plain)


def _connect(address: str) -> Any:
    try:
        # Dask would take some other texts as the wish for a cluster of its own.
        scheme, _ = parse_address(address)
        host, _ = get_address_host_port(address)
        if not host or scheme == "inproc":
            raise ValueError(address)
    except (ValueError, NotImplementedError):
        raise InputError(
            f"{address!r} is not a scheduler's address; write it like tcp://head:8786"
        ) from None
    try:
        return distributed.Client(address, set_as_default=False, direct_to_workers=False)
    except (OSError, TypeError) as error:
        raise ToolError(
            f"no Dask scheduler answers at {address} ({error}); start one with `dask scheduler`"
        ) from None


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._entry = _entry(fingerprint())

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def map(self, task: Task, shared: bytes, items: Iterable[Any]) -> Outcomes:
        try:
            yield from self._map(task, shared, enumerate(items))
        except (CancelledError, OSError, distributed.client.ClosedClientError):
            raise ToolError(f"the scheduler at {self._address} was lost") from None

    def _map(self, task: Task, shared: bytes, items: Iterator[tuple[int, Any]]) -> Outcomes:
        # A task, and not scattered data, so that the scheduler can replace it when workers die.
        common = self._submit("shared", bytes, shared)
        positions: dict[Any, int] = {}
        finished = distributed.as_completed(loop=self._client.loop)
        while True:
            room = max(_LEAST_TASKS, _TASKS_A_THREAD * self.threads()) - len(positions)
            for position, item in islice(items, max(room, 0)):
                request = pickle.dumps((attempt, task, item))
                future = self._submit(task.__name__.strip("_"), self._entry, common, request)
                positions[future] = position
                finished.add(future)
            if not positions:
                return
            future = next(finished)
            yield positions.pop(future), _outcome(future)

    def _submit(self, kind: str, function: Callable[..., Any], *arguments: Any) -> Any:
        # The scheduler balances by how long earlier tasks with the same start of the key took.
        key = f"finnlike_{kind}-{uuid.uuid4().hex}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=key)


def _outcome(future: Any) -> Any:
    try:
        answer = future.result()
    except distributed.KilledWorker:
        return ToolError("each worker that took it died; look at their memory limits and logs")
    if isinstance(answer, str):
        raise ToolError(f"{answer}; install the same finnlike on all workers, and restart them")
    return pickle.loads(answer)


def _entry(wanted: str) -> Callable[[bytes, bytes], bytes | str]:
    """The function that a worker runs for each task. It refuses unless its finnlike is `wanted`."""

    # A nested function travels as code. So the scheduler needs no finnlike, and a worker without
    # the right one can say so.
    def entry(shared: bytes, request: bytes) -> bytes | str:
        import pickle
        import socket

        try:
            from finnlike.parallel.fingerprint import fingerprint
        except ImportError:
            return f"a worker on {socket.gethostname()} has no finnlike, or an old one"
        if fingerprint() != wanted:
            return f"a worker on {socket.gethostname()} has another finnlike than this one"
        attempt, task, item = pickle.loads(request)
        return pickle.dumps(attempt(task, shared, item))

    return entry
