"""`finnlike quantize`: at given widths, by a search, or to bfloat16."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

from finnlike.core.graph.model_file import model_files
from finnlike.core.modelwrapper import ModelWrapper, load_model
from finnlike.display.console import Advance, Console
from finnlike.errors import InputError, VerificationError
from finnlike.quantization import Quality, SearchResult, quantize, search_widths
from finnlike.quantization.bfloat16 import in_bfloat16
from finnlike.quantization.data import Progress
from finnlike.quantization.float_model import Shapes
from finnlike.quantization.widths import ALL_OTHERS
from finnlike.storage.array_file import map_file
from finnlike.storage.output_file import check_file_destination, whole_file
from finnlike.transformation.cutting import output_names

_CALIBRATION = ("calibration", "ranges", "percentile", "no_bias_correction", "refine")
_WIDTHS = ("weight_bits", "act_bits")
_SEARCH = ("validation", "labels", "max_loss", "max_trials", "target_cycles")


def run_quantize(options: Namespace, shapes: Shapes) -> None:
    path, console = options.output, Console(quiet=options.quiet)
    data = options.calibration, options.validation, options.labels
    check_file_destination(path, chain(data, model_files(options.source)))
    if options.host_from is not None and (options.bf16 or _given_flags(options, _SEARCH)):
        raise InputError("--host-from goes with neither a search nor --bf16; cut with --outputs")
    if options.outputs is not None:  # In Python, an unknown name only draws a warning.
        options.outputs = output_names(load_model(options.source).graph, options.outputs)
    facts: dict[str, str] = {}
    reports: list[Quality] = []
    with _steps(console) as progress:
        if options.bf16:
            model = _to_bfloat16(options, shapes)
        elif _given_flags(options, _SEARCH):
            found = _search(options, shapes, progress)
            model, facts = found.model, _search_facts(found) | _quality_facts(found.quality)
        else:
            settings = _settings(options) | _widths(options)
            settings["report"] = reports.append
            model = quantize(options.source, **settings, input_shape=shapes, progress=progress)
            facts = _quality_facts(reports[0]) if reports else {}
    with whole_file(path) as draft:
        model.save(draft)
    console.table(facts | {"File": os.fspath(path)})
    if reports and reports[0].far_off:
        raise VerificationError(reports[0].far_off)


def _to_bfloat16(options: Namespace, shapes: Shapes) -> ModelWrapper:
    if flags := _given_flags(options, (*_CALIBRATION, *_WIDTHS, *_SEARCH)):
        raise InputError(
            f"--bf16 makes no integers, so it takes no {flags[0]}; for bf16 weights between "
            "integer activations, give --weight-bits bf16 instead"
        )
    return in_bfloat16(options.source, shapes, options.outputs or (), options.exclude or ())


def _search(options: Namespace, shapes: Shapes, progress: Progress) -> SearchResult:
    if flags := _given_flags(options, _WIDTHS):
        raise InputError(f"a search chooses the widths itself; leave out {flags[0]}")
    if options.validation is None or options.labels is None:
        raise InputError("a search needs frames and their classes; give --validation and --labels")
    settings = _settings(options) | _given_values(options, "max_trials", "target_cycles")
    return search_widths(
        options.source,
        validation=[(options.validation, map_file(options.labels))],
        absolute_loss=None if options.max_loss is None else options.max_loss / 100,
        input_shape=shapes,
        progress=progress,
        **settings,
    )


def _settings(options: Namespace) -> dict[str, Any]:
    if options.exclude:
        raise InputError("--exclude goes with --bf16; to spare a layer, give it more bits")
    if options.calibration is None:
        raise InputError("ranges are measured on typical inputs; give them with --calibration")
    if options.percentile is not None and options.ranges != "percentile":
        raise InputError("--percentile goes with --ranges percentile")
    settings = _given_values(options, "calibration", "ranges", "percentile", "refine")
    settings |= _given_values(options, "outputs", "host_from")
    return settings | {"bias_correction": not options.no_bias_correction}


def _widths(options: Namespace) -> dict[str, Any]:
    """`weight_bits` and `act_bits`, from words of the form [NODE=]BITS. A name may hold "="."""
    widths: dict[str, dict[str, int | str]] = {key: {} for key in _WIDTHS}
    for key, named in widths.items():
        for word in getattr(options, key) or ():
            name, _, bits = word.rpartition("=")
            named[name or ALL_OTHERS] = int(bits) if bits.isdecimal() else bits
    return widths


def _given_values(options: Namespace, *keys: str) -> dict[str, Any]:
    return {key: value for key in keys if (value := getattr(options, key)) is not None}


def _given_flags(options: Namespace, keys: tuple[str, ...]) -> list[str]:
    return [f"--{key.replace('_', '-')}" for key in _given_values(options, *keys)]


def _quality_facts(quality: Quality) -> dict[str, str]:
    errors = [
        f"{error:.2%} in {name!r}"
        + (f", top-1 agreement {quality.agreement[name]:.1%}" if name in quality.agreement else "")
        for name, error in quality.errors.items()
    ]
    frames = "frame" if quality.frames == 1 else "frames"
    frames = f"held-out {frames}" if quality.held_out else f"{frames} it was fitted to; give more"
    shown = (cost for cost in quality.costs if round(cost.error, 4))
    costs = (f"{x.error:.2%} from {x.tensor!r}, now at {x.option(x.bits)}" for x in shown)
    facts = {
        "Error": "\n".join([*errors, f"against the original, on {quality.frames} {frames}"]),
        "Causes": "\n".join(costs),
        "Tensors": ", ".join(f"{n} with {bits} bits" for bits, n in quality.widths.items()),
    }
    return {key: text for key, text in facts.items() if text}


def _search_facts(found: SearchResult) -> dict[str, str]:
    width = max(map(len, ["name", *found.weight_bits]))
    rows = [f"{'name':<{width}}  weight bits  sensitivity  input bits  sensitivity"]
    for name, bits in found.weight_bits.items():
        row = f"{name:<{width}}  {bits:>11}  {found.weight_sensitivity[name]:>11.2%}"
        if name in found.act_sensitivity:
            row += f"  {found.act_bits[name]:>10}  {found.act_sensitivity[name]:>11.2%}"
        rows.append(row)
    steered = f"{found.score:.2%} (float {found.baseline:.2%}, target {found.target:.2%})"
    loss = "unknown, since all validation frames steered the search; give more"
    if held := found.held_out:
        loss = (
            f"{100 * (held.baseline - held.score):.2f} points on {held.frames} held-out frames: "
            f"{held.score:.2%} (float {held.baseline:.2%})"
        )
    return {
        "Layers": "\n".join(rows),
        "Accuracy": f"{steered} on the frames that steered the search",
        "Loss": loss,
        "Cost": f"about {found.luts:,.0f} LUTs for multipliers and weights",
        "Trials": str(found.trials),
    }


@contextmanager
def _steps(console: Console) -> Iterator[Progress]:
    """Shows each stage that reports progress as a step of its own."""
    shown, counted = "", 0
    advance: Advance | None = None

    def progress(stage: str, done: int, total: int | None) -> None:
        nonlocal shown, counted, advance
        if stage != shown or done < counted:
            step.close()
            shown, counted, advance = stage, 0, step.enter_context(console.step(stage, total))
        if advance and total is not None:
            advance(done - counted)
        counted = done

    with ExitStack() as step:
        yield progress
