"""The stages of a build. Each takes the record of an earlier one, and none reads what was saved."""

from __future__ import annotations

import math
import shutil
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from finnlike.builder._earlier_code import keep_earlier_code
from finnlike.builder._ports import interface_of, with_port_lanes
from finnlike.builder._shared_blocks import cheapest_folding
from finnlike.builder._smaller_frames import folded_alike, is_huge, is_large, smaller_models
from finnlike.builder.job import Job
from finnlike.custom_ops.hosted import is_writable
from finnlike.dataflow.design import Design
from finnlike.dataflow.interface import Interface
from finnlike.dataflow.partition import Partition, is_streamlined, read_partition
from finnlike.deployment.board_files import write_board_files
from finnlike.devices.target import Target
from finnlike.display.console import Console
from finnlike.errors import InputError
from finnlike.folding.estimates import design_resources, shortfall
from finnlike.folding.foresight import least_cost, likely_cycles
from finnlike.folding.models import MODELS
from finnlike.folding.sizing import fold_and_size
from finnlike.report.clock import clock_forecast
from finnlike.report.limit import rate_limit
from finnlike.report.page import html_page
from finnlike.report.provenance import source_nodes
from finnlike.report.summary import summarize
from finnlike.report.tail import movable_tail
from finnlike.runtime.engines import ENGINES
from finnlike.runtime.frames import as_frames, require_one_answer_each
from finnlike.runtime.host import Host
from finnlike.storage import layout
from finnlike.timing.latency import latency
from finnlike.transformation.cutting import Cut
from finnlike.transformation.dead_channels import without_dead_channels
from finnlike.transformation.fast_curves import with_tables_where_fast
from finnlike.transformation.lower import lowered
from finnlike.transformation.streamline.translation import Translation, translate

if TYPE_CHECKING:
    from finnlike.verify.verifier import Outcome, Verifier


@dataclass(frozen=True, eq=False)
class Compiled:
    translation: Translation | None  # None for a model that came streamlined
    whole: Partition  # as verification compares it with the model
    dataflow: Partition  # the same after `optimize`


@dataclass(frozen=True, eq=False)
class Folded:
    host: Host
    interface: Interface
    limit: Mapping[str, str]  # the layer that sets the rate, and why
    latency: int  # of the target's back end


def compile_model(job: Job, writable: Collection[str]) -> Compiled:
    """The model as a dataflow graph. `writable` has the nodes whose constants the host writes."""
    job.save("imported", job.source)
    if is_streamlined(job.source):
        partition = read_partition(job.source)
        layers = partition.design.layers
        if set(writable) - {layer.origin for layer in layers if is_writable(layer.op)}:
            raise InputError(
                "the model is streamlined already, too late to make it writable; "
                "build from the source model"
            )
        translation = None
    else:
        with job.console.step("Streamlining"):
            translation = translate(job.source, writable)
            job.save("streamlined", translation.model)
        partition = translation.partition
    whole = lowered(partition)
    return Compiled(translation, whole, whole)


def optimize(compiled: Compiled, target: Target) -> Compiled:
    """Runs the passes from design to design. They may change the shapes of layers."""
    design = without_dead_channels(compiled.whole.design)
    cycles = likely_cycles(design, target)
    design = with_tables_where_fast(design, cycles, partial(least_cost, target, cycles))
    if design is compiled.whole.design:
        return compiled
    return replace(compiled, dataflow=compiled.whole.with_design(design))


def fold(
    job: Job,
    compiled: Compiled,
    given: Design,
    cycles: int | None,
    kept: Collection[str] = (),
    *,
    share_blocks: bool = False,
) -> Folded:
    """Folds and sizes `given`, which is the compiled design with any foldings that were set.

    The layers named in `kept` are folded already.
    """
    job.save("dataflow", compiled.dataflow.model)
    target = job.target
    given = with_port_lanes(given, compiled.dataflow, job.options, target.cycles)

    def folded(design: Design, kept: Collection[str]) -> Design:
        aims = target.board, cycles, target.clock_mhz, kept, target.latency, target.backend
        return fold_and_size(design, *aims, is_target=cycles == target.cycles)

    with job.console.step("Folding, and sizing FIFOs"):
        if share_blocks:
            given, design = cheapest_folding(given, compiled.whole.design, target, folded)
        else:
            design = folded(given, kept)
    return adopt(job, compiled, given, design)


