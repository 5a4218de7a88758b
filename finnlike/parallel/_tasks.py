"""What local processes and a cluster share: the form of a task, and how its failure returns."""

from collections.abc import Callable, Iterator
from typing import Any

from finnlike.errors import FinnlikeError

# A function at the top of a module. It takes what all tasks have in common, and its own item.
Task = Callable[[bytes, Any], Any]
Outcomes = Iterator[tuple[int, Any]]


def attempt(task: Task, shared: bytes, item: Any) -> Any:
    """The task's result, or else its failure as a `FinnlikeError` that can be pickled."""
    try:
        return task(shared, item)
    except FinnlikeError as error:
        return type(error)(str(error))  # Its notes name temporary folders.
    except Exception as error:
        return FinnlikeError(f"{type(error).__name__}: {error}")
