"""The build of a FINN directory: the same stages, with its foldings pinned and its files added."""

import shutil
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from finnlike.builder import stages
from finnlike.builder.clock import fold_for_clock
from finnlike.builder.job import Job, hand_over, open_job
from finnlike.builder.options import HIGHEST, missing_tool
from finnlike.builder.source_model import Model
from finnlike.builder.stages import Compiled
from finnlike.compat.build_directory._samples import Samples
from finnlike.compat.build_directory.any_clock import nearest_clock
from finnlike.compat.build_directory.directory import Directory
from finnlike.compat.build_directory.node_files import WRITABLE
from finnlike.compat.build_directory.nodes import Network, Node
from finnlike.compat.build_directory.pinning import Pinned, as_file, pin, writable_origins
from finnlike.compat.build_directory.rtlsim_performance import rtlsim_performance
from finnlike.compat.build_directory.steps import VERIFY_STEPS
from finnlike.core.modelwrapper import ModelWrapper, load_model
from finnlike.dataflow.design import Design
from finnlike.dataflow.partition import Partition, is_streamlined, read_partition
from finnlike.errors import InputError, VerificationError
from finnlike.folding.sizing import BOARD_SHARE, without_plumbing
from finnlike.folding.solver import Solver
from finnlike.report.estimates import write_estimate_reports
from finnlike.runtime.accelerator import Accelerator
from finnlike.runtime.engines import ENGINES, Engines
from finnlike.runtime.host import Host
from finnlike.storage import layout
from finnlike.transformation.lower import lowered
from finnlike.transformation.streamline.translation import translate
from finnlike.verify.verifier import Outcome

_TEMPLATE = "template_specialize_layers_config.json"
_FINAL, _AUTOMATIC = "final_hw_config.json", "auto_folding_config.json"


def build_directory(model: Model, directory: Directory) -> Accelerator:
    options = directory.options
    if options.same_hardware_as:
        raise InputError("same_hardware_as takes a retrained model, not a build directory")
    writes = [_TEMPLATE, _FINAL, *([] if options.target.cycles is None else [_AUTOMATIC])]
    reads, spares = directory.files(), directory.spared()
    with open_job(model, options, reads=reads, writes=writes, spares=spares) as job:
        for stage, saved in directory.resumed.items():
            shutil.copyfile(saved, job.work / layout.graph(stage))
        if samples := _samples(job, directory):
            job = replace(job, checks=replace(job.checks, frames=samples.frames))
        # It is not optimized, since FINN's configurations count on the shapes that the model has.
        compiled = stages.compile_model(job, _writable(job, directory))
        graphs = _graphs(job, compiled, directory.resumed)
        resumes_design = "design" in directory.resumed
        dataflow = read_partition(graphs["dataflow"]) if resumes_design else compiled.dataflow
        nodes = _nodes_of(graphs["imported"], dataflow, job, directory)
        _warn_of_unknown_names(nodes, directory)

        def fold(job: Job) -> tuple[Compiled, stages.Folded]:
            if resumes_design:
                design = compiled.dataflow.design
                return compiled, stages.adopt(job, compiled, design, design)
            pinned = _pin(dataflow, nodes, job, directory)

            def at(mhz: float) -> stages.Folded:
                timed = replace(job, target=replace(job.target, clock_mhz=mhz))
                return stages.fold(timed, compiled, pinned.design, pinned.cycles, pinned.kept)

            mhz = job.target.clock_mhz
            return compiled, at(mhz) if options.clock_mhz == HIGHEST else nearest_clock(at, mhz)

        if resumes_design and options.clock_mhz == HIGHEST:
            raise InputError("a design that is resumed keeps its pipelines; give its clock in MHz")
        job, _, folded = fold_for_clock(job, fold)
        stages.complete(job, compiled, folded)
        _write_files(job, directory, dataflow.design, folded.host.design, nodes)
        try:
            if samples:
                graphs.setdefault("design", folded.host.partition.model)
                _verify(job, directory, samples, graphs, folded.host)
            _measure(job, directory, folded.host.design)
        except VerificationError:
            # What is kept of a failed build must not call itself verified.
            failed: dict[str, Outcome] = {
                level: {"skipped": "a verify step failed"} for level in ENGINES
            }
            stages.report(job, compiled, folded, failed)
            raise
        if not directory.config.save_intermediate_models:
            for stage in layout.STAGES[:-1]:  # The design's own graph stays, since `run` needs it.
                (job.work / layout.graph(stage)).unlink(missing_ok=True)
    return hand_over(job, directory.not_made())


