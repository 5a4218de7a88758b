"""Turns a folding file into pinned attributes, and a folded design back into such a file."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from finnlike.compat.build_directory.no_effect import NoEffect
from finnlike.compat.build_directory.node_files import WRITABLE, Attributes, NodeFile
from finnlike.compat.build_directory.nodes import Node
from finnlike.custom_ops.hosted import foldings_of, is_writable
from finnlike.custom_ops.matrix.depthwise import Depthwise
from finnlike.custom_ops.matrix.matrix_vector import MatrixVector
from finnlike.custom_ops.pointwise.lookup import Lookup
from finnlike.custom_ops.pointwise.requantize import Requantize
from finnlike.custom_ops.pointwise.threshold import Threshold
from finnlike.custom_ops.streams.reorder import Reorder
from finnlike.custom_ops.streams.shuffle import Shuffle
from finnlike.custom_ops.streams.window import Window
from finnlike.dataflow.design import Design, Layer
from finnlike.dataflow.hardware_op import HardwareOp
from finnlike.devices.board import Board
from finnlike.devices.target import Target
from finnlike.display.rates import rate
from finnlike.errors import InputError
from finnlike.folding.solver import Solver

_PARALLELISM = ("PE", "SIMD", "ports")
_STYLES = ("ram_style", "resType")
_TILING = ("tile", "sums_style")
# Attributes that choose another operator for a layer.
_FORMS = {"parallel_window": Window, "shuffle": Shuffle}


@dataclass(frozen=True, eq=False)
class Pinned:
    design: Design
    cycles: int
    kept: frozenset[str]  # layers whose operator is settled, but has no attribute to say so


@dataclass(eq=False)
class _Wish:
    """What the file asks of one layer, under our attribute names."""

    label: str
    values: Attributes = field(default_factory=dict)
    spelling: dict[str, str] = field(default_factory=dict)


def pin(design: Design, nodes: list[Node], file: NodeFile, target: Target) -> Pinned:
    """The design with the attributes that the file fixes, and the cycles to fold the rest for."""
    no_effect = NoEffect(file.name)
    wishes = _wishes(design, nodes, file, no_effect)
    layers, kept = [], set()
    has_no_target = target.cycles is None and target.latency is None
    for layer in design.layers:
        wish = wishes[layer.name]
        if has_no_target and isinstance(layer.op, MatrixVector | Depthwise):
            unfolded = {key: 1 for key in ("PE", "SIMD") if key not in layer.pinned}
            wish.values = unfolded | wish.values
        if (form := _form(layer.op, wish, no_effect)) is not None:
            kept.add(layer.name)
            layers.append(replace(layer, op=form))
        else:
            layer = _with_parallelism(layer, wish, target.board, file.name)
            layers.append(_with_memory(layer, wish, target.board, no_effect))
    design = replace(design, layers=tuple(layers))
    cycles = _cycles(design, kept, target, file.name)
    styled = (
        _with_styles(layer, wishes[layer.name], target.board, cycles, no_effect) for layer in layers
    )
    design = replace(design, layers=tuple(styled))
    no_effect.report()
    return Pinned(design, cycles, frozenset(kept))


def writable_origins(design: Design, nodes: list[Node], file: NodeFile) -> list[str]:
    """The model's nodes that the file wants writable, which streamlining has to know."""
    with warnings.catch_warnings(action="ignore"):  # Pinning will warn.
        wishes = _wishes(design, nodes, file, NoEffect(""))
    return [layer.origin for layer in design.layers if wishes[layer.name].values.get(WRITABLE)]


def as_file(folded: Design, nodes: list[Node], further: Iterable[Layer]) -> dict[str, Attributes]:
    """A folding file for the nodes, and for those `further` layers that are no node.

    Such layers go by their own names. Every node has an entry, since the names that are present
    tell how they were numbered.
    """
    settings = {layer.name: _settings(layer.op) for layer in folded.layers}
    entries: dict[str, Attributes] = {"Defaults": {}}
    for node in nodes:
        values = settings.pop(node.layer) if node.layer else {}
        for theirs, ours in node.renamed.items():
            values[theirs] = values.pop(ours)
        entries[node.name] = values
    others = (layer.name for layer in further if layer.name in settings)
    return entries | {name: settings[name] for name in others}


def _settings(op: HardwareOp) -> Attributes:
    forms = {key: 1 for key, form in _FORMS.items() if isinstance(op, form)}
    if is_writable(op):
        forms[WRITABLE] = 1
    # A ring's depth follows from the rest, and would be stale after any edit.
    return forms | {key: value for key, value in op.folding.items() if key != "depth"}


