"""The way of an imported model to a verified design, with its code and its report."""

import shutil
import warnings
from pathlib import Path

from finnlike.analysis._estimates import design_resources, shortfall
from finnlike.analysis._latency import latency
from finnlike.builder import _layout
from finnlike.builder._console import Console
from finnlike.builder._frames import as_frames, require_one_answer_each
from finnlike.builder._host import Host
from finnlike.builder._reports._limit import rate_limit
from finnlike.builder._reports._page import html_page
from finnlike.builder._reports._provenance import source_nodes
from finnlike.builder._reports._summary import summarize
from finnlike.builder._route import Route
from finnlike.builder._settings import ENGINES
from finnlike.builder._to_board._deployment import write_board_files
from finnlike.builder._verification._random_frames import random_frames
from finnlike.builder._verification._verifier import Outcome, Verifier
from finnlike.core._design import Design
from finnlike.core._partition import is_streamlined, read_partition, write_design
from finnlike.core.modelwrapper import ModelWrapper
from finnlike.custom_ops._hosted import is_writable
from finnlike.errors import InputError, VerificationError
from finnlike.transformation._dead_channels import without_dead_channels
from finnlike.transformation.lower import LowerToDataflow
from finnlike.transformation.streamline._source import Checkpoint
from finnlike.transformation.streamline._translation import translate


class Steps:
    """They write into `work`. Whatever depends on the kind of build is left to the route."""

    def __init__(self, route: Route, work: Path, console: Console) -> None:
        self._route, self._work, self._console = route, work, console
        self._target, self._checks = route.target, route.checks
        self._skipped = self._checks.skipped()
        self._background: dict[str, object] = {"backend": route.backend}  # for the summary
        self._outcomes: dict[str, Outcome] = {
            level: {"skipped": self._skipped.get(level, "")} for level in ENGINES
        }

    def run(self, source: ModelWrapper) -> None:
        (self._work / _layout.MODELS).mkdir()
        for stage, saved in self._route.resumed.items():
            shutil.copyfile(saved, self._work / _layout.graph(stage))
        self._save(source, "imported")
        streamlined, checkpoints = self._streamline(source, self._route.writable(source))
        with self._console.step("Folding, and sizing FIFOs"):
            whole, _ = LowerToDataflow().apply(streamlined)
            pruned, dataflow = self._prune(whole)
            model = self._fold(pruned, dataflow)
        host = Host(model)
        with self._console.step("Timing"):
            first_frame = latency(host.design)
        if not self._checks.estimate_only or "python" not in self._skipped:
            verifier = self._verifier(host, source)
            if "python" not in self._skipped:
                with self._console.step("Verifying against the model"):
                    unpruned = host if pruned is whole else Host(whole)
                    self._outcomes["python"] = verifier.python(source, checkpoints, unpruned)
            if not self._checks.estimate_only:
                self._generate(host, verifier, first_frame)
                write_board_files(model, self._work, self._target, self._route.backend)
        self._report(host, first_frame)
        self._warn_of_shortfall(host.design)
        try:
            self._route.finish(dataflow, host, self._console)
        except VerificationError:
            # What is kept of a failed build must not call itself verified.
            self._outcomes = {level: {"skipped": "a verify step failed"} for level in ENGINES}
            self._report(host, first_frame)
            raise

    def _streamline(
        self, source: ModelWrapper, writable: tuple[str, ...]
    ) -> tuple[ModelWrapper, dict[str, Checkpoint] | None]:
        if is_streamlined(source):
            layers = read_partition(source).design.layers
            if set(writable) - {layer.origin for layer in layers if is_writable(layer.op)}:
                raise InputError("the model is streamlined already, too late to make it writable")
            return source, None
        with self._console.step("Streamlining"):
            translation = translate(source, writable)
            self._save(translation.model, "streamlined")
        self._background["source_nodes"] = source_nodes(source, translation)
        return translation.model, translation.checkpoints

    def _prune(self, model: ModelWrapper) -> tuple[ModelWrapper, Design]:
        whole = read_partition(model).design
        dataflow = whole if self._route.keeps_shapes(whole) else without_dead_channels(whole)
        model = model if dataflow is whole else write_design(model, dataflow)
        self._save(model, "dataflow")
        return model, dataflow

    def _fold(self, model: ModelWrapper, dataflow: Design) -> ModelWrapper:
        unfolded, design = self._route.fold(dataflow)
        has_target = (self._target.cycles, self._target.latency) != (None, None)
        self._background["limit"] = rate_limit(unfolded, design, has_target=has_target)
        model = write_design(model, design)
        self._save(model, "design")
        return model

    def _verifier(self, host: Host, source: ModelWrapper) -> Verifier:
        given, wanted = self._checks.frames, self._checks.expected
        frames = random_frames(host, source) if given is None else as_frames(given, host.inputs)
        expected = None if wanted is None else as_frames(wanted, host.outputs, "output")
        require_one_answer_each(frames, expected)
        return Verifier(host, frames, expected)

    def _generate(self, host: Host, verifier: Verifier, first_frame: int) -> None:
        # Imported here, since an estimate does not need them.
        from finnlike.backend._hls._project import write_hls
        from finnlike.backend._rtl._project import write_rtl

        hls, rtl = self._work / "hls", self._work / "rtl"
        with self._console.step("Writing HLS and RTL"):
            inputs, outputs = verifier.test_data()
            write_hls(
                host.design,
                hls,
                part=self._target.board.part,
                clock_ns=self._route.hls_clock_ns,
                test_inputs=inputs,
                test_outputs=outputs,
            )
            write_rtl(host.design, rtl)
        if "cppsim" not in self._skipped:
            with self._console.step("Verifying the C++"):
                self._outcomes["cppsim"] = verifier.cppsim(hls)
        if "rtlsim" not in self._skipped:
            with self._console.step("Verifying the RTL"):
                self._outcomes["rtlsim"] = verifier.rtlsim(rtl, first_frame)

    def _report(self, host: Host, first_frame: int) -> None:
        estimate_only = self._checks.estimate_only
        summary = summarize(
            host.partition, self._target, first_frame, self._outcomes, estimate_only=estimate_only
        )
        summary |= self._background
        _layout.write_json(self._work / _layout.SUMMARY, summary)
        (self._work / _layout.REPORT).write_text(html_page(summary), encoding="utf-8")

    def _warn_of_shortfall(self, design: Design) -> None:
        board = self._target.board
        if short := shortfall(design_resources(design, board), board, self._target.clock_mhz):
            message = f"the design needs {short}; lower the target or choose a larger board"
            warnings.warn(message, stacklevel=5)

    def _save(self, model: ModelWrapper, stage: str) -> None:
        if stage not in self._route.resumed:
            model.save(self._work / _layout.graph(stage))
