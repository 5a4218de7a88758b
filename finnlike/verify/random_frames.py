"""Seeded inputs for verification, when the user has given none."""

from functools import partial
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from finnlike.core.datatype import DataType
from finnlike.core.execution.executor import Executor
from finnlike.core.integers import IntArray
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.custom_ops.pointwise.clamp import Clamp
from finnlike.runtime.frames import Array, Tensors, frame_count
from finnlike.runtime.host import Host
from finnlike.verify._kinds import SOFTMAXES
from finnlike.verify._source_run import SourceRun

_MOST_FRAMES = 32
# Simulated cycles, or elements of the largest stream, that the frames may take together.
_EFFORT = 1 << 20
# The shares of a two-valued input that are set alike, in turn, so that a mask hides less.
_LEANINGS = (0.0, 0.5, 0.9, 1.0)


def random_frames(host: Host, source: ModelWrapper) -> Tensors:
    """Frames for all inputs. Where possible, none makes a Softmax of the source give NaN."""
    largest = max(port.elements for port in host.design.streams.values())
    count = int(np.clip(_EFFORT // max(host.design.cycles, largest // 4), 2, _MOST_FRAMES))
    rng = np.random.default_rng(0)
    frames = _drawn(host, count, rng)
    undefined = _hides_a_whole_row(source, frames)
    for share, end in product(_LEANINGS, (np.max, np.min)):
        if not undefined.any():
            break
        for name, drawn in _drawn(host, count, rng).items():
            if len(np.unique(drawn)) == 2:
                drawn[rng.random(drawn.shape) < share] = end(drawn)
            frames[name][undefined] = drawn[undefined]
        undefined = _hides_a_whole_row(source, frames)
    if undefined.all():
        return frames
    return {name: np.resize(x[~undefined], x.shape) for name, x in frames.items()}


def _hides_a_whole_row(source: ModelWrapper, frames: Tensors) -> NDArray[np.bool_]:
    """For each frame, whether minus infinity masks all scores of a row."""
    nodes, found = list(source.graph.node), np.zeros(frame_count(frames), bool)
    if any(node.op_type in SOFTMAXES for node in nodes):
        run = SourceRun(Executor(source), nodes, frames)
        for node in run.walk():
            if node.op_type in SOFTMAXES:
                found |= np.isnan(run.values[node.output[0]]).reshape(len(found), -1).any(axis=1)
    return found


def _drawn(host: Host, count: int, rng: np.random.Generator) -> Tensors:
    frames = {name: _frames_for(host, name, count, rng) for name in host.inputs}
    for name in filter(partial(_takes_floats, host), host.inputs):
        # The host may scale or shift an input first, so far that all of these give one code.
        if not _is_lively(host, frames, name) and (span := _span_of_codes(host, frames, name)):
            frames[name][::2] = rng.uniform(*span, frames[name][::2].shape)
    return frames


def _takes_floats(host: Host, name: str) -> bool:
    datatype, ports = host.datatypes[name], _ports_of(host, name)
    declared = datatype.is_integer() or datatype.is_fixed_point()
    indices = any(host.partition.inputs[number].index_range for number in ports)
    return bool(ports) and host.inputs[name].dtype.kind == "f" and not (declared or indices)


def _ports_of(host: Host, name: str) -> list[int]:
    return [number for number, port in enumerate(host.partition.inputs) if port.name == name]


def _codes(host: Host, frames: Tensors, name: str, frame: Array | float) -> Array:
    """The integers at an input's ports for one frame. Other inputs have their first frame."""
    feed = {each: x[:1].copy() for each, x in frames.items()}
    feed[name][0] = frame
    with np.errstate(invalid="ignore"):  # The host may take a root, say, of a negative number.
        streams = host.to_streams(feed)
    return np.hstack([streams[number][0] for number in _ports_of(host, name)])


def _is_lively(host: Host, frames: Tensors, name: str) -> bool:
    """Whether the input's first frame is spread over many of its port's codes."""
    codes = _codes(host, frames, name, frames[name][0])
    counts = np.sort(np.unique_counts(codes).counts)
    bits = DataType[host.partition.inputs[_ports_of(host, name)[0]].datatype].bitwidth()
    varied = len(counts) >= min(codes.size, 2 ** min(bits, 8)) / 4
    return varied and bool(counts[-min(bits, 2) :].sum() <= 0.75 * codes.size)


def _span_of_codes(host: Host, frames: Tensors, name: str) -> tuple[float, float] | None:
    """The range of an input's values in which its codes change, or None if they never do."""
    sizes = 4.0 ** np.arange(-12, 8 if frames[name].dtype == np.float16 else 14)
    points = np.hstack([-sizes[::-1], sizes])
    for _ in range(3):
        pairs = pairwise(_codes(host, frames, name, point) for point in points)
        changes = np.flatnonzero([(a != b).any() for a, b in pairs])
        if not changes.size:
            return None
        points = np.linspace(points[changes[0]], points[changes[-1] + 1], 17)
    return float(points[0]), float(points[-1])


def with_spare_codes(host: Host, inputs: list[IntArray]) -> list[IntArray] | None:
    """Two frames that also have the codes which the host never sends. None if there are none."""
    design, rng = host.design, np.random.default_rng(0)
    frames, found = [np.resize(each, (2, each.shape[1])) for each in inputs], False
    for port, name, values in zip(host.partition.inputs, design.inputs, frames, strict=True):
        has_fourth_code = port.datatype == "TERNARY" and port.low == [-2] and not port.index_range
        if has_fourth_code or isinstance(design.readers[name].op, Clamp):
            datatype, found = design.streams[name].datatype, True
            ends = int(datatype.min()), int(datatype.max())
            values[0] = rng.choice(ends, values.shape[1])
            values[1] = rng.integers(*ends, values.shape[1], endpoint=True)
    return frames if found else None


def _frames_for(host: Host, name: str, count: int, rng: np.random.Generator) -> Array:
    tensor, datatype = host.inputs[name], host.datatypes[name]
    ports = [port for port in host.partition.inputs if port.name == name]
    low, high = float(datatype.min()), float(datatype.max())
    indices = [port.index_range for port in ports if port.index_range]
    for first, last in indices:
        low, high = max(low, first), min(high, last)
    shape = (count, *tensor.shape)
    if indices or datatype.is_integer() or datatype.is_fixed_point():
        step = _spacing(datatype)
        values = low + step * rng.integers(0, round((high - low) / step) + 1, shape)
        # Small values keep a wide input's first layer out of saturation.
        small = np.clip(step * np.rint(rng.normal(0, (high - low) / step / 64, shape)), low, high)
        if datatype != "BIPOLAR":
            faint = np.s_[1 if datatype.bitwidth() > 8 else 2 :: 3]
            values[faint] = small[faint]
        values[3::8] = rng.choice([low, high], shape)[3::8]
        return values.astype(tensor.dtype)
    reach = max((_reach(port.datatype, port.scale, port.bias) for port in ports), default=1.0)
    # What the host does before the quantizer is unknown here, so try the usual ranges in turn.
    ranges = [(-reach, reach), (0, 1), (0, reach), (-reach / 4, reach / 4), (-1, 1), (0, 255)]
    frames = [rng.uniform(*ranges[frame % len(ranges)], tensor.shape) for frame in range(count)]
    return np.stack(frames).astype(tensor.dtype)


def _spacing(datatype: DataType) -> float:
    if datatype.is_fixed_point() or datatype == "BIPOLAR":
        return float(datatype.max() - datatype.min()) / (datatype.get_num_possible_values() - 1)
    return 1.0


def _reach(datatype: str, scale: list[float], bias: list[float]) -> float:
    ends = np.array([[DataType[datatype].min()], [DataType[datatype].max()]], np.float64)
    return 1.1 * float(np.abs(ends * max(scale, key=abs) + np.mean(bias)).max())
