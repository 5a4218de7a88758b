"""Writes a design as a self-contained folder of SystemVerilog. No operator is known by name."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from finnlike.backend import templates
from finnlike.backend.images import Block, Images, Table, WeightStream, is_hosted
from finnlike.backend.packing import beat_bytes
from finnlike.backend.rtl.manifest import FILE_LIST, MEMORY_DIR, Manifest, Stream
from finnlike.backend.rtl.memory_files import as_hex
from finnlike.backend.rtl.modules import module_sources, parameter_settings, with_prefix
from finnlike.custom_ops.shared.rtl_kernel import adapted
from finnlike.dataflow.design import Design
from finnlike.dataflow.interface import PLAIN, Interface
from finnlike.dataflow.rewiring import body_of
from finnlike.dataflow.schedule import Buffered, Schedule
from finnlike.dataflow.turns import turns_of
from finnlike.errors import InputError

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def write_rtl(design: Design, directory: Path, interface: Interface = PLAIN) -> None:
    for name in (*design.streams, *(layer.name for layer in design.layers)):
        if not _IDENTIFIER.fullmatch(name):
            raise InputError(f"layers and streams must be named by identifiers, not {name!r}")
    (directory / MEMORY_DIR).mkdir(parents=True, exist_ok=True)
    sources = module_sources("fl_video_marks" if interface.line_beats else "fl_counter", None)
    if interface.frame_sync:
        sources |= module_sources("fl_frame_sync", None)
    instances, quiet_cycles, most_frames = [], 0, 0
    bodies = {layer.name: body for layer in design.layers if (body := body_of(layer))}
    inner = {layer.name: layer for body in bodies.values() for layer in body.layers}
    kernels = [(layer, layer.op.rtl_kernel()) for layer in (*design.layers, *inner.values())]
    images = Images(kernels)
    images.write(directory)
    if images.map.address_bits:
        sources |= module_sources("fl_control", None)
    for layer, kernel in kernels:
        schedule = layer.op.schedule()
        module, prefix = f"fl_{kernel.name}", f"{interface.prefix}{layer.name}."
        sources |= module_sources(module, type(layer.op))
        if (turns := turns_of(layer.op)) > 1:
            kernel = adapted(kernel, TURNS=turns, FRAME_STEPS=schedule.steps)
        settings = parameter_settings(sources[module], kernel, schedule.latency, prefix)
        wires: dict[str, str] = {}
        for name, memory in kernel.memories.items():
            if is_hosted(memory):
                nets = _nets(images.of(layer, name), images.map.address_bits)
                wires |= {f"{name.lower()}_{pin}": net for pin, net in nets.items()}
            else:
                path = directory / MEMORY_DIR / f"{prefix}{name.lower()}.mem"
                path.write_bytes(as_hex(memory, banked="BANKED" in settings))
        if body := bodies.get(layer.name):
            for side, streams in (("feed", body.inputs), ("back", body.outputs)):
                wires |= {f"{side}_{x}": _joined(streams, x) for x in ("data", "valid", "ready")}
        instances.append((layer, module, settings, wires))
        # Every frame of a layer writes something, at most a frame's steps after the last write.
        quiet_cycles = max(quiet_cycles, schedule.steps + schedule.latency + 1)
        most_frames += _frames_held(schedule)

    sources = with_prefix(sources, interface.prefix)
    sources[interface.name] = templates.render(
        "rtl_templates",
        "top.sv.j2",
        interface=interface,
        design=design,
        instances=instances,
        nets={n: port for each in (design, *bodies.values()) for n, port in each.streams.items()},
        inner=inner,
        images=images.map,
        memory_dir=MEMORY_DIR,
        padded=lambda port: 8 * beat_bytes(port.lanes, port.datatype),
        joined=_joined,
    )
    for module, text in sources.items():
        (directory / f"{module}.sv").write_bytes(text.encode())
    (directory / FILE_LIST).write_bytes("".join(f"{module}.sv\n" for module in sources).encode())
    ports = list(design.inputs), list(design.outputs)
    bounds = design.cycles, quiet_cycles, most_frames
    Manifest(*ports, _streams(design), *bounds, interface).write(directory)


def _nets(image: WeightStream | Block | Table, address_bits: int) -> dict[str, str]:
    """What the top connects to the pins that a module has for this memory."""
    if isinstance(image, Block):
        window = image.window_bits
        chosen = f"control_address[{address_bits - 1}:{window}] == {image.address >> window}"
        return {
            "write": f"control_write && {chosen}",
            "address": f"control_address[{window - 1}:2]",
            "data": "control_data",
        }
    if isinstance(image, WeightStream):
        nets = {pin: f"{image.port}_t{pin}" for pin in ("data", "valid", "ready")}
        return {"rst": "!ap_rst_n", **nets, "primed": f"{image.port}_primed"}
    pins = [pin.name.removeprefix(f"{image.port}_") for pin in image.pins()]
    return {
        pin: f"{image.port}_{pin}" for pin in ("base", "out_of_range", *pins) if pin != "oob_irq"
    }


def _joined(streams: Sequence[str], signal: str) -> str:
    """One signal of several streams that share a module's port, the first in its lowest bits."""
    nets = ", ".join(f"{name}_{signal}" for name in reversed(streams))
    return nets if len(streams) == 1 else f"{{{nets}}}"


def _frames_held(schedule: Schedule) -> int:
    rings = [source for source in schedule.inputs if isinstance(source, Buffered)]
    waiting = max((math.ceil(ring.depth / len(ring.needs)) for ring in rings), default=0)
    return waiting + 1 + math.ceil(schedule.latency / schedule.steps)


def _streams(design: Design) -> list[Stream]:
    writers = {name: layer.name for name, layer in design.writers.items()}
    readers = {name: layer.name for name, layer in design.readers.items()}
    return [
        Stream(
            name,
            writers.get(name),
            readers.get(name),
            port.datatype.name,
            int(port.elements),
            int(port.lanes),
        )
        for name, port in design.streams.items()
    ]
