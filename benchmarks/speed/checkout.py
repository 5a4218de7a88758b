"""Another checkout of finnlike, which runs in this environment."""

import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from benchmarks.speed.processes import Command


@dataclass(frozen=True)
class Checkout:
    name: str
    command: Command  # what stands for `finnlike`

    @staticmethod
    def at(root: Path, scratch: Path) -> "Checkout":
        """Links its packages together as an installation would, and writes nothing into it."""
        project = tomllib.loads((root / "pyproject.toml").read_text())
        folders = project["tool"]["setuptools"]["package-dir"]
        entries = {path.name: path for path in (root / folders.pop("finnlike")).iterdir()}
        entries |= {name.rpartition(".")[2]: root / folder for name, folder in folders.items()}
        (package := scratch / "beside" / "finnlike").mkdir(parents=True)
        for name, path in entries.items():
            (package / name).symlink_to(path)
        module, function = project["project"]["scripts"]["finnlike"].split(":")
        start = f"from {module} import {function}; raise SystemExit({function}())"
        command = ["env", f"PYTHONPATH={package.parent}", sys.executable, "-P", "-c", start]
        return Checkout(f"finnlike in {root.name}", command)
