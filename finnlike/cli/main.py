"""The command line's grammar and exit statuses. It imports nothing heavy, so help is instant."""

import argparse
import gc
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from finnlike.cli._crash import describe_crash
from finnlike.display.markup import printable
from finnlike.errors import FinnlikeError, InputError

_BUILD_EXAMPLES = """examples:
  %(prog)s model.onnx -o out --board Pynq-Z1 --target-fps 100000
  %(prog)s model.onnx -o out --input-datatype UINT8 --estimate-only
  %(prog)s my_finn_build_dir --board ZCU104
"""
_RUN_EXAMPLES = """examples:
  %(prog)s out images.npy -o scores.npy --engine rtlsim --stats stats.json
  %(prog)s model.onnx inputs.npz -o outputs.npz
  %(prog)s out all_images.npy -o scores.npy --engine rtlsim --scheduler tcp://head:8786
"""
_QUANTIZE_EXAMPLES = """examples:
  %(prog)s float.onnx -o q.onnx --calibration x.npy --weight-bits 4 --weight-bits conv1=8
  %(prog)s float.onnx -o q.onnx --calibration x.npy --validation v.npy --labels y.npy --max-loss 1
  %(prog)s float.onnx -o bf16.onnx --bf16
"""
_SWEEP_EXAMPLES = """examples:
  %(prog)s model.onnx -o front --board Pynq-Z1 ZCU104
  %(prog)s model.onnx -o front --target-fps 1e3 1e4 1e5 --synth --scheduler tcp://head:8786
  finnlike build front --point 2 -o out
"""
_SYNTH_EXAMPLES = """examples:
  %(prog)s out
  %(prog)s out --seed 2
"""
_BOARDS_EXAMPLES = """examples:
  %(prog)s
  %(prog)s arty
  %(prog)s my_device.toml
"""
_INSPECT_EXAMPLES = """examples:
  %(prog)s model.onnx
  %(prog)s model.onnx --input-datatype UINT8 --input-shape 1,3,32,32
"""
_EXAMPLES = """examples:
  %(prog)s build model.onnx -o out --board Pynq-Z1 --target-fps 100000
  %(prog)s run out images.npy -o scores.npy --engine rtlsim
  %(prog)s sweep model.onnx -o front
  %(prog)s COMMAND --help

"""
_STATUSES = """exit status:
  0 done; 1 out of memory, or a fault in finnlike; 2 input or target refused;
  3 verification failed; 4 a tool or output is missing
"""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser(
        "finnlike", "Compile a quantized ONNX network into an FPGA accelerator.", _EXAMPLES
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, examples: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=examples or None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    _add_build_options(command("build", "compile a model, and verify the result", _BUILD_EXAMPLES))
    _add_run_options(command("run", "run frames through a built design or a model", _RUN_EXAMPLES))
    synth = command(
        "synth", "count a design's cells; make a bitstream where open tools can", _SYNTH_EXAMPLES
    )
    synth.add_argument("folder", metavar="OUT", type=Path, help="the output folder of a build")
    synth.add_argument("--seed", type=int, default=1, metavar="N", help="of the placement")
    synth.add_argument(
        "--no-bitstream", dest="bitstream", action="store_false", help="only count the cells"
    )
    _add_quiet(synth)
    inspect = command(
        "inspect", "show a model's layers, and all that would block its build", _INSPECT_EXAMPLES
    )
    inspect.add_argument("source", metavar="MODEL.onnx", type=Path)
    _add_input_datatype(inspect)
    _add_input_shape(inspect)
    _add_cuts(inspect)
    _add_quantize_options(command("quantize", "quantize a float model", _QUANTIZE_EXAMPLES))
    _add_sweep_options(command("sweep", "estimate the resources at many rates", _SWEEP_EXAMPLES))
    boards = command("boards", "list the boards and parts that --board knows", _BOARDS_EXAMPLES)
    boards.add_argument("pattern", metavar="PATTERN", nargs="?", help="part of a name or family")
    command("doctor", "show which tools were found, and how to get others", "examples:\n  %(prog)s")
    options, unknown = parser.parse_known_args(arguments)
    _refuse(unknown, commands.choices[options.command])
    return _execute(options)


def build_dataflow(arguments: Sequence[str] | None = None) -> int:
    parser = _parser("build_dataflow", "The same as: finnlike build", _BUILD_EXAMPLES + "\n")
    _add_build_options(parser)
    parser.set_defaults(command="build")
    options, unknown = parser.parse_known_args(arguments)
    _refuse(unknown, parser)
    return _execute(options)


def _refuse(unknown: Sequence[str], parser: argparse.ArgumentParser) -> None:
    """Exits if any arguments were left over, and names the option that is most like the first."""
    if unknown:
        known = re.findall(r"--[a-z-]+", parser.format_usage())
        nearest = get_close_matches(unknown[0].partition("=")[0], known, 1)
        hint = f"did you mean {nearest[0]}?" if nearest else "see --help"
        parser.exit(2, f"error: unrecognized arguments: {' '.join(unknown)}; {hint}\n")


def _parser(name: str, purpose: str, examples: str = "") -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=name,
        description=purpose,
        epilog=examples + _STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def _add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")


def _add_input_datatype(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-datatype",
        action="append",
        metavar="[NAME=]TYPE",
        help="the type that an input arrives in, such as UINT8 or 'FIXED<16,6>'; "
        "the model's first nodes then run in the fabric. It adds no scaling",
    )


def _add_input_shape(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-shape",
        action="append",
        metavar="[NAME=]1,3,32,32",
        help="the shape of an input that has symbolic axes besides the batch",
    )


def _add_cuts(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--outputs", metavar="TENSOR,...", help="end the model at these tensors")
    add("--host-from", metavar="NODE", help="this node and all after it run on the host")


def _clock(text: str) -> float | str:
    try:
        return "max" if text.lower() == "max" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a number of MHz or max, not {text!r}") from None


def _add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        type=Path,
        help="an .onnx file, or a FINN build directory, whose configuration these options override",
    )
    add("-o", "--output", metavar="OUT", type=Path, help="default: output_<name of the model>")
    add("--board", metavar="NAME|PART|FILE.toml", help="see `finnlike boards`; default: Pynq-Z1")
    add("--clock-mhz", metavar="F|max", type=_clock, help="to pipeline for; default: 100")
    rate = parser.add_mutually_exclusive_group().add_argument
    rate(
        "--target-fps", metavar="N", type=float, help="default: the fastest within 70%% of the chip"
    )
    rate("--target-cycles", metavar="N", type=int, help="the target as cycles a frame")
    time = parser.add_mutually_exclusive_group().add_argument
    time("--target-latency-cycles", metavar="N", type=int, help="from first input to last output")
    time("--target-latency-ns", metavar="T", type=float, help="the same in nanoseconds")
    _add_input_datatype(parser)
    _add_input_shape(parser)
    _add_cuts(parser)
    add(
        "--verify",
        metavar="LEVELS",
        help="some of python,cppsim,rtlsim, or none; default: all whose tools are installed",
    )
    add("--verify-input", metavar="X.npy", type=Path, help="default: seeded random frames")
    add("--verify-expected", metavar="Y.npy", type=Path, help="default: the model's own answers")
    add("--estimate-only", action="store_true", help="reports only: no code, no simulation")
    add(
        "--generate",
        metavar="OUTPUTS",
        help="with Vivado: some of stitched_ip,out_of_context_synth,bitfile,deployment_package",
    )
    add("--backend", metavar="rtl|hls", help="the code for Vivado; default: rtl")
    add(
        "--writable",
        metavar="NODE",
        action="append",
        help="let the host rewrite this node's weights or thresholds; repeat it, or say 'all'",
    )
    add(
        "--same-hardware-as",
        metavar="OUT",
        type=Path,
        help="new weights and thresholds for the unchanged hardware of that build",
    )
    add("--separate-blocks", action="store_true", help="never run repeated blocks on one copy")
    add("--point", metavar="N", type=int, help="with a sweep's folder as SOURCE: build that point")
    _add_quiet(parser)
    add = parser.add_argument_group("for a project of your own").add_argument
    add("--name", help="the top module's name, and a prefix for all others; default: finn_design")
    for side in ("input", "output"):
        add(f"--{side}-lanes", action="append", metavar="[NAME=]N", help="elements in a beat")
    add("--frame-sync", metavar="tlast|tuser", help="the signal that brings inputs back into step")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("design", metavar="OUT|MODEL.onnx", type=Path, help="an output folder, or a model")
    add("input", metavar="INPUT", type=Path, help=".npy, or .npz keyed by input name")
    add("-o", "--output", type=Path, required=True, help=".npy, or .npz keyed by output name")
    add("--engine", default="python", metavar="python|cppsim|rtlsim", help="default: python")
    add(
        "--stall",
        metavar="P",
        type=float,
        default=0.0,
        help="rtlsim: chance to drop valid or ready",
    )
    add("--seed", metavar="N", type=int, default=0, help="rtlsim: seed of the stalls")
    add("--stats", metavar="S.json", type=Path, help="frames and seconds; rtlsim adds cycles")
    _add_scheduler(parser)
    _add_input_shape(parser)
    _add_quiet(parser)


def _add_quantize_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="FLOAT.onnx", type=Path)
    add("-o", "--output", metavar="Q.onnx", type=Path, required=True)
    add("--calibration", metavar="X.npy", type=Path, help="typical frames; .npz for several inputs")
    add(
        "--weight-bits",
        action="append",
        metavar="[NODE=]N",
        help="2 to 16, or bf16; default: 8, and more where the error needs it",
    )
    add(
        "--act-bits",
        action="append",
        metavar="[NODE=]N",
        help="2 to 16, for a node's inputs; default: as for weights",
    )
    add(
        "--ranges",
        metavar="auto|min-max|percentile|least-error",
        help="default: auto, which leaves room for unseen frames from 8 bits on",
    )
    add("--percentile", metavar="P", type=float, help="default: 99.99")
    add("--no-bias-correction", action="store_true", default=None, help="keep the float biases")
    add(
        "--refine",
        action=argparse.BooleanOptionalAction,
        help="ranges for single channels, and weights rounded to suit the frames; default: on",
    )
    _add_input_shape(parser)
    _add_cuts(parser)
    _add_quiet(parser)
    add = parser.add_argument_group("search for the cheapest widths").add_argument
    add("--validation", metavar="X.npy", type=Path, help="frames to measure top-1 accuracy on")
    add("--labels", metavar="Y.npy", type=Path, help="their classes")
    add("--max-loss", metavar="POINTS", type=float, help="default: 1%% of the float accuracy")
    add("--max-trials", metavar="N", type=int, help="default: 100")
    add("--target-cycles", metavar="N", type=int, help="of the later build, for the cost estimate")
    add = parser.add_argument_group("mixed precision, which has no hardware").add_argument
    add("--bf16", action="store_true", help="cast to bfloat16 instead of quantizing")
    add("--exclude", action="append", metavar="NODE", help="keep this node in float32")


