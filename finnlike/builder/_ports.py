"""The options that shape a design's ports: their lanes, and the marks on their frames."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from finnlike.builder.options import Lanes, Options
from finnlike.core.integers import divisors
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.custom_ops.streams.fifo import Fifo
from finnlike.custom_ops.streams.width_converter import WidthConverter
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import WIDEST_BEAT_BITS, Port
from finnlike.dataflow.interface import DEFAULT_NAME, Interface
from finnlike.dataflow.partition import HostPort, Partition
from finnlike.errors import InputError, suggestion


def with_port_lanes(
    design: Design, partition: Partition, options: Options, cycles: int | None
) -> Design:
    """The design with the lanes that its ports must have, by option or as video.

    `design` is the partition's, or that with some foldings pinned.
    """
    hosts = (*partition.inputs, *partition.outputs)
    asked = [
        *_asked(options.input_lanes, partition.inputs, "input"),
        *_asked(options.output_lanes, partition.outputs, "output"),
    ]
    fixed = {}
    for position, stream in enumerate((*design.inputs, *design.outputs)):
        host, lanes = hosts[position], asked[position]
        lanes = _fixed_before(partition.design, position) if lanes is None else lanes
        is_video = options.frame_sync == "tuser" and len(host.shape) == 3
        if lanes is not None or is_video:
            fixed[position] = _checked(lanes, host, design.streams[stream], is_video, cycles)
    return replace(design, port_lanes=fixed)


def interface_of(partition: Partition, options: Options) -> Interface:
    """The name and the frame marks of a design, which must be folded."""
    design, lines = partition.design, []
    for host, stream in zip(partition.outputs, design.outputs, strict=True):
        row = math.prod(host.shape[1:] if len(host.shape) == 3 else host.shape)
        lines.append(row // design.streams[stream].lanes)
    line_beats = tuple(lines) if options.frame_sync == "tuser" else ()
    return Interface(options.name or DEFAULT_NAME, options.frame_sync, line_beats)


def _fixed_before(design: Design, position: int) -> int | None:
    """A port's lanes, if a converter at it shows that an earlier folding had them fixed."""
    port = stream = (*design.inputs, *design.outputs)[position]
    is_input = position < len(design.inputs)
    while layer := (design.readers if is_input else design.writers).get(stream):
        if not isinstance(layer.op, Clamp | Fifo):
            return design.streams[port].lanes if isinstance(layer.op, WidthConverter) else None
        stream = (layer.outputs if is_input else layer.inputs)[0]
    return None


def _asked(given: Lanes, ports: tuple[HostPort, ...], side: str) -> Iterator[int | None]:
    """The lanes asked for each port. A number without a name is for every port of its side."""
    names = dict.fromkeys(port.name for port in ports)
    by_name = given if isinstance(given, Mapping) else dict.fromkeys(names, given)
    for name in by_name:
        if name not in names:
            raise InputError(f"the design has no {side} {name!r}; {suggestion(name, names)}")
    return (by_name.get(port.name) for port in ports)


def _checked(
    lanes: int | None, host: HostPort, port: Port, is_video: bool, cycles: int | None
) -> int:
    """A port's lanes, which must divide its frame or line and carry the rate.

    Video that is given no lanes gets the fewest whole pixels a beat that carry the rate.
    """
    label, option = f"the {host.direction} {host.name!r}", f"--{host.direction}-lanes"
    whole, unit = (math.prod(host.shape[1:]), "line") if is_video else (port.elements, "frame")
    legal = [n for n in divisors(whole) if n * port.datatype.bitwidth() <= WIDEST_BEAT_BITS]
    enough = [n for n in legal if cycles is None or port.elements <= n * cycles]
    if lanes is None:
        lanes = next((n for n in enough if n % host.shape[-1] == 0), legal[-1])
    if lanes not in legal:
        is_wide = lanes in divisors(whole)
        fault = f"are wider than {WIDEST_BEAT_BITS:,} bits" if is_wide else "do not divide that"
        raise InputError(
            f"{label} has {whole:,} elements a {unit}, and {lanes!r} lanes {fault}; "
            f"give {option} one of {', '.join(map(str, legal))}"
        )
    if lanes not in enough:
        remedy = f"give {option} {enough[0]} or more, or lower" if enough else "lower"
        width = f"{lanes} lane{'s' * (lanes > 1)}" if enough else "a beat as wide as it can be"
        beats = port.elements // (lanes if enough else legal[-1])
        raise InputError(
            f"with {width}, {label} takes {beats:,} cycles a frame, "
            f"and the target is {cycles:,}; {remedy} the target"
        )
    return int(lanes)
