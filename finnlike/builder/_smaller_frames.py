"""The same model and folding for a smaller image, where whole frames take too long to verify."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from finnlike.builder.job import Job
from finnlike.builder.source_model import import_source
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.dataflow.design import Design
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.errors import InputError

Shapes = Mapping[str, tuple[int, ...]]

# A design whose largest stream has more elements is verified on smaller frames.
_LARGE = 1 << 26
# The same limit for a design that takes many cycles a frame.
_LARGE_IF_SLOW, _MANY_CYCLES = 1 << 22, 1 << 22
# With more elements than this, whole frames would take all memory.
_HUGE = 1 << 28
# What the smaller frames aim for.
_SMALL, _FEW_CYCLES = 1 << 23, 1 << 17
# A smaller size has the remainder of the true one by one of these, so strides end in the same way.
_UNITS = (16, 32, 64, 128)


def is_large(design: Design) -> bool:
    return _largest_stream(design) > (_LARGE_IF_SLOW if design.cycles > _MANY_CYCLES else _LARGE)


def is_huge(design: Design) -> bool:
    return _largest_stream(design) > _HUGE


def _largest_stream(design: Design) -> int:
    return max(port.elements for port in design.streams.values())


def smaller_models(
    job: Job, shapes: Shapes, design: Design
) -> Iterator[tuple[Shapes, ModelWrapper]]:
    """Smaller input shapes that the model accepts, each with the model imported for them."""
    options, tried = job.options, [shapes]
    largest = max(shapes.values(), key=math.prod)
    share = min(_FEW_CYCLES / design.cycles, _SMALL / _largest_stream(design))
    # An image has two long axes, and a signal has one. The other may be its channels.
    long = sorted((n for n in largest[1:] if n >= 2 * _UNITS[0]), reverse=True)
    for sizes in (long[:2], long[:1]) if long else ():
        for unit in _UNITS:
            cuts = _cuts(sizes, unit, share)
            smaller = {name: tuple(cuts.get(n, n) for n in x) for name, x in shapes.items()}
            if smaller in tried:
                continue
            tried.append(smaller)
            with suppress(InputError):
                cut = options.outputs, options.host_from
                source = import_source(job.model, options.input_datatype, smaller, *cut)
                # A Resize to a fixed size, for one, keeps its result as large as it was.
                if 2 * _largest_computed(source) <= _largest_computed(job.source):
                    yield smaller, source


def _cuts(sizes: list[int], unit: int, share: float) -> dict[int, int]:
    """The smaller size for each of these. The longer axis, a row, stays whole if it can."""

    def choices(size: int) -> list[int]:
        steps = (unit << n for n in range((size // unit).bit_length()))
        return sorted({size, *(step + size % step for step in steps)})

    def most(size: int, room: float) -> int:
        return max((n for n in choices(size) if n <= room), default=choices(size)[0])

    room = share * math.prod(sizes)
    if len(set(sizes)) == 1:
        return {sizes[0]: most(sizes[0], room ** (1 / len(sizes)))}
    width = most(sizes[0], room / choices(sizes[1])[0])
    return {sizes[0]: width, sizes[1]: most(sizes[1], room / width)}


def _largest_computed(model: ModelWrapper) -> int:
    names = (name for node in model.graph.node for name in node.output if name)
    weights = {tensor.name for tensor in model.graph.initializer}
    for node in model.graph.node:
        if weights.issuperset(filter(None, node.input)):
            weights.update(node.output)
    return max(math.prod(model.get_tensor_shape(name) or ()) for name in set(names) - weights)


def folded_alike(small: Design, given: Design, folded: Design) -> Design | None:
    """`small` with the foldings that `folded` has for `given`. None if their layers differ."""
    kinds = [[(x.name, x.op.op_type, x.inputs) for x in each.layers] for each in (small, given)]
    chosen, layers = {layer.name: layer.op for layer in folded.layers}, []
    if kinds[0] != kinds[1] or any(layer.name not in chosen for layer in given.layers):
        return None
    for layer, large in zip(small.layers, given.layers, strict=True):
        try:
            op = _like(layer.op, large.op, chosen[layer.name])
        except InputError:  # The folding does not divide its sizes.
            return None
        layers.append(replace(layer, op=op.with_depth(0) if "depth" in op.folding else op))
    return replace(small, layers=tuple(layers))


def _like(small: HardwareOp, large: HardwareOp, folded: HardwareOp) -> HardwareOp:
    """The operator `small`, folded in the way that `folded` folds `large`."""
    if isinstance(folded, type(large)):
        own = {field.name: getattr(small, field.name) for field in fields(large)}
        own.pop("body", None)  # A composite keeps its folded one.
        sizes = {k: v for k, v in own.items() if not np.array_equal(v, getattr(large, k))}
        return replace(folded, **sizes)
    for op in small.foldings():
        if type(op) is type(folded) and _lanes(op) == _lanes(folded):
            settings: dict[str, Any] = {x: getattr(folded, x) for x in op.folding_fields().values()}
            return replace(op, **settings)
    raise InputError(f"no folding of {small.op_type} is a {folded.op_type}")


def _lanes(op: HardwareOp) -> list[int]:
    return [port.lanes for port in (*op.inputs, *op.outputs)]
