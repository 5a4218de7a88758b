"""What has been compiled before, by its content. An entry that is damaged or gone is made again."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from finnlike.errors import ToolError
from finnlike.storage.digests import digest_of, files_under, locked

_CONTENTS = ".contents.json"


def cache_root() -> Path:
    if chosen := os.environ.get("FINNLIKE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "finnlike"


def cached(kind: str, key: Iterable[bytes | str], fill: Callable[[Path], None]) -> Path:
    """A folder that holds just what `fill` makes for this key. It appears whole or not at all."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    folder = cache_root() / kind / digest.hexdigest()[:32]
    if _is_whole(folder):
        return folder
    with _scratch_in(folder.parent) as scratch:
        (draft := Path(scratch, "new")).mkdir()
        fill(draft)
        (draft / _CONTENTS).write_bytes(_contents(draft))
        with locked(folder.parent):
            if not _is_whole(folder):  # Otherwise another process was faster.
                with suppress(FileNotFoundError):
                    folder.rename(Path(scratch, "damaged"))
                draft.rename(folder)
    return folder


class CachedProgram:
    """A program in the cache, which is built again if its entry has gone or changed.

    A simulator may outlive its entry, as one in a notebook does.
    """

    def __init__(self, build: Callable[[], Path]) -> None:
        self._build, self._path = build, build()
        self._stamp = _stamp(self._path)

    def path(self) -> Path:
        if _stamp(self._path) != self._stamp:
            self._path = self._build()
            self._stamp = _stamp(self._path)
        return self._path


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mode, status.st_mtime_ns


def _scratch_in(folder: Path) -> tempfile.TemporaryDirectory[str]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="draft-", dir=folder, ignore_cleanup_errors=True)
    except OSError as error:
        raise ToolError(
            f"cannot keep simulators in {folder}: {error.strerror}; "
            "set FINNLIKE_CACHE to a folder that you can write to"
        ) from None


def _contents(folder: Path) -> bytes:
    paths = {name: folder / name for name in files_under(folder) if name != _CONTENTS}
    found = {name: (digest_of(path), os.access(path, os.X_OK)) for name, path in paths.items()}
    return json.dumps(found).encode()


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _CONTENTS).read_bytes() == _contents(folder)
    except OSError:
        return False
