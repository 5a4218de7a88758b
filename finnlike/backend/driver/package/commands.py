"""The command lines of `driver.py` and `validate.py`. Exit statuses are those of finnlike."""

from __future__ import annotations

import argparse
import io
import json
import sys
import zipfile
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

from . import zynq
from .conversion import CONSTANTS
from .description import FILE, SERIAL_LINK, Description, DriverError, Tensor
from .driver import Driver
from .frames import as_frames, load_arrays, numbers, require_equally_many

_REFUSED, _MISMATCH = 2, 3
# The host's float steps, such as a last Softmax, may differ this much between libraries.
_TOLERANCE = 1e-5


def run_driver(folder: Path, arguments: Sequence[str] | None = None) -> int:
    parser = _parser("Run frames through the accelerator, or measure its throughput.")
    parser.add_argument("--exec_mode", choices=("execute", "throughput_test"), default="execute")
    parser.add_argument("--outputfile", type=Path, help="default: output.npy, or .npz for several")
    parser.add_argument("--batchsize", type=int, default=1000, help="of the throughput test")
    options = parser.parse_args(arguments)
    return _reported(_execute if options.exec_mode == "execute" else _measure, folder, options)


def run_validation(folder: Path, arguments: Sequence[str] | None = None) -> int:
    parser = _parser("Compare the accelerator's outputs with expected ones, or with class labels.")
    parser.add_argument("--expected", type=Path, help="outputs, as `finnlike run` writes them")
    parser.add_argument("--labels", type=Path, help="the class of each frame")
    options = parser.parse_args(arguments)
    if not (options.expected or options.labels):
        parser.error("give --expected, --labels or both")
    return _reported(_validate, folder, options)


def _parser(purpose: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("--bitfile", help="Zynq; default: ../bitfile/finn-accel.bit")
    parser.add_argument("--port", help="of a board with the serial shell")
    parser.add_argument(
        "--inputfile", type=Path, default="input.npy", help=".npy, or .npz keyed by input name"
    )
    return parser


def _reported(
    command: Callable[[Description, argparse.Namespace], int],
    folder: Path,
    options: argparse.Namespace,
) -> int:
    try:
        return command(Description.read(folder), options)
    except (DriverError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return _REFUSED


def _execute(design: Description, options: argparse.Namespace) -> int:
    names = [tensor.name for tensor in design.model_outputs]
    path = options.outputfile or Path("output.npz" if len(names) > 1 else "output.npy")
    if len(names) > 1 and path.suffix != ".npz":
        raise DriverError(f"the model has the outputs {names}; write them to a .npz file")
    _check_destination(path, design, options)
    outputs = _outputs(design, options, load_arrays(options.inputfile))
    content = io.BytesIO()  # NumPy cannot save straight into a pipe.
    if path.suffix != ".npz":
        np.save(content, outputs[0])
    else:
        # Not numpy.savez, whose own keywords a tensor may be named like.
        with zipfile.ZipFile(content, "w") as archive:
            for name, values in zip(names, outputs):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values)
    path.write_bytes(content.getbuffer())
    return 0


def _check_destination(path: Path, design: Description, options: argparse.Namespace) -> None:
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise DriverError(f"cannot write {path}: it must be a file in a folder that exists")
    folder, bitfile = design.folder, Path(options.bitfile or design.folder.parent / zynq.BITFILE)
    read = [options.inputfile, bitfile, bitfile.with_suffix(".hwh")]
    # Frames and earlier outputs may lie beside the driver too, so not all there is its own.
    for pattern in (FILE, SERIAL_LINK, "**/*.py", f"{CONSTANTS}/*", f"{zynq.IMAGES}/*"):
        read += folder.glob(pattern)
    if path.is_file() and any(each.exists() and each.samefile(path) for each in read):
        raise DriverError(f"cannot write {path}: it is an input of this command; name another file")
    if path.is_file() and path.resolve().suffix == ".onnx":
        raise DriverError(f"cannot write {path}: it holds a model; name another file")


def _measure(design: Description, options: argparse.Namespace) -> int:
    with Driver(design.folder, bitfile=options.bitfile, port=options.port) as driver:
        text = json.dumps(driver.throughput_test(options.batchsize), indent=2)
    print(text)
    Path("nw_metrics.txt").write_text(text + "\n")
    return 0


def _validate(design: Description, options: argparse.Namespace) -> int:
    tensors = design.model_outputs
    inputs = load_arrays(options.inputfile)
    given = as_frames(inputs, design.model_inputs)[:1]
    expected = (
        as_frames(load_arrays(options.expected), tensors, "output") if options.expected else []
    )
    labels = [numbers(load_arrays(options.labels), "the labels").ravel()] if options.labels else []
    require_equally_many([*given, *expected, *labels], "the files")
    outputs = _outputs(design, options, inputs)
    for wanted in labels:
        classes = _classes(outputs[0].reshape(len(wanted), -1))
        right = int((classes == wanted).sum())
        print(f"accuracy: {right} of {len(wanted)} frames, {100 * right / len(wanted):.2f} %")
    agreeing = [_compare(*each) for each in zip(tensors, outputs, expected)]
    return 0 if all(agreeing) else _MISMATCH


def _classes(output: Any) -> Any:
    """The class of each frame, from its scores or from the int64 of an ArgMax or a TopK.

    A lone score stands for class 1 if it is positive, or above a half if all are probabilities.
    """
    if output.dtype == np.int64:
        return output[:, 0]
    if output.shape[1] > 1:
        return output.argmax(axis=1)
    probabilities = output.min() >= 0 and output.max() <= 1
    return output[:, 0] > (0.5 if probabilities else 0)


def _compare(tensor: Tensor, output: Any, expected: Any) -> bool:
    ours, theirs = (each.reshape(len(output), -1) for each in (output, expected))
    if output.dtype.kind == "f":
        same = np.isclose(ours, theirs, _TOLERANCE, np.finfo(np.float32).tiny, equal_nan=True)
    else:
        same = ours == theirs
    wrong = np.flatnonzero(~same.all(axis=1))
    print(f"output {tensor.name!r}: {len(ours) - len(wrong)} of {len(ours)} frames as expected")
    if len(wrong):
        frame, element = wrong[0], np.argmin(same[wrong[0]])
        found, wanted = ours[frame, element], theirs[frame, element]
        print(f"  first in frame {frame}, element {element}: {found}, not {wanted}")
    return not len(wrong)


def _outputs(design: Description, options: argparse.Namespace, inputs: Any) -> list[Any]:
    with Driver(design.folder, bitfile=options.bitfile, port=options.port) as driver:
        outputs = driver.execute(inputs)
    return list(outputs.values()) if isinstance(outputs, dict) else [outputs]
