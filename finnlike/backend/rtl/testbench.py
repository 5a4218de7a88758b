"""Adds a self-checking testbench and a FuseSoC core file to an RTL folder."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from finnlike.backend import templates
from finnlike.backend.images import IMAGE_DIR, START, ImageMap
from finnlike.backend.packing import pack
from finnlike.backend.rtl.manifest import FILE_LIST, MEMORY_DIR, Manifest, read_sources
from finnlike.backend.rtl.modules import module_sources, with_prefix
from finnlike.core.integers import IntArray

_FOLDER = "testbench"

_render = partial(templates.render, "rtl_templates")


def write_testbench(
    directory: Path, inputs: Sequence[IntArray], outputs: Sequence[IntArray]
) -> None:
    """Writes the testbench for these inputs and expected outputs, each as (frames, elements)."""
    manifest, images = Manifest.read(directory), ImageMap.read(directory)
    interface, files, data = manifest.interface, {}, []
    for side, ports, arrays in zip("sm", manifest.ports(), (inputs, outputs), strict=True):
        for n, (port, frames) in enumerate(zip(ports, arrays, strict=True)):
            beats = pack(frames.reshape(-1, port.lanes), port.datatype)[:, ::-1]
            data.append(f"{_FOLDER}/{interface.prefix}{side}_axis_{n}.mem")
            files[data[-1]] = beats.tobytes().hex("\n", port.bytes) + "\n"
    needed = {"source": True, "sink": True, "weights": images.streams, "table": images.tables}
    modules: dict[str, str] = {}
    for part in (part for part, is_needed in needed.items() if is_needed):
        modules |= module_sources(f"fl_test_{part}", None)
    modules = with_prefix(modules, interface.prefix)
    modules[f"{interface.name}_tb"] = _render(
        "testbench.sv.j2",
        manifest=manifest,
        interface=interface,
        images=images,
        frames=len(inputs[0]),
        start=START,
    )
    bench = [f"{_FOLDER}/{module}.sv" for module in modules]
    files |= dict(zip(bench, modules.values(), strict=True))
    files[f"{_FOLDER}/{FILE_LIST}"] = "".join(f"{name}\n" for name in bench)
    files[f"{interface.name}.core"] = _render(
        "fusesoc.core.j2",
        name=interface.name,
        sources=[*read_sources(directory)],
        memories=sorted(f"{MEMORY_DIR}/{path.name}" for path in directory.glob(f"{MEMORY_DIR}/*")),
        bench=bench,
        data=[*data, *(f"{IMAGE_DIR}/{image.file}" for image in images.images)],
    )
    (directory / _FOLDER).mkdir(exist_ok=True)
    for name, text in files.items():
        (directory / name).write_bytes(text.encode())
