"""Measures finnlike's build times, frame rates and memory, beside its peers, in one run.

Without the corpus, generated networks of the same shapes stand in. Whatever cannot be measured is
listed as left out. Use an idle machine.
"""

import argparse
import json
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed import (
    accuracy,
    build_time,
    cnv_timing,
    frame_rate,
    resnet18,
    scaling,
    verified_build,
)
from benchmarks.speed.bench import Bench
from benchmarks.speed.checkout import Checkout
from benchmarks.speed.peers import Peers
from benchmarks.speed.table import Table

SECTIONS: dict[str, Callable[[Bench], Table]] = {
    "build-tfc": build_time.tfc,
    "build-cnv": build_time.cnv,
    "rate-tfc": frame_rate.tfc,
    "rate-cnv": frame_rate.cnv,
    "verified-tfc": verified_build.tfc,
    "verified-cnv": verified_build.cnv,
    "accuracy-tfc": accuracy.tfc,
    "accuracy-fashion": accuracy.fashion,
    "cnv-timing": cnv_timing.fastest_cnv,
    "depth": scaling.depth,
    "image": scaling.image,
    "memory": scaling.memory,
    "resnet18": resnet18.whole_way,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"default: all of {', '.join(SECTIONS)}")
    add("--corpus", type=_folder, metavar="DIR", help="a folder for each model, and _data/")
    add("--peer-scripts", type=_folder, metavar="DIR", help="the scripts that measure the peers")
    add("--peer-envs", type=_folder, metavar="DIR", help="the environments finn, qonnx and hls4ml")
    add("--beside", type=_folder, metavar="DIR", help="another checkout, to time beside this one")
    add("--repeats", type=int, default=3, help="timed runs of each process (default: 3)")
    add("--seconds", type=float, default=5, help="CPU time for each frame rate (default: 5)")
    add("--json", type=Path, metavar="FILE", help="also write the tables to this file")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if (options.peer_scripts is None) != (options.peer_envs is None):
        parser.error("give --peer-scripts and --peer-envs together")
    if options.beside and not (options.beside / "pyproject.toml").is_file():
        parser.error(f"--beside takes a checkout of finnlike, and {options.beside} is none")
    if options.repeats < 1 or options.seconds <= 0:
        parser.error("--repeats and --seconds must be positive")
    return options


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).absolute()


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"finnlike {version('finnlike')}, Python {platform.python_version()}, "
        f"{next(names, platform.machine())}, {os.cpu_count()} cores, "
        f"load {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> None:
    options = parse_options()
    machine = describe_machine()
    print(machine, end="\n\n", flush=True)
    tables = {}
    with tempfile.TemporaryDirectory(prefix="finnlike-speed-") as scratch:
        # Every environment gets a bytecode cache that it can write, however it was installed.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = f"{scratch}/bytecode"
        peers = Peers(options.peer_scripts, options.peer_envs)
        beside = options.beside and Checkout.at(options.beside, Path(scratch))
        bench = Bench(
            Path(scratch), options.corpus, peers, options.repeats, options.seconds, beside
        )
        for name in options.sections or SECTIONS:
            print(f"Measuring {name} ...", file=sys.stderr, flush=True)
            table = SECTIONS[name](bench)
            print(table.markdown(), end="\n\n", flush=True)
            tables[name] = asdict(table)
            if options.json:
                record = {"machine": machine, "sections": tables}
                options.json.write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    main()
