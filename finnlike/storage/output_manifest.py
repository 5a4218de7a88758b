"""Tells the files that finnlike wrote into a folder from the user's, and keeps the user's edits."""

import json
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from finnlike.errors import FinnlikeError, InputError
from finnlike.storage.digests import digest_of, files_under
from finnlike.storage.layout import READ_BACK

MANIFEST = ".finnlike-files.json"
_NAMED_IN_WARNING = 5

# Each file's digest as it was written. It is None where a release listed only the name.
Manifest = Mapping[str, str | None]


def read_manifest(folder: Path) -> Manifest:
    """The files that finnlike wrote into a folder, with their digests.

    Names that lead out of the folder are dropped, since it may come from anywhere.
    """
    try:
        stored = json.loads((folder / MANIFEST).read_bytes())
        digests = dict.fromkeys(stored) if isinstance(stored, list) else dict(stored)
        inside = folder.resolve()
        return {
            name: digest
            for name, digest in digests.items()
            if (folder / name).parent.resolve().is_relative_to(inside)
            and Path(name).name not in ("", "..")
        }
    except (OSError, ValueError, TypeError, RuntimeError):
        return {}


def write_manifest(folder: Path, digests: Manifest) -> None:
    (folder / MANIFEST).write_text(json.dumps(digests, indent=0, sort_keys=True) + "\n")


def folder_files(folder: Path) -> list[Path]:
    """All that belongs to the build in this folder."""
    return [folder / name for name in (MANIFEST, *READ_BACK, *read_manifest(folder))]


def edited(folder: Path, names: Iterable[str], *known: Manifest) -> list[str]:
    """The named files that exist, and whose content is in none of the `known` manifests."""

    def is_known(name: str) -> bool:
        digest = digest_of(folder / name)
        return digest is not None and any(digest == each.get(name) for each in known)

    return sorted(name for name in names if os.path.lexists(folder / name) and not is_known(name))


@contextmanager
def blaming_edits(folder: Path, names: Collection[str]) -> Iterator[None]:
    """Turns a crash into an InputError, if one of these generated files was edited or damaged."""
    try:
        yield
    except (FinnlikeError, OSError, MemoryError):
        raise
    except Exception as error:
        written, cause = read_manifest(folder), f"{type(error).__name__}: {error!s:.80}"
        for name in edited(folder, filter(written.get, names), written):
            raise _damaged(folder / name, cause) from error
        # Without a digest there is no telling. A folder that is made anew has them.
        if unchecked := [x for x in names if not written.get(x) and (folder / x).exists()]:
            raise InputError(
                f"{folder} cannot be used ({cause}), probably since one of "
                f"{', '.join(unchecked)} was edited or damaged; undo the change, or make it anew"
            ) from error
        raise


def require_keys(path: Path, content: Mapping[str, object], keys: Iterable[str]) -> None:
    if missing := [key for key in keys if key not in content]:
        raise _damaged(path, f"it lacks {missing[0]!r}")


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} was edited or damaged, and cannot be used ({cause}); "
        "undo the change, or make it anew"
    )


def set_aside(folder: Path, names: list[str]) -> None:
    """Moves these edited files into a new subfolder that no command touches again, and says so."""
    if names:
        place = _moved(folder, names, "edited", lambda place: not os.path.lexists(place))
        more = len(names[_NAMED_IN_WARNING:])
        listed = ", ".join(names[:_NAMED_IN_WARNING]) + (f" and {more} more" if more else "")
        warnings.warn(
            f"the changes to {listed} no longer apply in {folder}; they are kept in {place}",
            stacklevel=2,
        )


def set_aside_unchecked(folder: Path, names: list[str]) -> None:
    """Like `set_aside`, for files that have no digest to tell whether they were edited.

    Those of several steps gather in one subfolder.
    """

    def has_room(place: Path) -> bool:
        return not (place.is_file() or any(os.path.lexists(place / name) for name in names))

    if names:
        place = _moved(folder, names, "earlier_release", has_room)
        warnings.warn(
            f"an earlier release wrote {folder}, and left no means to tell your edits; the files "
            f"that change are kept in {place}, which you can delete if you edited none",
            stacklevel=2,
        )


def _moved(folder: Path, names: list[str], stem: str, will_do: Callable[[Path], bool]) -> Path:
    place = next(filter(will_do, (folder / f"{stem}_{number}" for number in count(1))))
    for name in names:
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).rename(place / name)
    return place


@contextmanager
def lent_to_tool(folder: Path, part: str) -> Iterator[None]:
    """Protects the user's files in a subfolder that a tool is about to overwrite.

    What the tool's last run did not leave there is set aside first.
    """
    place = folder / part
    names = (name for name in files_under(place) if name != MANIFEST)
    set_aside(folder, [f"{part}/{name}" for name in edited(place, names, read_manifest(place))])
    try:
        yield
    finally:
        if place.is_dir():
            names = (name for name in files_under(place) if name != MANIFEST)
            write_manifest(place, {name: digest_of(place / name) for name in names})