def attributes_of(op: HardwareOp) -> set[str]:
    if isinstance(op, Window | Reorder):
        return {*Reorder.folding_fields(), *_FORMS}
    if isinstance(op, MatrixVector):
        return {*op.folding, "mem_mode", *_TILING, WRITABLE}
    if isinstance(op, Lookup) and op.table.shape[2] > 1:
        return {*op.folding, "mem_mode"}
    return {*op.folding, *([WRITABLE] if isinstance(op, Threshold | Requantize | Lookup) else [])}


def _wishes(
    design: Design, nodes: list[Node], file: NodeFile, no_effect: NoEffect
) -> dict[str, _Wish]:
    ops = {layer.name: layer.op for layer in design.layers}
    names = {name: node for node in nodes for name in node.names if name not in ops}
    types = {kind for node in nodes for kind in node.types} | {op.op_type for op in ops.values()}
    file.warn_of_strangers([*(node.name for node in nodes), *ops], {*names, *ops}, types)
    wishes = {name: _Wish(name) for name in ops}

    def ask(layer: str, given: Attributes, renamed: Mapping[str, str]) -> list[str]:
        """Returns the attributes that the layer does not have."""
        known, wish = attributes_of(ops[layer]), wishes[layer]
        for key, value in given.items():
            if (ours := renamed.get(key, key)) in known:
                wish.values[ours], wish.spelling[ours] = value, key
        return [
            key
            for key in given
            if renamed.get(key, key) not in known and not is_usual(key, given[key])
        ]

    used: set[tuple[str, str]] = set()
    by_layer = {node.layer: node for node in nodes}
    for name, op in ops.items():
        if node := by_layer.get(name):
            wishes[name].label = node.name
        # "all" means FINN's nodes, so that the layers it lacks stay free to keep up.
        for kind in (*(("all", *node.types) if node else ()), op.op_type):
            given = file.defaults.get(kind, {})
            if node and kind != op.op_type:
                given = {key: value for key, value in given.items() if node.takes_default(key)}
            lacking = ask(name, given, node.renamed if node and kind != op.op_type else {})
            used.update((kind, key) for key in given if key not in lacking)
    for kind, given in file.defaults.items():
        for key in given:
            if (kind, key) not in used and (kind in types or kind == "all"):
                no_effect.add(f"the default {key} for {kind}", "no such layer has that choice")
    for name, given in file.entries.items():
        node = names.get(name)
        if layer := name if name in ops else node and node.layer:
            wishes[layer].label = name
            for key in ask(layer, given, node.renamed if node else {}):
                no_effect.add(f"{key} of {name}", "its layer here has no such choice")
        elif node and given:
            no_effect.add(name, "done by the host here, or folded to suit the neighbouring layers")
    return wishes


def is_usual(key: str, value: Any) -> bool:
    """Whether the value asks for nothing that a layer without this choice would lack."""
    on_chip = key == "mem_mode" and value != "external"
    return on_chip or value == "auto" or (key == WRITABLE and not value)


def _form(op: HardwareOp, wish: _Wish, no_effect: NoEffect) -> HardwareOp | None:
    """The operator without a ring that the file asks for, if the layer can be one."""
    for key, form in _FORMS.items():
        if wish.values.get(key):
            found = next((each for each in op.foldings() if isinstance(each, form)), None)
            simd = wish.values.get("SIMD")
            if found is not None and simd in (None, found.inputs[0].lanes):
                for unused in sorted(wish.values.keys() - {key, "SIMD"}):
                    if wish.values[unused] and not is_usual(unused, wish.values[unused]):
                        no_effect.add(f"{unused} of {wish.label}", f"it has {key} set")
                wish.values = {}
                return found
            no_effect.add(f"{key} of {wish.label}", "it is folded to suit its reader instead")
            wish.values.pop("SIMD", None)
    return None


def _matching(ops: list[HardwareOp], values: Mapping[str, Any]) -> list[HardwareOp]:
    return [op for op in ops if values.items() <= op.folding.items()]


def _foldings(layer: Layer, board: Board, **more: Any) -> list[HardwareOp]:
    pinned = {key: layer.op.folding[key] for key in layer.pinned} | more
    return _matching(list(foldings_of(layer.op, board, pinned, hosted=False)), pinned)


