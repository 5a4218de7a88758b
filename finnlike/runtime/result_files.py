"""Checks, before a run, the files that its outputs and statistics are to go into."""

from contextlib import suppress
from itertools import chain
from pathlib import Path

from finnlike.core.graph.model_file import model_files
from finnlike.errors import InputError
from finnlike.storage.output_file import check_file_destination, same_file
from finnlike.storage.output_manifest import folder_files

# How the files that a run writes begin: .npy, .npz and the statistics.
_RESULTS_START = (b"\x93NUMPY", b"PK\x03\x04", b'{\n  "')


def check_destinations(design: Path, frames: Path, output: Path, stats: Path | None) -> None:
    """Refuses to write over the design, the frames, any model, or one result with the other."""
    for path in filter(None, (output, stats)):
        read = folder_files(design) if design.is_dir() else model_files(design)
        check_file_destination(path, chain([frames], read))
        if model := _model_stored_in(path):
            raise InputError(
                f"cannot write {path}: it holds the model {model}; choose another file"
            )
    if stats and same_file(output, stats) and not output.is_char_device():
        raise InputError(f"-o and --stats both name the file {output}; give each its own")


def _model_stored_in(path: Path) -> Path | None:
    """The model that this file is, or holds the external data of, if there is one.

    A folder does not say which model it was built from, so none may be replaced.
    """
    with suppress(OSError):
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if file.read(6).startswith(_RESULTS_START):
                return None
    for model in (path, *path.resolve().parent.glob("*.onnx")):
        with suppress(InputError):
            parts = [*model_files(model)]  # Only the end tells whether it is a model.
            if any(same_file(path, part) for part in parts):
                return model
    return None


def check_holds_outputs(path: Path, outputs: list[str]) -> None:
    if len(outputs) > 1 and path.suffix != ".npz":
        raise InputError(f"the model has the outputs {outputs}; write them to a .npz file")