def adopt(job: Job, compiled: Compiled, given: Design, design: Design) -> Folded:
    """Takes `design` as the folding of `given`."""
    partition = compiled.dataflow.with_design(design)
    job.save("dataflow", compiled.dataflow.model)
    job.save("design", partition.model)
    with job.console.step("Timing"):
        limit = rate_limit(given, design, job.target)
        cycles = MODELS[job.backend].latency(design)
        return Folded(Host(partition), interface_of(partition, job.options), limit, cycles)


def complete(job: Job, compiled: Compiled, folded: Folded) -> None:
    """Emits the code, verifies what was asked for, and reports."""
    checks, design = job.checks, folded.host.design
    outcomes: dict[str, Outcome] = {x: {"skipped": why} for x, why in checks.skipped().items()}
    verifies = len(outcomes) < len(ENGINES)
    # Frames that are given are verified whatever that takes.
    large, huge = (checks.frames is None and test(design) for test in (is_large, is_huge))
    if verifies and large and (found := _verified_smaller(job, compiled, folded)):
        outcomes, verifies = outcomes | found, False
    elif huge and checks.levels is None:
        why = "the frames are too large, and the model takes no smaller ones; give --verify-input"
        outcomes = {level: outcomes.get(level, {"skipped": why}) for level in ENGINES}
        verifies = False
    if verifies:
        outcomes |= _emit_and_verify(job, compiled, folded)
    elif not checks.estimate_only:
        _emit(job, folded, None if huge else _verifier(job, folded.host))
    if not checks.estimate_only:
        write_board_files(folded.host.partition, job.work, job.target, job.backend)
    outcomes = {level: outcomes[level] for level in ENGINES}
    report(job, compiled, folded, outcomes)
    board, clock_mhz = job.target.board, job.target.clock_mhz
    used = design_resources(folded.host.design, board, job.backend)
    if short := shortfall(used, board, clock_mhz):
        message = f"the design needs {short}; lower the target or choose a larger board"
        warnings.warn(message, stacklevel=4)


def report(job: Job, compiled: Compiled, folded: Folded, outcomes: Mapping[str, Outcome]) -> None:
    partition, estimate_only = folded.host.partition, job.checks.estimate_only
    summary = summarize(
        partition, job.target, folded.latency, outcomes, estimate_only=estimate_only
    )
    summary["backend"] = job.backend
    summary |= {"name": folded.interface.name, "frame_sync": folded.interface.frame_sync}
    if compiled.translation:
        summary["source_nodes"] = source_nodes(
            job.source, compiled.translation, compiled.dataflow, partition.design
        )
        if cut := Cut.of(job.source).keywords():
            summary["cut"] = cut
        if tail := movable_tail(job.source, summary):
            summary["tail"] = tail
    summary["limit"] = folded.limit
    summary |= clock_forecast(folded.host.design, job.target)
    layout.write_json(job.work / layout.SUMMARY, summary)
    (job.work / layout.REPORT).write_text(html_page(summary), encoding="utf-8")


def _emit_and_verify(job: Job, compiled: Compiled, folded: Folded) -> dict[str, Outcome]:
    verifier, outcomes = _verifier(job, folded.host), {}
    if "python" not in job.checks.skipped():
        outcomes["python"] = _verify_model(job, compiled, folded, verifier)
    if not job.checks.estimate_only:
        _emit(job, folded, verifier)
        outcomes |= _verify_code(job, folded, verifier)
    return outcomes


