"""Gives a retrained model the very code of an earlier build, whichever release wrote that.

Verification then simulates the new images on the sources that the bitstream was made from.
"""

import re
import shutil
from pathlib import Path

from finnlike.backend.rtl.memory_files import word_by_word
from finnlike.errors import InputError
from finnlike.storage.digests import files_under
from finnlike.storage.output_manifest import Manifest, edited, read_manifest

# Matches a project's files, except those that depend on the weights or that AMD's tools add.
_CODE = r"(?!images/|data/|testbench/|project/|[^/]*\.core$).*"


def keep_earlier_code(earlier: Path, work: Path) -> None:
    """Replaces the code in `work` with the earlier build's, if their memories are alike."""
    manifest = read_manifest(earlier)
    # A folder may hold only estimates, or only the project that its bitstream was made from.
    for project in (name for name in ("rtl", "hls") if (earlier / name).is_dir()):
        _keep(earlier, work, project, manifest)


def _keep(earlier: Path, work: Path, project: str, manifest: Manifest) -> None:
    is_code = re.compile(f"{project}/{_CODE}").fullmatch
    names = [*filter(is_code, manifest or files_under(earlier))]
    for name in edited(earlier, (name for name in names if manifest.get(name)), manifest):
        raise other_hardware(earlier, f"{earlier / name} was edited; undo that")
    if _contents(earlier / project) != _contents(work / project):
        raise other_hardware(
            earlier,
            "its memories are not those that this release of finnlike writes. "
            "Use the release that made it, and undo any edit",
        )
    for name in filter(is_code, files_under(work)):
        (work / name).unlink()
    for name in names:
        if not (earlier / name).is_file():
            raise other_hardware(earlier, f"{earlier / name} is missing; copy the folder again")
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(earlier / name, work / name)


def other_hardware(earlier: Path, reason: str) -> InputError:
    return InputError(f"the model cannot run on the hardware of {earlier}: {reason}")


def _contents(folder: Path) -> dict[str, bytes]:
    """A project's constant memories and the layout of its images, by name without suffix."""
    paths = (*folder.glob("memories/*"), *folder.glob("images/map.json"))
    # The table of a `Reorder` follows from its loops, which have been compared.
    kept = (path for path in paths if not path.stem.endswith(".entries"))
    return {path.stem: word_by_word(path.read_bytes()) for path in kept}