def _with_parallelism(layer: Layer, wish: _Wish, board: Board, file: str) -> Layer:
    wanted = {key: wish.values[key] for key in _PARALLELISM if key in wish.values}
    if not wanted:
        return layer
    layer = replace(layer, pinned=tuple(key for key in layer.pinned if key not in wanted))
    options = [op for op in _foldings(layer, board) if op.folding]
    for key, value in wanted.items():
        if value not in (legal := sorted({op.folding[key] for op in options})):
            raise InputError(
                f"in {file}, {wish.spelling.get(key, key)} of {wish.label} must be one of "
                f"{legal}, not {value}. Here it is {layer.label}"
            )
    if not (found := _matching(options, wanted)):
        # FINN lets a VVAU take several taps of some channels; our beats hold whole taps first.
        def lanes(op: HardwareOp) -> int:
            return math.prod(int(op.folding[key]) for key in wanted)

        asked = math.prod(wanted.values())
        found = [min(options, key=lambda op: (lanes(op) < asked, abs(lanes(op) - asked)))]
        instead = {key: found[0].folding[key] for key in wanted}
        message = f"in {file}, {wish.label} cannot have {wanted} together; it gets {instead}"
        warnings.warn(message, stacklevel=2)
    return replace(layer, op=found[0], pinned=(*layer.pinned, *wanted))


def _with_memory(layer: Layer, wish: _Wish, board: Board, no_effect: NoEffect) -> Layer:
    """The layer with its weights pinned on the chip or in external memory, as the file asks.

    FINN's two modes on the chip are one here, and URAM or writing decides how it is filled.
    """
    values, writable = wish.values, is_writable(layer.op)
    if values.get(WRITABLE) and not writable:
        no_effect.add(f"{WRITABLE} of {wish.label}", "only a build from the source model has it")
    if values.get("mem_mode") != "external" or writable:
        if values.get("mem_mode") == "external":
            no_effect.add(f"mem_mode of {wish.label}", "writable weights are on the chip")
        for key in (key for key in _TILING if key in values):
            no_effect.add(f"{key} of {wish.label}", "only external weights have tiles")
        loaded = writable or (values.get("ram_style") == "ultra" and board.capacity.uram)
        if "mem_mode" not in values or loaded or "mem_mode" not in layer.op.folding:
            return layer
        return replace(layer, pinned=(*layer.pinned, "mem_mode"))
    # In FINN's files, which have no tile, ram_style is of the weights that are now elsewhere.
    if "tile" not in values:
        values.pop("ram_style", None)
    wanted = {key: values[key] for key in ("mem_mode", *_TILING) if key in values}
    try:
        options = _foldings(layer, board, **wanted)
    except InputError as error:
        raise InputError(f"{wish.label}: {error}") from None
    if not options:
        raise InputError(
            f"{wish.label} cannot read external memory with this PE and SIMD; lower or remove them"
        )
    return replace(layer, op=options[0], pinned=(*layer.pinned, *wanted))


def _with_styles(
    layer: Layer, wish: _Wish, board: Board, cycles: int, no_effect: NoEffect
) -> Layer:
    """The layer with the file's kinds of memory and multiplier, unless they cost it the rate."""
    for key in _STYLES:
        if (value := wish.values.get(key, "auto")) == "auto":
            continue
        free = replace(layer, pinned=tuple(name for name in layer.pinned if name != key))
        possible = value != "ultra" or board.capacity.uram
        options = _foldings(free, board, **{key: value}) if possible else []
        if op := next((op for op in options if op.cycles <= cycles), None):
            layer = replace(layer, op=op, pinned=(*free.pinned, key))
        else:
            reasons = {
                "ultra": "URAM holds only weights and large buffers"
                if possible
                else f"the {board.name} has no URAM",
                "block": "the memory is too small or too shallow for block RAM",
                "dsp": "the operands are too narrow for a DSP",
            }
            reason = reasons.get(value, "at this rate the layer has no such choice")
            no_effect.add(f"{key} of {wish.label}", reason)
    if "depth" in wish.values:
        op = layer.op if "depth" in layer.op.folding else next(layer.op.foldings())
        layer = replace(
            layer, op=op.with_depth(wish.values["depth"]), pinned=(*layer.pinned, "depth")
        )
    return layer


def _cycles(design: Design, kept: set[str], target: Target, file: str) -> int:
    """The cycles a frame that the layers with a free folding must keep up with."""
    folder = Solver(design, target.board, kept)
    best, slowest = folder.limit()
    if target.cycles is None and target.latency is not None:
        return max(best, target.latency)
    if target.cycles is None:
        return best if any(layer.pinned for layer in design.layers) else folder.rates()[-1]
    if best <= target.cycles or not (slowest.pinned or slowest.name in kept):
        return target.cycles
    fps = target.clock_mhz * 1e6 / best
    asked = f"{target.cycles:,} cycles" if target.cycles else "less than one cycle"
    warnings.warn(
        f"{file or 'the model'} overrides the target of {asked} a frame: "
        f"{slowest.label} takes {best:,}, which gives {rate(fps)} frames/s",
        stacklevel=2,
    )
    return best
