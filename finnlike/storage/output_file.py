"""A single file that a command writes."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from finnlike.errors import InputError


def check_file_destination(path: Path, inputs: Iterable[Path | None]) -> None:
    """Fails now if writing would fail after all the work, or destroy what the command reads."""
    target = Path(os.path.realpath(path))
    if path.is_dir() or path.is_socket() or not (path.exists() or _is_vacant(target)):
        raise InputError(f"cannot write {path}: it must be a file in a folder that exists")
    if not os.access(path if path.exists() else target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: it is write-protected; choose another file")
    if path.is_file():
        for read in inputs:
            if read is not None and same_file(path, read):
                also = "" if read == path else f"{read}, "
                raise InputError(
                    f"cannot write {path}: it is {also}an input of this command; "
                    "choose another file"
                )


def same_file(first: Path, second: Path) -> bool:
    """Whether two paths lead to one file, through links of either kind. It need not exist yet."""
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yields a draft to write, so that `path` is touched only once its content is complete.

    A plain file is replaced in one step. A symlink, a pipe or a device is written through.
    """
    is_plain = not path.is_symlink() and (path.is_file() or not path.exists())
    replacing = is_plain and os.access(path.parent, os.W_OK)
    place = path.parent if replacing else None
    with tempfile.TemporaryDirectory(prefix=".finnlike-", dir=place) as folder:
        draft = Path(folder, path.name)
        yield draft
        if not replacing:
            with draft.open("rb") as content, path.open("wb") as target:
                shutil.copyfileobj(content, target)
            return
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def _is_vacant(path: Path) -> bool:
    return path.parent.is_dir() and not os.path.lexists(path)
