"""Writes a design as a self-contained Vitis HLS project."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from finnlike.backend.hls._headers import headers_for
from finnlike.backend.hls._hosted import Hosted
from finnlike.backend.hls._testbench_frames import frames_for_testbench
from finnlike.backend.hls._values import (
    STREAM_STORAGE,
    Rom,
    data_file,
    element_type,
    parameter,
    stream_parts,
    stream_type,
)
from finnlike.backend.images import Images, WeightStream, is_hosted
from finnlike.backend.templates import render
from finnlike.core.integers import IntArray
from finnlike.custom_ops.shared.hls_costs import stream_style
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, WIDEST_BEAT_BITS, HlsForm, Kernel
from finnlike.dataflow.interface import PLAIN, Interface
from finnlike.dataflow.rewiring import body_of
from finnlike.dataflow.schedule import Buffered
from finnlike.dataflow.turns import turns_of
from finnlike.devices.catalogue import find_board
from finnlike.devices.target import DEFAULT_BOARD
from finnlike.errors import InputError
from finnlike.folding.models import hls_op, hls_stream_styles
from finnlike.timing.hls_plan import hls_plan

# The version of manifest.json, and of the way in which finnlike talks to simulator.cpp.
FORMAT = 1

_RENDERED = ("layers.hpp", "testbench.cpp", "simulator.cpp", "run_hls.tcl", "Makefile")
_NAMESPACE = re.compile(r"(?<=namespace )finnlike\b|\bfinnlike(?=::)")


@dataclass(frozen=True)
class _Stream:
    """An hls::stream. It carries one stream of the design, and those that FIFOs join to it."""

    name: str
    type: str
    depth: int
    storage: str
    parts: int  # the hls::streams that it is split into


@dataclass(frozen=True)
class _AxiPort:
    name: str
    type: str
    direction: str
    element: str
    lanes: int
    beats: int
    marks: str  # further arguments of its type
    stream_type: str
    parts: int


@dataclass(frozen=True)
class _Process:
    name: str
    origin: str
    kernel: str
    members: list[str]
    parameters: list[str]  # declarations
    roms: list[Rom]
    hosted: list[Hosted]
    arguments: list[str]  # of the kernel
    body: "_Body | None" = None
    in_body: bool = False


@dataclass(frozen=True)
class _Call:
    name: str
    arguments: list[str]


@dataclass(frozen=True)
class _BodyPort:
    stream: _Stream
    element: str
    lanes: int
    beats: int


@dataclass(frozen=True)
class _Body:
    """The body of a composite: a dataflow region of its own, whose ports hold a whole step."""

    fed: list[_BodyPort]
    emptied: list[_BodyPort]
    streamed: tuple[int, ...]
    streams: list[_Stream]
    calls: list[_Call]
    takes_turns: bool  # whether its layers need to know the step
    result: str  # the type of its output's elements, if it is chained


def write_hls(
    design: Design,
    directory: Path,
    *,
    part: str | None = None,
    clock_ns: float = 10.0,
    interface: Interface = PLAIN,
    test_inputs: Sequence[IntArray] = (),
    test_outputs: Sequence[IntArray] = (),
    testbench: bool = True,
) -> None:
    """Writes the design's sources, constants, scripts and testbench into `directory`.

    Test data is (frames, elements) for each port. By default the inputs are seeded, and the outputs
    come from the operators' references.
    """
    part = find_board(DEFAULT_BOARD).part.name if part is None else part
    if not re.fullmatch(r"[\w./-]*", part, re.ASCII):
        raise InputError(f"{part!r} is not the name of an FPGA part")
    _check_design(design)
    project = _Project(design, interface)
    data = frames_for_testbench(design, test_inputs, test_outputs) if testbench else []
    project.images.write(directory)
    for name, text in project.files(part, clock_ns, data):
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", newline="\n")


class _Project:
    def __init__(self, design: Design, interface: Interface) -> None:
        self._design, self._interface = design, interface
        self._headers = headers_for("testbench.hpp") | headers_for("simulator.hpp")
        self._included: set[str] = set()
        self._processes: dict[Layer, _Process] = {}
        self._carrier = hls_plan(design).carriers
        self._inner: dict[Layer, _Process] = {}  # the processes of all bodies
        kernels = _kernels(design)
        self.images = Images(kernels)
        for layer, kernel in kernels:
            self._processes[layer] = self._add(layer, kernel)
        self._hosted = [each for process in self._processes.values() for each in process.hosted]
        self._fed = [each for each in self._hosted if isinstance(each.image, WeightStream)]
        roms = (rom for process in self._all_processes for rom in process.roms)
        self._reads_files = bool(self._hosted) or any(rom.is_large for rom in roms)
        if self._reads_files:
            self._headers |= headers_for("files.hpp")
        self._inputs = self._axi_ports("s_axis", "Input", design.inputs)
        self._outputs = self._axi_ports("m_axis", "Output", design.outputs)
        self._counters: list[str] = []
        if interface.frame_sync:
            self._include("frame_sync.hpp", headers_for("frame_sync.hpp"))
            self._counters = [f"sync_errors_{index}" for index in range(len(design.inputs))]

    @property
    def _all_processes(self) -> list[_Process]:
        return [*self._inner.values(), *self._processes.values()]

    def _add(self, layer: Layer, kernel: Kernel) -> _Process:
        if not (headers := headers_for(f"{kernel.name}.hpp", layer.op)):
            raise InputError(
                f"layer {layer.name}: there is no HLS header {kernel.name}.hpp; "
                f"put it beside the module that defines {layer.op.op_type}"
            )
        self._include(f"{kernel.name}.hpp", headers)
        if kernel.memories:
            self._include("rom.hpp", headers_for("rom.hpp"))
        if any(map(is_hosted, kernel.memories.values())):
            self._include("hosted.hpp", headers_for("hosted.hpp"))
        process = self._process(layer, kernel)
        if isinstance(layer.op, Composite) and (body := body_of(layer)):
            return replace(process, body=self._body(body, layer.op))
        return process

    def _body(self, body: Design, op: Composite) -> _Body:
        carriers, calls = hls_plan(body).carriers, []
        for layer, kernel in _kernels(body):
            self._inner[layer] = replace(self._add(layer, kernel), in_body=True)
            streams = (carriers[name] for name in (*layer.inputs, *layer.outputs))
            step = ["step"] if turns_of(layer.op) > 1 else []
            calls.append(_Call(layer.name, [*step, *(f"{name}_stream" for name in streams)]))
        inner = {stream.name: stream for stream in _streams(body)}

        def at_port(name: str) -> _BodyPort:
            port = body.streams[name]
            depth = max(2, port.beats)
            storage = STREAM_STORAGE[stream_style(depth, port.bits)]
            stream = replace(inner.pop(carriers[name]), depth=depth, storage=storage)
            return _BodyPort(stream, element_type(port.datatype), port.lanes, port.beats)

        fed, emptied = ([*map(at_port, side)] for side in (body.inputs, body.outputs))
        takes_turns = any(turns_of(layer.op) > 1 for layer in body.layers)
        result = element_type(op.outputs[0].datatype) if op.chained else ""
        return _Body(fed, emptied, op.streamed, [*inner.values()], calls, takes_turns, result)

    def _include(self, header: str, needed: dict[str, str]) -> None:
        self._included.add(header)
        for name, text in needed.items():
            if self._headers.setdefault(name, text) != text:
                raise InputError(f"two different HLS headers are called {name}; rename one")

    def _process(self, layer: Layer, kernel: Kernel) -> _Process:
        parameters, turns = dict(kernel.parameters), turns_of(layer.op)
        sources = layer.op.schedule().inputs if layer.op.hls_form is HlsForm.FRAME_LOOP else ()
        if any(isinstance(source, Buffered) for source in sources):
            parameters["MAY_PREFETCH"] = 0  # The depths hold if each beat is taken when needed.
        memories = [
            Hosted(name, memory, self.images.of(layer, name))
            if is_hosted(memory)
            else Rom(name, f"constants/{layer.name}.{name}.inc", memory, turns)
            for name, memory in kernel.memories.items()
        ]
        members = [
            *(parameter(name, value) for name, value in parameters.items()),
            *(f"using {name} = {element_type(each)}" for name, each in kernel.types.items()),
            *(memory.member for memory in memories),
        ]
        streams = {
            f"{side}{index}": f"{stream_type(port)}& {side}{index}"
            for side, ports in (("in", layer.op.inputs), ("out", layer.op.outputs))
            for index, port in enumerate(ports)
        }
        roms, hosted, arguments = [], [], [*streams]
        for memory in memories:
            if isinstance(memory, Rom):
                roms.append(memory)
                arguments.append(memory.argument)
            else:
                hosted.append(memory)
                arguments += memory.parameters
                streams |= memory.parameters
        names = layer.name, layer.origin, kernel.name
        declarations = ["int step", *streams.values()] if turns > 1 else [*streams.values()]
        return _Process(*names, members, declarations, roms, hosted, arguments)

    def _axi_ports(self, prefix: str, direction: str, streams: Sequence[str]) -> list[_AxiPort]:
        ports = (self._design.streams[name] for name in streams)
        return [
            _AxiPort(
                name=f"{prefix}_{index}",
                type=f"{self._interface.prefix}{prefix}_{index}_port",
                direction=direction,
                element=element_type(port.datatype),
                lanes=port.lanes,
                beats=port.beats,
                marks=self._marks(direction, index),
                stream_type=stream_type(port),
                parts=-(-port.bits // MAX_BEAT_BITS),
            )
            for index, port in enumerate(ports)
        ]

    def _marks(self, direction: str, index: int) -> str:
        if not (mark := self._interface.frame_sync):
            return ""
        has_lines = mark == "tuser" and direction == "Output"
        line = f", {self._interface.line_beats[index]}" if has_lines else ""
        return f", finnlike::Marks::{mark}{line}"

    def _calls(self) -> Iterator[_Call]:
        variable = {name: f"{carrier}_stream" for name, carrier in self._carrier.items()}
        for n, (port, name) in enumerate(zip(self._inputs, self._design.inputs, strict=True)):
            yield _Call(port.name, [port.name, variable[name], *self._counters[n : n + 1]])
        for layer, process in self._processes.items():
            arguments = [variable[name] for name in (*layer.inputs, *layer.outputs)]
            for memory in process.hosted:
                if isinstance(memory.image, WeightStream):
                    yield _Call(memory.image.port, [memory.image.port, memory.variable])
                arguments += memory.passed
            yield _Call(layer.name, arguments)
        for port, name in zip(self._outputs, self._design.outputs, strict=True):
            yield _Call(port.name, [variable[name], port.name])

    def _manifest(self) -> str:
        streams = {
            name: {
                "datatype": port.datatype.name,
                "elements": int(port.elements),
                "lanes": int(port.lanes),
                "carrier": self._carrier[name],
            }
            for name, port in self._design.streams.items()
        }
        ports = {"inputs": self._design.inputs, "outputs": self._design.outputs}
        head = {"format": FORMAT, "top": self._interface.name}
        return json.dumps({**head, **ports, "streams": streams}, indent=2) + "\n"

    def _in_own_namespace(self, text: str) -> str:
        """The text in a named design's own namespace, so that two designs share no symbol."""
        name = self._interface.name
        return _NAMESPACE.sub(f"finnlike_{name}", text) if self._interface.prefix else text

    def files(
        self, part: str, clock_ns: float, data: Sequence[IntArray]
    ) -> Iterator[tuple[str, str]]:
        """The path and the text of each file.

        `data` has the frames of the inputs, and then of the outputs. Without it there is no
        testbench.
        """
        ports = [*self._inputs, *self._outputs]
        layers = self._all_processes
        hosted = [argument for memory in self._hosted for argument in memory.arguments]
        arguments = [*(each.name for each in hosted), *(port.name for port in ports)]
        plan, has_start = hls_plan(self._design), self.images.map.address_bits > 0
        values = {
            "frames_under_way": has_start and 2 * (plan.latency // plan.cycles + 1),
            "top": self._interface.name,
            "frame_sync": self._interface.frame_sync,
            "polls": any(
                layer.op.hls_form is HlsForm.RING for layer in self._processes | self._inner
            ),
            "counters": self._counters,
            "arguments": [*arguments, *self._counters],
            "part": part,
            "clock_ns": f"{clock_ns:g}",
            "frames": len(data[0]) if data else 0,
            "inputs": self._inputs,
            "outputs": self._outputs,
            "ports": ports,
            "layers": layers,
            "images": self.images.map,
            "fed": self._fed,
            "hosted": hosted,
            "reads_files": self._reads_files,
            "headers": sorted(self._included),
            "streams": _streams(self._design),
            "calls": list(self._calls()),
        }
        tops = {f"{self._interface.name}.{kind}": f"top.{kind}" for kind in ("cpp", "hpp")}
        others = {name: name for name in _RENDERED if data or name != "testbench.cpp"}
        for name, template in (tops | others).items():
            yield name, self._in_own_namespace(render("hls_templates", f"{template}.j2", **values))
        yield "manifest.json", self._manifest()
        for name, text in self._headers.items():
            yield f"include/{name}", self._in_own_namespace(text)
        for layer in layers:
            for rom in layer.roms:
                yield rom.path, rom.initializer()
        streams = (*self._design.inputs, *self._design.outputs)
        for port, name, frames in zip(ports, streams, data, strict=bool(data)):
            yield f"data/{port.name}.dat", data_file(frames, self._design.streams[name])


def _kernels(design: Design) -> list[tuple[Layer, Kernel]]:
    """The layers that become processes, each with its kernel."""
    layers = (layer for layer in design.layers if layer.op.hls_form is not HlsForm.STREAM)
    return [(layer, hls_op(design, layer).kernel()) for layer in layers]


def _streams(design: Design) -> list[_Stream]:
    ports, styles = design.streams, hls_stream_styles(design)
    return [
        _Stream(
            name,
            stream_type(ports[name]),
            depth,
            STREAM_STORAGE[styles[name]],
            stream_parts(ports[name]),
        )
        for name, depth in hls_plan(design).depths.items()
    ]


def _check_design(design: Design) -> None:
    for name in (*design.streams, *(layer.name for layer in design.layers)):
        if not (name.isascii() and name.isidentifier()):
            raise InputError(f"{name!r} cannot be the name of a layer or a stream in C++")
    for name, port in design.streams.items():
        if port.bits > WIDEST_BEAT_BITS:
            raise InputError(
                f"stream {name} is {port.bits:,} bits wide, and the limit is {WIDEST_BEAT_BITS:,}; "
                "fold its layers further"
            )
