"""Replaces one build's files by another's. It sets edited ones aside, and touches no other file.

New files are first copied into the folder under a draft name. Renaming that draft is the moment
of no return: from then on, whoever opens the folder next finishes moving them into place.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from finnlike.errors import InputError
from finnlike.storage import layout
from finnlike.storage.digests import digest_of, files_under, locked
from finnlike.storage.output_manifest import (
    MANIFEST,
    Manifest,
    edited,
    read_manifest,
    set_aside,
    set_aside_unchecked,
    write_manifest,
)

_DRAFT = ".finnlike-draft"
_READY = ".finnlike-ready"


def check_destination(
    folder: Path, names: Iterable[str], inputs: Iterable[Path] = (), spared: Collection[str] = ()
) -> None:
    """Fails now if publishing would fail after all the work, or replace one of the `inputs`.

    `names` are sure to be written. Of the earlier files, those in `spared` are sure to stay.
    """
    target = Path(os.path.realpath(folder))
    nearest = next(path for path in (target, *target.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"cannot build into {folder}: {nearest} is a file; choose another folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot build into {folder}: {nearest} is not writable")
    if nearest != target:
        return
    with locked(folder):
        _finish(folder)
        earlier = read_manifest(folder)
        for name in sorted({*names} - {*earlier}):
            _check_vacant(folder, name)
    if read := replaceable_input(folder, inputs, spared):
        raise InputError(
            f"{read} is an input of this command, and writing into {folder} would replace it; "
            "work from a copy outside that folder, or choose another output folder"
        )


def check_no_sweep(folder: Path) -> None:
    if holds(folder, layout.SWEEP):
        raise InputError(
            f"a build in {folder} would replace the sweep there; choose another folder"
        )


def holds(folder: Path, name: str) -> bool:
    """Whether finnlike wrote this file, and it is still there."""
    return name in read_manifest(folder) and (folder / name).exists()


def replaceable_input(
    folder: Path, inputs: Iterable[Path], spared: Collection[str] = ()
) -> Path | None:
    """One of the inputs that, under whatever name, is a file that finnlike wrote there."""
    names = read_manifest(folder).keys() - spared
    if not (written := {_identity(folder / name) for name in names} - {None}):
        return None
    return next((path for path in inputs if _identity(path) in written), None)


def publish(
    work: Path, folder: Path, *, keep_others: bool = False, spared: Collection[str] = ()
) -> None:
    """Copies the files in `work`, and removes those of the last build unless they are to stay.

    Those in `spared` stay too. If one is edited, it goes on counting as that.
    """
    digests = {name: digest_of(work / name) for name in files_under(work)}
    folder.resolve().mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _finish(folder)
        earlier = read_manifest(folder)
        for name in digests:
            _check_vacant(folder, name, is_ours=name in earlier)
        draft = folder / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir()
            for name in digests:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(work / name, draft / name)
            staying = {name: earlier[name] for name in spared if name in earlier}
            write_manifest(draft, {**(earlier if keep_others else {}), **digests, **staying})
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
    if (folder / MANIFEST).is_file():
        with locked(folder):
            earlier = read_manifest(folder)
            _save_edits(folder, earlier, earlier, {})
            _remove(folder, [*earlier, MANIFEST])
        with suppress(OSError):
            folder.rmdir()


def finish_publishing(folder: Path) -> None:
    if (folder / _READY).exists():
        with locked(folder):
            _finish(folder)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _check_vacant(folder: Path, name: str, *, is_ours: bool = False) -> None:
    parents = (folder / parent for parent in PurePosixPath(name).parents[:-1])
    taken = [path for path in parents if os.path.lexists(path) and not path.is_dir()]
    if not is_ours and os.path.lexists(folder / name):
        taken.append(folder / name)
    if taken:
        raise InputError(
            f"{taken[0]} is in the way, and no build wrote it; move it, or choose another folder"
        )


def _finish(folder: Path) -> None:
    """Moves a draft that is ready into place, if there is one. The caller holds the lock."""
    ready = folder / _READY
    if (ready / MANIFEST).exists():
        earlier, later = read_manifest(folder), read_manifest(ready)
        waiting = {name: digest_of(ready / name) for name in files_under(ready) if name != MANIFEST}
        stale = earlier.keys() - later.keys()
        _save_edits(folder, {*stale, *waiting}, earlier, waiting)
        _remove(folder, stale)
        # The manifest goes last: as long as it is here, the work is not done.
        for name in (*waiting, MANIFEST):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (ready / name).replace(folder / name)
    shutil.rmtree(ready, ignore_errors=True)


def _save_edits(folder: Path, names: Iterable[str], earlier: Manifest, coming: Manifest) -> None:
    changed = edited(folder, names, earlier, coming)
    unknown = [name for name in changed if earlier.get(name, "") is None]
    set_aside(folder, [name for name in changed if name not in unknown])
    set_aside_unchecked(folder, unknown)


def _remove(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError):
            (folder / name).unlink()
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()