def _samples(job: Job, directory: Directory) -> Samples | None:
    if not directory.verify_steps:
        return None
    inputs, outputs = directory.sample_inputs, directory.sample_outputs
    return Samples(job.source, inputs, outputs, directory.config.verification_atol)


def _writable(job: Job, directory: Directory) -> tuple[str, ...]:
    # The folding file has FINN's names, and it takes a trial to find their nodes.
    folding, given = directory.folding, job.options.writable
    asked = (*folding.entries.values(), *folding.defaults.values())
    if is_streamlined(job.source) or not any(each.get(WRITABLE) for each in asked):
        return given
    dataflow = lowered(translate(job.source, given).partition)
    nodes = _nodes_of(job.source, dataflow, job, directory)
    return (*given, *writable_origins(dataflow.design, nodes, folding))


def _graphs(job: Job, compiled: Compiled, resumed: Mapping[str, Path]) -> dict[str, ModelWrapper]:
    """The graph of each stage. An earlier build's take the place of those that this one makes."""
    graphs = {"imported": job.source, "dataflow": compiled.dataflow.model}
    graphs["streamlined"] = compiled.translation.model if compiled.translation else job.source
    return graphs | {stage: load_model(path) for stage, path in resumed.items()}


def _nodes_of(
    imported: ModelWrapper, dataflow: Partition, job: Job, directory: Directory
) -> list[Node]:
    standalone, prepared = directory.config.standalone_thresholds, directory.prepared
    network = Network(imported, dataflow, standalone, job.target.board.family)
    styles = directory.specialize.preferred_styles
    mentioned = [*directory.folding.entries, *directory.specialize.entries]
    release = prepared.release if prepared else network.release_for(mentioned, styles)
    return network.nodes(release, styles)


def _warn_of_unknown_names(nodes: list[Node], directory: Directory) -> None:
    directory.specialize.warn_of_strangers(
        [node.unspecialized_name for node in nodes],
        {f"{kind}_{node.number}" for node in nodes for kind in node.unspecialized_types},
        {kind for node in nodes for kind in node.unspecialized_types},
    )


def _pin(dataflow: Partition, nodes: list[Node], job: Job, directory: Directory) -> Pinned:
    if job.target.cycles is None and job.target.latency is None and not directory.folding.name:
        warnings.warn(
            "with no target_fps and no folding file, PE and SIMD stay 1, as in FINN; "
            "give a target for a faster design",
            stacklevel=2,
        )
    return pin(without_plumbing(dataflow.design), nodes, directory.folding, job.target)


def _write_files(
    job: Job, directory: Directory, dataflow: Design, design: Design, nodes: list[Node]
) -> None:
    plain, target = without_plumbing(dataflow), job.target
    styles = {node.unspecialized_name: {"preferred_impl_style": node.style} for node in nodes}
    layout.write_json(job.work / _TEMPLATE, {"Defaults": {}} | styles)
    layout.write_json(job.work / _FINAL, as_file(design, nodes, plain.layers))
    if (cycles := target.cycles) is not None:

        def by_target(mhz: float) -> Design:
            solver = Solver(plain, target.board, clock_mhz=mhz)
            return solver.fold(max(cycles, solver.limit()[0]), BOARD_SHARE)

        with warnings.catch_warnings(action="ignore"):  # The design itself has warned.
            automatic = nearest_clock(by_target, target.clock_mhz)
        # This file is for editing, so the layers that FINN lacks stay free to keep up.
        layout.write_json(job.work / _AUTOMATIC, as_file(automatic, nodes, ()))
    if "estimate_reports" in directory.outputs:
        names = {node.layer: node.name for node in nodes if node.layer}
        write_estimate_reports(job.work, dataflow, design, target, names)


def _verify(
    job: Job, directory: Directory, samples: Samples, graphs: Mapping[str, ModelWrapper], host: Host
) -> None:
    engines = Engines(host, job.work)
    for name in directory.verify_steps:
        if VERIFY_STEPS[name].level not in job.checks.skipped():
            with job.console.step(f"Verifying {name}"):
                samples.verify(name, graphs, engines)
            job.console.table({"Passed": name})


def _measure(job: Job, directory: Directory, design: Design) -> None:
    if "rtlsim_performance" in directory.outputs and not missing_tool("rtlsim"):
        with job.console.step("Measuring the RTL"):
            frames, clock_mhz = directory.config.rtlsim_batch_size, job.target.clock_mhz
            report = rtlsim_performance(job.work / "rtl", design, frames, clock_mhz)
            layout.write_json(job.work / "report/rtlsim_performance.json", report)
