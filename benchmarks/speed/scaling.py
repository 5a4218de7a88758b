"""How build time grows with depth and with the image, and memory with the number of frames."""

import numpy as np

from benchmarks.speed import networks
from benchmarks.speed.bench import Bench
from benchmarks.speed.build_time import estimate_command
from benchmarks.speed.cases import TFC
from benchmarks.speed.processes import FINNLIKE, measure, measure_in_turn
from benchmarks.speed.table import Table

_DEPTHS = (100, 1_000)
_CHAIN_CYCLES = 256
_FRAME_COUNTS = (10_000, 100_000)
_IMAGES = ((224, 224), (1080, 1920), (2160, 3840))


def depth(bench: Bench) -> Table:
    table = Table(
        "Build time against depth",
        "Estimate-only builds of a generated chain of 64-wide 4-bit layers with BatchNorm, for "
        f"{_CHAIN_CYCLES} cycles a frame. Whole processes in turn: one run to warm the bytecode, "
        f"then the median of {bench.repeats}.",
    )
    commands = {}
    for layers in _DEPTHS:
        model = bench.scratch / f"chain_{layers}.onnx"
        model.write_bytes(networks.mlp([64] * (layers + 1), bits=4).SerializeToString())
        for each in bench.checkouts:
            output = bench.scratch / f"{model.stem} by {each.name}"
            commands[each.name, layers] = estimate_command(each, model, output, _CHAIN_CYCLES)
    usages = dict(zip(commands, measure_in_turn([*commands.values()], bench.repeats), strict=True))
    table.rows += [{"Tool": name, "Layers": n, **x.cells()} for (name, n), x in usages.items()]
    shallow, deep = (usages[bench.checkouts[0].name, layers] for layers in _DEPTHS)
    table.at_most(f"Wall s of {_DEPTHS[-1]:,} layers", deep.wall, 20)
    table.at_most("Time of ten times the layers, wall", deep.wall / shallow.wall, 12)
    table.at_most("Time of ten times the layers, CPU", deep.cpu / shallow.cpu, 12)
    return table


def image(bench: Bench) -> Table:
    table = Table(
        "Build time against the image",
        "Three generated 3 x 3 convolutions of 8 channels and 4 bits, for a pixel a cycle on a "
        "ZCU104. Estimate-only builds are whole processes in turn: one run to warm the bytecode, "
        f"then the median of {bench.repeats}. The verified build runs once, from an empty cache.",
    )
    commands = {}
    for height, width in _IMAGES:
        name = f"{width}x{height}"
        model, output = bench.scratch / f"{name}.onnx", bench.scratch / name
        model.write_bytes(networks.filters(height, width).SerializeToString())
        options = ["-o", output, "--board", "ZCU104", "--target-cycles", height * width]
        commands[name] = [FINNLIKE, "build", model, *options]
    usages = measure_in_turn([[*x, "--estimate-only"] for x in commands.values()], bench.repeats)
    for name, usage in zip(commands, usages, strict=True):
        table.rows.append({"Frame": name, "Build": "estimate only", **usage.cells()})
    name, command = commands.popitem()
    verified = measure(["env", f"FINNLIKE_CACHE={bench.scratch / 'image cache'}", *command])
    table.rows.append({"Frame": name, "Build": "verified", **verified.cells()})
    return table


def memory(bench: Bench) -> Table:
    case = bench.case(TFC)
    table = Table(
        f"Memory against frames, on {case.label}",
        "`finnlike run` as a whole process, with its simulator already compiled. The peak is the "
        "resident memory of the largest process, mapped files included. With ten times the frames, "
        "it may grow by the size of the larger input and output files.",
    )
    accelerator, output = bench.accelerator(case), bench.scratch / "scores.npy"
    inputs = {count: bench.scratch / f"frames_{count}.npy" for count in (1, *_FRAME_COUNTS)}
    for count, path in inputs.items():
        np.save(path, case.frames(count))
    for engine in ("python", "cppsim", "rtlsim"):
        command = [FINNLIKE, "run", "--engine", engine, "-o", output, accelerator.output_dir]
        measure([*command, inputs[1]])
        peaks = []
        for count in _FRAME_COUNTS:
            usage = measure([*command, inputs[count]])
            files = (inputs[count].stat().st_size + output.stat().st_size) / 1e6
            table.rows.append(
                {"Engine": engine, "Frames": count, **usage.cells(), "Files MB": files}
            )
            peaks.append(usage.megabytes)
        table.at_most(f"Growth of the peak on {engine}, MB", peaks[1] - peaks[0], files)
    return table
