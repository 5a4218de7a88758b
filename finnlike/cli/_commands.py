"""What each command does with its parsed options."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from finnlike import api
from finnlike.builder.inspection import inspect_model
from finnlike.cli._boards import listing
from finnlike.cli._run import run_frames
from finnlike.display.console import Console
from finnlike.display.markup import printable
from finnlike.errors import InputError
from finnlike.runtime.accelerator import Accelerator
from finnlike.sweeps.result import build_point, is_sweep

_T = TypeVar("_T")


def build(options: Namespace) -> None:
    builder: Callable[..., object] = api.build
    if options.point is not None or is_sweep(options.source):
        builder = partial(build_point, number=options.point)
    builder(options.source, options.output, **_keywords(options, "point"))


def run(options: Namespace) -> None:
    run_frames(options, _named(options.input_shape, "--input-shape", _shape))


def synth(options: Namespace) -> None:
    accelerator = Accelerator(options.folder)
    accelerator.synthesize(bitstream=options.bitstream, seed=options.seed, quiet=options.quiet)


def sweep(options: Namespace) -> None:
    api.sweep(options.source, options.output, **_keywords(options))


def boards(options: Namespace) -> None:
    print(printable(listing(options.pattern)))


def doctor(options: Namespace) -> None:
    from finnlike.cli._doctor import diagnosis

    print(diagnosis())


def inspect(options: Namespace) -> None:
    datatypes = _named(options.input_datatype, "--input-datatype", str)
    shapes = _named(options.input_shape, "--input-shape", _shape)
    found = inspect_model(options.source, datatypes, shapes, options.outputs, options.host_from)
    Console(quiet=False).table(found.facts | {"Blockers": "\n".join(found.blockers) or "none"})
    if found.blockers:
        raise InputError(f"{options.source} cannot be built as it is; see the blockers above")


def quantize(options: Namespace) -> None:
    from finnlike.cli._quantize import run_quantize

    run_quantize(options, _named(options.input_shape, "--input-shape", _shape))


def _keywords(options: Namespace, *without: str) -> dict[str, Any]:
    """The options that were given, as the Python keywords of the same names."""
    parsers: dict[str, Callable[[str], object]] = {"input_datatype": str, "input_shape": _shape}
    parsers |= {"input_lanes": _lanes, "output_lanes": _lanes}
    return {
        key: _named(value, f"--{key.replace('_', '-')}", parsers[key]) if key in parsers else value
        for key, value in vars(options).items()
        if key not in ("command", "source", "output", *without) and value is not None
    }


def _named(
    words: list[str] | None, option: str, parse: Callable[[str], _T]
) -> dict[str, _T] | _T | None:
    """The values of an option of the form [NAME=]VALUE. A name may itself hold "="."""
    if not words:
        return None
    pairs = [word.rpartition("=") for word in words]
    if all(name for name, _, _ in pairs):
        if len({name for name, _, _ in pairs}) < len(pairs):
            raise InputError(f"{option} names the same tensor twice; give each once")
        return {name: parse(value) for name, _, value in pairs}
    if len(words) > 1:
        raise InputError(f"given more than once, {option} needs the form NAME=VALUE each time")
    return parse(pairs[0][2])


def _lanes(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise InputError(f"{text!r} is not a number of lanes; write it like 8, or x=8") from None


def _shape(text: str) -> list[int]:
    try:
        return [int(size) for size in text.strip("()[] ").replace("x", ",").split(",")]
    except ValueError:
        raise InputError(f"{text!r} is not a shape; write it like 1,3,32,32") from None
