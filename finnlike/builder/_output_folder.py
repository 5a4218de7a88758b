"""Replaces one build's files by another's, and touches no other file.

New files are first copied into the folder under a draft name. Renaming that draft is the moment
of no return: from then on, whoever opens the folder next finishes moving them into place.
"""

import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from finnlike.errors import InputError

_LIST = ".finnlike-files.json"
_DRAFT = ".finnlike-draft"
_READY = ".finnlike-ready"


def check_destination(folder: Path) -> None:
    """Fails now if publishing would fail after all the work."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"cannot build into {folder}: {nearest} is a file; choose another folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot build into {folder}: {nearest} is not writable")


def publish(work: Path, folder: Path, *, keep_others: bool = False) -> None:
    """Copies the files in `work`, and removes those of the last build unless they are to stay."""
    names = {path.relative_to(work).as_posix() for path in work.rglob("*") if path.is_file()}
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        _finish(folder)
        earlier = written_files(folder)
        for name in sorted(names - earlier):
            _check_vacant(folder, name)
        draft = folder / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir()
            for name in names:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(work / name, draft / name)
            listed = sorted(names | earlier if keep_others else names)
            (draft / _LIST).write_text(json.dumps(listed, indent=0) + "\n")
            draft.rename(folder / _READY)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        _finish(folder)


@contextmanager
def adding_to(folder: Path) -> Iterator[Path]:
    """Yields an empty folder, whose files then join those that builds wrote."""
    with tempfile.TemporaryDirectory(prefix="finnlike-") as work:
        yield Path(work)
        publish(Path(work), folder, keep_others=True)


def withdraw(folder: Path) -> None:
    """Removes what builds wrote there, and the folder too if nothing else is in it."""
    if (folder / _LIST).is_file():
        with _locked(folder):
            _remove(folder, {*written_files(folder), _LIST})
        with suppress(OSError):
            folder.rmdir()


def finish_publishing(folder: Path) -> None:
    if (folder / _READY).exists():
        with _locked(folder):
            _finish(folder)


def _check_vacant(folder: Path, name: str) -> None:
    path = folder / name
    blocked = (p for p in path.parents if p.is_relative_to(folder) and p.is_file())
    if taken := path if os.path.lexists(path) else next(blocked, None):
        raise InputError(
            f"{taken} is in the way, and no build wrote it; move it, or choose another folder"
        )


def _finish(folder: Path) -> None:
    ready = folder / _READY
    if (ready / _LIST).exists():
        _remove(folder, written_files(folder) - written_files(ready))
        # The list goes last: as long as it is here, the work is not done.
        for path in sorted(ready.rglob("*"), key=lambda path: path.name == _LIST):
            if path.is_file():
                target = folder / path.relative_to(ready)
                target.parent.mkdir(parents=True, exist_ok=True)
                path.replace(target)
    shutil.rmtree(ready, ignore_errors=True)


def _remove(folder: Path, names: set[str]) -> None:
    for name in names:
        (folder / name).unlink(missing_ok=True)
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()


def folder_files(folder: Path) -> list[Path]:
    """All that belongs to the build in this folder."""
    return [folder / name for name in (_LIST, *written_files(folder))]


def written_files(folder: Path) -> set[str]:
    """The files that builds wrote. A list from elsewhere may name nothing outside its folder."""
    try:
        names = json.loads((folder / _LIST).read_bytes())
        inside = folder.resolve()
        return {name for name in names if (folder / name).parent.resolve().is_relative_to(inside)}
    except (OSError, ValueError, TypeError):
        return set()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
