"""The ImageNet ResNet-18 of `examples/resnet18`, from the checkpoint to RTL simulation."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from benchmarks.speed.bench import Bench
from benchmarks.speed.checkout import Checkout
from benchmarks.speed.processes import Usage, measure
from benchmarks.speed.table import Table
from finnlike import load

_RTL_FRAMES = 1
# What the example needs beyond the project's set-up, by module.
_PACKAGES = {
    "huggingface_hub": "huggingface_hub",
    "safetensors": "safetensors",
    "skimage": "scikit-image",
}


def whole_way(bench: Bench) -> Table:
    table = Table(
        "ResNet-18 at 224 x 224 and 8 bits, on a ZCU104",
        "The commands of examples/resnet18 as whole processes, once each. The 100 test crops come "
        "from the same five photographs as the 100 for calibration, at other places and sizes. "
        "Simulation times include compiling the simulator, from an empty cache.",
    )
    if missing := [package for module, package in _PACKAGES.items() if not find_spec(module)]:
        table.left_out.append(f"all of it; `pip install {' '.join(missing)}` first")
        return table
    folder = bench.scratch / "resnet18"
    model, design, test = folder / "quantized.onnx", folder / "out", folder / "test.npy"
    measure([sys.executable, "-m", "examples.resnet18.prepare", folder])
    np.save(folder / "few.npy", np.load(test)[:_RTL_FRAMES])

    def step(name: str, *arguments: object, by: Checkout = bench.checkouts[0]) -> Usage:
        cache = f"FINNLIKE_CACHE={folder / f'cache of {by.name}'}"
        usage = measure(["env", cache, *by.command, *arguments])
        table.rows.append({"Tool": by.name, "Step": name, **usage.cells()})
        return usage

    def scores(engine: str, frames: Path) -> tuple[NDArray[np.float32], float]:
        result = folder / f"{engine}.npy"
        arguments = "run", design, frames, "-o", result, "--engine", engine
        seconds = step(f"run {frames.name}, {engine}", *arguments).wall
        return np.asarray(np.load(result)), seconds

    calibration = ["--calibration", folder / "calibration.npy", "--ranges", "least-error"]
    step("quantize", "quantize", folder / "float.onnx", *calibration, "--refine", "-o", model)
    options = ["--board", "ZCU104", "--input-datatype", "UINT8", "--verify", "none"]
    options += ["--target-fps", "100"]
    built = step("build", "build", model, "-o", design, *options)
    (integer, _), (cpp, _) = scores("python", test), scores("cppsim", test)
    rtl, rtl_seconds = scores("rtlsim", folder / "few.npy")
    for other in bench.checkouts[1:]:
        step("build", "build", model, "-o", folder / "beside", *options, by=other)
        run = "run", folder / "beside", folder / "few.npy", "-o", folder / "beside.npy"
        step("run few.npy, rtlsim", *run, "--engine", "rtlsim", by=other)

    summary = load(design).summary
    used = {name: count for name, count in summary["resources"].items() if count}
    table.method += f" The design takes {summary['cycles_per_frame']:,} cycles a frame, and {used}."
    table.at_most("Build, s", built.wall, 60)
    table.at_most("Build, MB", built.megabytes, 4000)
    table.at_most("One frame in RTL, s", rtl_seconds, 40)
    table.exactly("Fits by the estimate", int(summary["fits"]), 1)
    same = _float_classes(folder / "float.onnx", np.load(test)) == integer.argmax(axis=1)
    table.at_least("Crops with the float model's top-1", int(same.sum()), 95)
    table.exactly("Scores that differ in C simulation", int((cpp != integer).sum()), 0)
    table.exactly("Scores that differ in the RTL", int((rtl != integer[:_RTL_FRAMES]).sum()), 0)
    return table


def _float_classes(model: Path, frames: NDArray[np.uint8]) -> NDArray[np.intp]:
    session = onnxruntime.InferenceSession(model)
    feeds = ({"pixels": frame[None].astype(np.float32)} for frame in frames)
    return np.array([session.run(None, feed)[0].argmax() for feed in feeds])
