"""What a build directory adds to a build: pinned foldings before, and FINN's files after."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from finnlike.builder import _layout
from finnlike.builder._console import Console
from finnlike.builder._finn._directory import Directory
from finnlike.builder._finn._node_files import WRITABLE
from finnlike.builder._finn._nodes import Network, Node
from finnlike.builder._finn._pinning import Pinned, as_file, pin, writable_origins
from finnlike.builder._finn._rtlsim_performance import rtlsim_performance
from finnlike.builder._finn._samples import Samples
from finnlike.builder._finn._steps import VERIFY_STEPS
from finnlike.builder._host import Host
from finnlike.builder._options import missing_tool
from finnlike.builder._reports._estimates import write_estimate_reports
from finnlike.builder._route import Route
from finnlike.core._design import Design
from finnlike.core._load import load_model
from finnlike.core._partition import Partition, is_streamlined, read_partition
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.transformation._folding._sizing import BOARD_SHARE, fold_and_size, without_plumbing
from finnlike.transformation._folding._solver import Folder
from finnlike.transformation.lower import LowerToDataflow
from finnlike.transformation.streamline._translation import translate

_TEMPLATE = "template_specialize_layers_config.json"
_FINAL, _AUTOMATIC = "final_hw_config.json", "auto_folding_config.json"


class DirectoryRoute(Route):
    """It reads the graphs that the build has saved in `work`, and writes its own files there."""

    def __init__(self, directory: Directory) -> None:
        super().__init__(directory.options)
        self._directory, self._config = directory, directory.config
        self.resumed = directory.resumed
        self.hls_clock_ns = directory.hls_clock_ns or self.hls_clock_ns
        self.claimed = [*_layout.IN_EVERY_BUILD, _TEMPLATE, _FINAL]
        self.claimed += [_AUTOMATIC] if self.target.cycles is not None else []
        self._samples: Samples | None = None

    def start(self, source: ModelWrapper, work: Path) -> None:
        super().start(source, work)
        if self._directory.verify_steps:
            inputs, outputs = self._directory.sample_inputs, self._directory.sample_outputs
            self._samples = Samples(source, inputs, outputs, self._config.verification_atol)
            self.checks = replace(self.checks, frames=self._samples.frames)

    def writable(self, source: ModelWrapper) -> tuple[str, ...]:
        # The folding file has FINN's names, and it takes a trial to find their nodes.
        folding, given = self._directory.folding, super().writable(source)
        asked = (*folding.entries.values(), *folding.defaults.values())
        if is_streamlined(source) or not any(each.get(WRITABLE) for each in asked):
            return given
        dataflow = read_partition(LowerToDataflow().apply(translate(source, given).model)[0])
        nodes = self._nodes_of(source, dataflow)
        return (*given, *writable_origins(dataflow.design, nodes, folding))

    def keeps_shapes(self, dataflow: Design) -> bool:
        # FINN's configurations count on the shapes that the model has.
        return True

    def fold(self, dataflow: Design) -> tuple[Design, Design]:
        if "design" in self.resumed:
            return dataflow, dataflow
        board, clock_mhz, most = self.target.board, self.target.clock_mhz, self.target.latency
        pinned = self._pin()
        design = fold_and_size(pinned.design, board, pinned.cycles, clock_mhz, pinned.kept, most)
        return pinned.design, design

    def _pin(self) -> Pinned:
        folding = self._directory.folding
        if self.target.cycles is self.target.latency is None and not folding.name:
            warnings.warn(
                "with no target_fps and no folding file, PE and SIMD stay 1, as in FINN; "
                "give a target for a faster design",
                stacklevel=2,
            )
        return pin(without_plumbing(self._dataflow.design), self._nodes, folding, self.target)

    def finish(self, dataflow: Design, host: Host, console: Console) -> None:
        self._write_configurations(host)
        if "estimate_reports" in self._directory.outputs:
            names = {node.layer: node.name for node in self._nodes if node.layer}
            write_estimate_reports(
                self._work, self._dataflow.design, host.design, self.target, names
            )
        for name in self._directory.verify_steps:
            if self._samples and VERIFY_STEPS[name].level not in self.checks.skipped():
                with console.step(f"Verifying {name}"):
                    self._samples.verify(name, self._work, host)
                console.table({"Passed": name})
        if "rtlsim_performance" in self._directory.outputs and not missing_tool("rtlsim"):
            with console.step("Measuring the RTL"):
                frames, clock_mhz = self._config.rtlsim_batch_size, self.target.clock_mhz
                report = rtlsim_performance(self._work / "rtl", host.design, frames, clock_mhz)
                _layout.write_json(self._work / "report/rtlsim_performance.json", report)
        if not self._config.save_intermediate_models:
            # The design's own graph stays, since `run` needs it.
            for stage in _layout.STAGES[:-1]:
                (self._work / _layout.graph(stage)).unlink(missing_ok=True)

    @cached_property
    def _dataflow(self) -> Partition:
        return read_partition(load_model(self._work / _layout.graph("dataflow")))

    @cached_property
    def _nodes(self) -> list[Node]:
        imported = load_model(self._work / _layout.graph("imported"))
        nodes = self._nodes_of(imported, self._dataflow)
        self._directory.specialize.warn_of_strangers(
            [node.unspecialized_name for node in nodes],
            {f"{kind}_{node.number}" for node in nodes for kind in node.unspecialized_types},
            {kind for node in nodes for kind in node.unspecialized_types},
        )
        return nodes

    def _nodes_of(self, imported: ModelWrapper, dataflow: Partition) -> list[Node]:
        standalone, family = self._config.standalone_thresholds, self.target.board.family
        folding, specialize = self._directory.folding, self._directory.specialize
        network, prepared = (
            Network(imported, dataflow, standalone, family),
            self._directory.prepared,
        )
        styles, mentioned = specialize.preferred_styles, {*folding.entries, *specialize.entries}
        release = prepared.release if prepared else network.release_for(mentioned, styles)
        return network.nodes(release, styles)

    def _write_configurations(self, host: Host) -> None:
        dataflow, target = without_plumbing(self._dataflow.design), self.target
        styles = {n.unspecialized_name: {"preferred_impl_style": n.style} for n in self._nodes}
        files: dict[str, Mapping[str, object]] = {
            _TEMPLATE: {"Defaults": {}} | styles,
            _FINAL: as_file(host.design, self._nodes, dataflow.layers),
        }
        if target.cycles is not None:
            folder = Folder(dataflow, target.board, clock_mhz=target.clock_mhz)
            automatic = folder.fold(max(target.cycles, folder.limit()[0]), BOARD_SHARE)
            # This file is for editing, so the layers that FINN lacks stay free to keep up.
            files[_AUTOMATIC] = as_file(automatic, self._nodes, ())
        for name, content in files.items():
            _layout.write_json(self._work / name, content)
