"""Which layer sets a design's rate, and why it is no faster."""

from functools import partial

from finnlike.custom_ops.hosted import foldings_of
from finnlike.dataflow.composite import Composite
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import MAX_BEAT_BITS, WIDEST_BEAT_BITS, HardwareOp
from finnlike.devices.board import Board
from finnlike.devices.target import Target
from finnlike.folding.models import MODELS


def rate_limit(unfolded: Design, design: Design, target: Target) -> dict[str, str]:
    """The layer that sets the rate of `design`, the folding of `unfolded`, and the reason."""
    busy = {layer: MODELS[target.backend].op_cycles(layer.op) for layer in design.layers}
    cycles = max(busy.values())
    slowest = {layer.name: layer for layer in design.layers if busy[layer] == cycles}
    ports = (*design.inputs, *design.outputs)
    for name in (ports[position] for position in unfolded.port_lanes):
        if design.streams[name].beats == cycles > 1:
            at_port = design.readers.get(name) or design.writers[name]
            return {"layer": at_port.name, "reason": "lanes"}
    widest = WIDEST_BEAT_BITS if target.is_stated else MAX_BEAT_BITS
    for layer in unfolded.layers:
        # Plumbing comes from no node, and is as fast as its neighbours.
        if layer.name not in slowest or not layer.origin:
            continue
        obstacle = partial(_obstacle_in, layer, slowest[layer.name].op, target.board)
        if reason := obstacle(widest):
            is_wide = not (target.is_stated or obstacle(WIDEST_BEAT_BITS))
            return {"layer": layer.name, "reason": "beats" if is_wide else reason}
    first = max(slowest.values(), key=lambda layer: bool(layer.origin))
    return {"layer": first.name, "reason": "target" if target.is_stated else "board"}


def _obstacle_in(layer: Layer, built: HardwareOp, board: Board, widest: int) -> str | None:
    """Why a layer is no faster, or None if it could be. A composite goes by its body."""
    if isinstance(layer.op, Composite) and isinstance(built, Composite):
        inner = (each for each in layer.op.body.layers if each.origin)
        return next(
            filter(None, (_obstacle(x, built.body.cycles, board, widest) for x in inner)), None
        )
    return _obstacle(layer, built.cycles, board, widest)


def _obstacle(layer: Layer, cycles: int, board: Board, widest: int) -> str | None:
    """None if the layer could take fewer `cycles`. Otherwise "pinned" or "layer", for why."""
    # Styles of memory and of multipliers leave the rate open.
    settings = layer.op.folding
    pinned = {name: settings[name] for name in layer.pinned if isinstance(settings[name], int)}
    obstacle = "layer"
    kinds = {name: settings[name] for name in layer.pinned if name not in pinned}
    for op in foldings_of(layer.op, board, kinds, hosted=False):
        if op.cycles < cycles and all(p.bits <= widest for p in (*op.inputs, *op.outputs)):
            if pinned.items() <= op.folding.items():
                return None
            obstacle = "pinned"
    return obstacle
