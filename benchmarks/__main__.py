"""Reproduces the manual's tables, beside the peers, in one run of several hours.

Each part also runs alone, as `python -m benchmarks.PART`. Without the corpus, generated networks
stand in where they can, and the other parts are listed as left out.
"""

import argparse
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

_ESTIMATED = (
    *("zoo_tfc_1w1a", "zoo_tfc_1w2a", "zoo_tfc_2w2a", "zoo_unsw_mlp_w2a2", "zoo_kws_mlp_w3a3"),
    *("zoo_qkeras_jettagging", "mlp_w8a8", "nonlinear_acts"),
    *("fashion_cnn_w4a4", "mobilenet_mini", "resnet8_w4a4"),
)
# How many random networks of each family run in Python, and how many in both simulators too.
_NETWORKS = {
    "quantized": (1_000, 50),
    "deep": (500, 50),
    "recurrent": (100, 10),
    "repeats": (100, 10),
}
_FIRST_SEED = 500_000


def parts(options: argparse.Namespace) -> dict[str, list[list[object]]]:
    """The arguments of each run of each part. A part that cannot run has none."""
    corpus, scripts = options.corpus, options.peer_scripts
    peers = ["--peer-scripts", scripts, "--peer-envs", options.peer_envs] if scripts else []
    found: dict[str, list[list[object]]] = {
        "speed": [[*_given("--corpus", corpus), *peers, *_given("--beside", options.beside)]],
        "quantization": [[*([corpus] if corpus else []), *_given("--nncf-python", options.nncf)]],
        "packing": [[]],
        "fifo_search": [[]],
        "random_networks": [
            ["--family", family, "--first", _FIRST_SEED, "--count", *rest]
            for family, (many, few) in _NETWORKS.items()
            for rest in ([many], [few, "--engines", "cppsim", "rtlsim"])
        ],
        "hardware_size": [_given("--unsw", corpus and corpus / "zoo_unsw_mlp_w2a2/model.onnx")],
        "real_networks": [[options.networks]] if options.networks else [],
        "repeated_blocks": [[], ["--synthesize"]],
        "fit_estimates": [[]],
        "whole_estimates": [[corpus / name for name in _ESTIMATED]] if corpus else [],
        "folding": [],
        "clock": [
            ["forecast"],
            ["forecast", "--kind", "odd"],
            ["forecast", "--board", "Tang-Nano-20K", "--count", 5],
        ],
        "finn_examples": [[*options.finn, "--unverified"]] if options.finn else [],
        "tflite": [[]] if find_spec("tf2onnx") else [],
    }
    if options.float_networks:
        nncf = _given("--nncf-python", options.nncf)
        found["quantization"].append(["--networks", options.float_networks, *nncf])
    if corpus:
        results = scripts and scripts / "finn_results.jsonl"
        found["folding"] = [[corpus, *_given("--finn-results", results)]]
    if corpus and scripts:
        alkaid = ["--alkaid-python", options.peer_envs / "alkaid/bin/python"]
        found["clock"].append(["goals", "--corpus", corpus, "--peer-scripts", scripts, *alkaid])
    return found


def _given(flag: str, value: object) -> list[object]:
    return [flag, value] if value else []


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help="default: all")
    add("--corpus", type=Path, metavar="DIR", help="a folder for each model, and _data/")
    add("--networks", type=Path, metavar="DIR", help="the quantized models of real_networks")
    add("--float-networks", type=Path, metavar="DIR", help="the pretrained models of quantization")
    add("--finn", type=Path, nargs=2, metavar="DIR", help="clones of finn and finn-examples")
    add("--peer-scripts", type=Path, metavar="DIR", help="the scripts that measure the peers")
    add("--peer-envs", type=Path, metavar="DIR", help="with finn, qonnx, hls4ml and alkaid")
    add("--beside", type=Path, metavar="DIR", help="another checkout, to time beside this one")
    add("--nncf-python", dest="nncf", metavar="FILE", help="of an environment that has NNCF")
    options = parser.parse_args()
    if (options.peer_scripts is None) != (options.peer_envs is None):
        parser.error("give --peer-scripts and --peer-envs together")
    known = parts(options)
    if unknown := [name for name in options.parts if name not in known]:
        parser.error(f"unknown part {unknown[0]!r}; choose from {', '.join(known)}")

    failed = []
    for name in options.parts or known:
        print(f"## {name}\n" if known[name] else f"## {name}: left out, for lack of its inputs\n")
        sys.stdout.flush()
        for arguments in known[name]:
            command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
            if subprocess.run(command).returncode:
                failed.append(name)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
