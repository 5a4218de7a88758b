"""What differs between the kinds of build."""

from collections.abc import Mapping
from pathlib import Path

from finnlike.builder import _layout
from finnlike.builder._console import Console
from finnlike.builder._host import Host
from finnlike.builder._options import Options
from finnlike.builder._reports._estimates import write_estimate_reports
from finnlike.builder._settings import DEFAULT_BACKEND
from finnlike.core._design import Design
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.transformation._folding._sizing import fold_and_size


class Route:
    """That of a bare model. Build directories and earlier hardware derive theirs from it."""

    def __init__(self, options: Options) -> None:
        self.target, self.checks = options.target, options.checks
        self.backend = options.backend or DEFAULT_BACKEND
        self.hls_clock_ns = 1000 / self.target.clock_mhz
        self.resumed: Mapping[str, Path] = {}  # the graphs to take over, by their stage
        # Files that the build is sure to write, and so can claim before it starts.
        self.claimed = [*_layout.IN_EVERY_BUILD, *map(_layout.graph, ("imported", "dataflow"))]
        self._writable = options.writable

    def start(self, source: ModelWrapper, work: Path) -> None:
        self._work = work

    def writable(self, source: ModelWrapper) -> tuple[str, ...]:
        """The model's nodes whose constants the host may write."""
        return self._writable

    def keeps_shapes(self, dataflow: Design) -> bool:
        """Whether dead channels must stay."""
        return False

    def fold(self, dataflow: Design) -> tuple[Design, Design]:
        """What the solver is given, and what it makes of that."""
        board, clock_mhz, most = self.target.board, self.target.clock_mhz, self.target.latency
        return dataflow, fold_and_size(dataflow, board, self.target.cycles, clock_mhz, (), most)

    def finish(self, dataflow: Design, host: Host, console: Console) -> None:
        write_estimate_reports(self._work, dataflow, host.design, self.target, {})