def _add_sweep_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", type=Path, help="an .onnx file, or a FINN build directory")
    add("-o", "--output", metavar="OUT", type=Path, help="default: sweep_<name of the model>")
    add("--board", metavar="NAME", nargs="+", action="extend", help="default: Pynq-Z1")
    add("--clock-mhz", metavar="F", type=float, nargs="+", action="extend", help="default: 100")
    rate = parser.add_mutually_exclusive_group().add_argument
    rate("--points", metavar="N", type=int, help="for each board, from the fastest; default: 10")
    rate("--target-fps", metavar="N", type=float, nargs="+", action="extend", help="these rates")
    rate("--target-cycles", metavar="N", type=int, nargs="+", action="extend", help="these cycles")
    _add_input_datatype(parser)
    _add_input_shape(parser)
    _add_cuts(parser)
    add(
        "--synth",
        dest="synthesize",
        action="store_true",
        help="count each point's cells with Yosys",
    )
    add("-j", "--jobs", metavar="N", type=int, help="local processes; default: one for each core")
    _add_scheduler(parser)
    _add_quiet(parser)


def _add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def _execute(options: argparse.Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack the letters of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    # So that a terminated build cleans up like an interrupted one.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.command == "build" and "numpy" not in sys.modules:
            # Or else its threads spin while they wait for work, of which a build has little.
            os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        with _lasting_objects():
            from finnlike.cli import _commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", str(message))
            getattr(_commands, options.command)(options)
    except KeyboardInterrupt as error:
        return _fail(error, "interrupted", 130)
    except (FinnlikeError, OSError) as error:
        return _fail(error, str(error), getattr(error, "exit_status", InputError.exit_status))
    except Exception as error:
        if os.environ.get("FINNLIKE_TRACEBACK"):
            raise
        return _fail(error, describe_crash(error), FinnlikeError.exit_status)
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0


@contextmanager
def _lasting_objects() -> Iterator[None]:
    """Hides what is made within from the garbage collector, which would find none there.

    A program that has loaded the compiler itself, and calls `main`, keeps its collector as it is.
    """
    if "finnlike.api" in sys.modules or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # A large design is millions of objects, and hardly any of them form a circle.
        gc.set_threshold(50_000)
        gc.enable()


def _fail(error: BaseException, message: str, status: int) -> int:
    _say("error", "\n".join([message, *getattr(error, "__notes__", ())]))
    return status


def _say(kind: str, text: str) -> None:
    print(printable(f"{kind}: {text}"), file=sys.stderr)