def _verified_smaller(job: Job, compiled: Compiled, folded: Folded) -> dict[str, Outcome]:
    """Builds and verifies the same layers for a smaller image. Empty if there is no such design."""
    design, shapes = folded.host.design, {n: x.shape for n, x in folded.host.inputs.items()}
    options, work = replace(job.options, same_hardware_as=None), job.work / layout.SMALLER
    for smaller, source in smaller_models(job, shapes, design):
        (work / layout.MODELS).mkdir(parents=True)
        small = replace(job, options=options, source=source, work=work, console=Console(quiet=True))
        try:
            with job.console.step("Building for smaller frames"):
                built = _built_alike(small, compiled, design)
        except InputError:
            built = None
        if built:
            outcomes = _emit_and_verify(replace(small, console=job.console), *built)
            inputs = ", ".join("x".join(map(str, shape)) for shape in smaller.values())
            return {level: each | {"smaller_inputs": inputs} for level, each in outcomes.items()}
        shutil.rmtree(work)
    return {}


def _built_alike(job: Job, large: Compiled, design: Design) -> tuple[Compiled, Folded] | None:
    """The job's model, folded as `design` folds the `large` one."""
    compiled = compile_model(job, job.options.writable)
    # The passes go by the rate, which is as much higher as the frames are smaller.
    share = compiled.whole.design.cycles / large.whole.design.cycles
    rate = likely_cycles(large.whole.design, job.target)
    job = replace(job, target=replace(job.target, cycles=math.ceil(rate * share), latency=None))
    compiled = optimize(compiled, job.target)
    if (given := folded_alike(compiled.dataflow.design, large.dataflow.design, design)) is None:
        return None
    job = replace(job, target=replace(job.target, cycles=None))
    return compiled, fold(job, compiled, given, given.cycles, [x.name for x in given.layers])


def _verifier(job: Job, host: Host) -> Verifier:
    # Imported here, since an estimate does not need them.
    from finnlike.verify.random_frames import random_frames
    from finnlike.verify.verifier import Verifier

    given, wanted = job.checks.frames, job.checks.expected
    frames = random_frames(host, job.source) if given is None else as_frames(given, host.inputs)
    expected = None if wanted is None else as_frames(wanted, host.outputs, "output")
    require_one_answer_each(frames, expected)
    return Verifier(host, frames, expected)


def _verify_model(job: Job, compiled: Compiled, folded: Folded, verifier: Verifier) -> Outcome:
    with job.console.step("Verifying against the model"):
        has_all = compiled.whole.design.streams.keys() <= folded.host.design.streams.keys()
        is_whole = compiled.dataflow is compiled.whole and has_all
        whole = folded.host if is_whole else Host(compiled.whole)
        checkpoints = compiled.translation.checkpoints if compiled.translation else None
        return verifier.python(job.source, checkpoints, whole)


def _emit(job: Job, folded: Folded, verifier: Verifier | None) -> None:
    """Writes the HLS and RTL projects. Their testbenches need a verifier, for the test data."""
    # Imported here, since an estimate does not need them.
    from finnlike.backend.hls.project import write_hls
    from finnlike.backend.rtl.project import write_rtl
    from finnlike.backend.rtl.testbench import write_testbench

    board = job.target.board
    with job.console.step("Writing HLS and RTL"):
        inputs, outputs = verifier.test_data() if verifier else ([], [])
        write_hls(
            folded.host.design,
            job.work / "hls",
            part=board.part.name if board.family.in_vivado else "",
            clock_ns=job.options.hls_clock_ns or 1000 / job.target.clock_mhz,
            interface=folded.interface,
            test_inputs=inputs,
            test_outputs=outputs,
            testbench=verifier is not None,
        )
        write_rtl(folded.host.design, job.work / "rtl", folded.interface)
        if job.options.same_hardware_as:
            keep_earlier_code(job.options.same_hardware_as, job.work)
        if verifier:
            write_testbench(job.work / "rtl", inputs, outputs)


def _verify_code(job: Job, folded: Folded, verifier: Verifier) -> dict[str, Outcome]:
    outcomes, skipped = {}, job.checks.skipped()
    if "cppsim" not in skipped:
        with job.console.step("Verifying the C++"):
            outcomes["cppsim"] = verifier.cppsim(job.work / "hls")
    if "rtlsim" not in skipped:
        with job.console.step("Verifying the RTL"):
            predicted = folded.latency if job.backend == "rtl" else latency(folded.host.design)
            outcomes["rtlsim"] = verifier.rtlsim(job.work / "rtl", predicted)
    return outcomes
