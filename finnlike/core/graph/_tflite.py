"""Turns a TensorFlow Lite file into ONNX, with tf2onnx."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from finnlike.errors import InputError

_OPSET = 17


def is_tflite(data: bytes) -> bool:
    return data[4:8] == b"TFL3"


def converted(data: bytes, source: str) -> bytes:
    """The bytes of the ONNX model for those of a TensorFlow Lite one.

    It is converted in a process of its own, since TensorFlow prints much, and may crash on a
    damaged file.
    """
    if not (find_spec("tf2onnx") and find_spec("tensorflow")):
        raise InputError(
            f"{source} is a TensorFlow Lite model, and reading it needs tf2onnx and TensorFlow; "
            "run `pip install 'finnlike[tflite]'`, or convert it with `python -m tf2onnx.convert "
            "--tflite MODEL.tflite --output MODEL.onnx` where those are installed"
        )
    with TemporaryDirectory(prefix="finnlike-") as folder:
        given, result = Path(folder, "model.tflite"), Path(folder, "model.onnx")
        given.write_bytes(data)
        options = ["--tflite", str(given), "--output", str(result), "--opset", str(_OPSET)]
        # -P keeps a user's own tensorflow.py in the current folder from being imported.
        command = [sys.executable, "-P", "-m", "tf2onnx.convert", *options]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode or not result.is_file():
            said = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
            raise InputError(f"tf2onnx cannot convert {source} ({said}); export or copy it again")
        return result.read_bytes()
