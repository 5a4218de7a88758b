"""Progress and results: live on a terminal and in a notebook, and plain lines anywhere else."""

import os
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial

from finnlike.display.markup import printable
from finnlike.display.notebook import in_notebook

Advance = Callable[[int], None]

# Seconds between two lines about the same step, where they pile up and where they do not.
_PLAIN_INTERVAL, _NOTEBOOK_INTERVAL = 10.0, 0.5
_INDENT = 10


class Alarm(str):
    """Bad news, which stands out where there is colour."""


class Console:
    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet

    def table(self, rows: Mapping[str, str]) -> None:
        if not self._quiet:
            row = _terminal_row if sys.stdout.isatty() else _plain_row
            print("\n".join(row(key, text) for key, text in rows.items()), flush=True)

    @contextmanager
    def step(
        self, title: str, total: int | None = None, *, unit: str = "frames"
    ) -> Iterator[Advance]:
        """Shows a step's progress. Yields a function to call with the units newly done."""
        if self._quiet:
            yield lambda done: None
            return
        progress: AbstractContextManager[Advance]
        if in_notebook():
            progress = _replacing(self._status_line, title, total, unit)
        else:
            progress = _live(title, total) if sys.stderr.isatty() else _plain(title, total, unit)
        with progress as advance:
            yield advance

    @cached_property
    def _status_line(self) -> Callable[[str], None]:
        line = sys.modules["IPython.display"].display({"text/plain": ""}, raw=True, display_id=True)
        return lambda text: line.update({"text/plain": text}, raw=True)


def _plain_row(key: str, text: str) -> str:
    return printable(f"{key:<{_INDENT - 1}} {text}").replace("\n", "\n" + " " * _INDENT)


def _terminal_row(key: str, text: str) -> str:
    width = max(shutil.get_terminal_size().columns - _INDENT, 40)
    wrap = partial(textwrap.fill, width=width, break_long_words=False, break_on_hyphens=False)
    row = _plain_row(key, "\n".join(map(wrap, printable(text).split("\n"))))
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return row
    rest = row[len(key) :]
    return f"\x1b[1m{key}\x1b[0m" + (f"\x1b[31m{rest}\x1b[0m" if isinstance(text, Alarm) else rest)


def _counting(show: Callable[[str], None], total: int | None, unit: str, pause: float) -> Advance:
    done, shown, lock = 0, time.monotonic(), threading.Lock()

    def advance(more: int) -> None:
        nonlocal done, shown
        with lock:
            done += more
            if time.monotonic() - shown > pause:
                shown = time.monotonic()
                show(f"{done:,} of {total:,} {unit}" if total else f"{done:,} {unit}")

    return advance


@contextmanager
def _plain(title: str, total: int | None, unit: str) -> Iterator[Advance]:
    say = partial(print, file=sys.stderr, flush=True)
    say(f"{title} ...")
    yield _counting(lambda count: say(f"  {count}"), total, unit, _PLAIN_INTERVAL)


@contextmanager
def _replacing(
    show: Callable[[str], None], title: str, total: int | None, unit: str
) -> Iterator[Advance]:
    show(f"{title} ...")
    try:
        yield _counting(lambda count: show(f"{title}: {count}"), total, unit, _NOTEBOOK_INTERVAL)
    finally:
        show("")


@contextmanager
def _live(title: str, total: int | None) -> Iterator[Advance]:
    from rich import console, progress

    columns = [progress.SpinnerColumn(), progress.TextColumn(title, markup=False)]
    if total is not None:
        columns += [progress.BarColumn(), progress.MofNCompleteColumn()]
    screen, start = console.Console(stderr=True), time.monotonic()
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=screen, transient=True
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.advance(task, done)
    print(f"  {title} ({time.monotonic() - start:.1f} s)", file=sys.stderr, flush=True)
