"""The design behind a model's FINN nodes: folded as their attributes say, and written as code."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

from finnlike.compat.build_directory.any_clock import nearest_clock
from finnlike.compat.build_directory.directory import boards_with
from finnlike.compat.build_directory.node_files import FOLDING_ATTRIBUTES, NodeFile, parse_node_file
from finnlike.compat.build_directory.nodes import Node, numbered
from finnlike.compat.build_directory.pinning import pin
from finnlike.compat.build_root import make_build_dir
from finnlike.compat.nodes import carried, stages
from finnlike.compat.nodes.carried import DATAFLOW, SOURCE, Notes
from finnlike.compat.nodes.kinds import OTHER, PARTITION
from finnlike.compat.nodes.operators import HWCustomOp, design_in, hardware_ops
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.core.registry import getCustomOp
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import write_design
from finnlike.devices.catalogue import find_board
from finnlike.devices.target import Target
from finnlike.errors import InputError
from finnlike.folding.sizing import fold_and_size, without_plumbing
from finnlike.folding.solver import Solver


def to_native(model: ModelWrapper) -> ModelWrapper:
    """A model with FINN's hardware nodes as `finnlike.build` takes it: whole, and folded.

    It may be a parent or a child. Either way, the result has the host's nodes too.
    """
    for node in model.get_nodes_by_op_type(PARTITION):
        model = ModelWrapper(getCustomOp(node).get_nodeattr("model"))
    hardware = Hardware(model)
    return write_design(carried.shared(hardware.dataflow), hardware.folded().design)


@dataclass(frozen=True, eq=False)
class ScriptDesign:
    design: Design
    target: Target

    @cached_property
    def hls(self) -> Path:
        from finnlike.backend.hls.project import write_hls

        folder, target = Path(make_build_dir("hls_")), self.target
        write_hls(
            self.design, folder, part=target.board.part.name, clock_ns=1000 / target.clock_mhz
        )
        return folder

    @cached_property
    def rtl(self) -> Path:
        from finnlike.backend.rtl.project import write_rtl

        write_rtl(self.design, folder := Path(make_build_dir("rtl_")))
        return folder

    def code(self, language: str) -> Path:
        """The folder of the "hls" or "rtl" code.

        It is written once, so that an edit by hand is simulated, and again if it was removed.
        """
        if not getattr(self, language).is_dir():
            del self.__dict__[language]
        return self.hls if language == "hls" else self.rtl


class Hardware:
    """A model's hardware nodes, and the design behind them.

    `model` is the given one, converted if that was still to do. Messages call it `label`.
    """

    def __init__(self, model: ModelWrapper, label: str = "the model") -> None:
        self.label = label
        self.model = model = stages.converted(model)
        self.notes, self.ops = Notes.of(model), hardware_ops(model)
        self.source = model.get_metadata_prop(SOURCE) or ""
        self.dataflow = model.get_metadata_prop(DATAFLOW) or ""
        own = [op for op in self.ops if not op.is_plumbing and op.facts.kind != OTHER]
        self._found = tuple((op.facts.kind, op.style, op.facts.layer, "") for op in own)
        self.nodes: dict[Node, HWCustomOp] = dict(zip(numbered(self._found), own, strict=True))

    def aim(
        self, part: str | None = None, clock_ns: float | None = None, board: str | None = None
    ) -> "Hardware":
        """Stores in the model whichever of the part, the clock and the board are given."""
        if clock_ns is not None:
            if not clock_ns > 0:
                raise InputError(f"the clock period must be positive, not {clock_ns}")
            self.notes.clock_ns = float(clock_ns)
        names = [each.name for each in boards_with(part)] if part else [board or self.notes.board]
        if self.notes.board not in names:
            self.notes.board = names[0]
        self.notes.store(self.model)
        return self

    def folding(self, *, automatic: bool = True) -> NodeFile:
        """The attributes as a folding file, with or without those that SetFolding chose."""
        return _parsed(self._settings(automatic))

    def folded(self, cycles: int | None = None) -> ScriptDesign:
        """The design, folded as the attributes say.

        With `cycles`, what was not set by hand is chosen for them, or for the best there is.
        """
        settings, notes = self._settings(automatic=cycles is None), self.notes
        return _folded(self.dataflow, self._found, settings, notes.board, notes.clock_ns, cycles)

    def _settings(self, automatic: bool) -> str:
        entries = {}
        for node, op in self.nodes.items():
            left_out = () if automatic else op.get_nodeattr("automatic")
            if values := {k: value for k, value in op.settings().items() if k not in left_out}:
                entries[node.name] = values
        for number, op in enumerate(self.ops):
            if op not in self.nodes.values() and op.settings().keys() - op.facts.choices.keys():
                name = f"{op.facts.kind}_{number}" if op.is_plumbing else op.facts.layers[0]
                entries[name] = op.settings()
        return json.dumps(entries | self.notes.layers)


def _parsed(settings: str) -> NodeFile:
    content = json.loads(settings)
    return parse_node_file(content, "the model" if content else "", FOLDING_ATTRIBUTES)


@lru_cache(maxsize=4)
def _folded(
    dataflow: str,
    found: tuple[tuple[str, str, str | None, str], ...],
    settings: str,
    board: str,
    clock_ns: float,
    cycles: int | None,
) -> ScriptDesign:
    target = Target(find_board(board), 1000 / clock_ns, cycles)
    pinned = pin(without_plumbing(design_in(dataflow)), numbered(found), _parsed(settings), target)
    reachable = max(pinned.cycles, Solver(pinned.design, target.board, pinned.kept).limit()[0])
    fold = partial(fold_and_size, pinned.design, target.board, reachable, kept=pinned.kept)
    return ScriptDesign(nearest_clock(fold, target.clock_mhz), target)
