"""Creates .venv, and brings it to the pinned versions."""

import re
import subprocess
import sys
from ctypes.util import find_library
from importlib import metadata
from importlib.util import find_spec

from scripts import apt
from scripts.paths import PROJECT_FILE, REQUIREMENTS, ROOT, VENV, VENV_BIN

_PIP = (str(VENV_BIN / "python"), "-m", "pip", "install", "--quiet", "--disable-pip-version-check")
_TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def create_environment() -> None:
    if (VENV_BIN / "pip").exists() and (VENV_BIN / "python").exists():
        return
    # Debian ships this part of the standard library separately.
    if find_spec("ensurepip") is None and apt.usable():
        apt.install([f"python3.{sys.version_info.minor}-venv"])
    print(f"Creating {VENV}", flush=True)
    subprocess.run([sys.executable, "-m", "venv", VENV], check=True)


def install_shared_library() -> None:
    """Installs libpython, which cocotb loads into the simulator and Debian ships separately."""
    name = f"python3.{sys.version_info.minor}"
    if sys.base_prefix == "/usr" and find_library(name) is None and apt.usable():
        apt.install([f"lib{name}"])


def install(purpose: str) -> None:
    requirements = REQUIREMENTS / f"{purpose}.txt"
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", requirements.read_text(), re.MULTILINE))
    installed = _installed()
    outdated = {name for name, version in pins.items() if installed.get(name) != version}
    if "torch" in outdated:
        _install_cpu_torch(pins["torch"])
    if outdated:
        print(f"Installing {len(outdated)} Python packages from {requirements}", flush=True)
        subprocess.run([*_PIP, "--requirement", requirements], check=True)
    _install_project(present="finnlike" in installed)


def _installed() -> dict[str, str]:
    """Versions without a label such as +cpu, by normalised name."""
    folders = [str(folder) for folder in VENV.glob("lib/python*/site-packages")]
    return {
        re.sub(r"[-_.]+", "-", package.name).lower(): package.version.partition("+")[0]
        for package in metadata.distributions(path=folders)
    }


def _install_cpu_torch(version: str) -> None:
    """Installs torch without CUDA, of which the ordinary build for Linux brings gigabytes."""
    if sys.platform != "linux":
        return
    print(f"Installing the CPU build of torch {version}", flush=True)
    command = [*_PIP, "--no-deps", "--retries", "1", f"torch=={version}+cpu"]
    # pip's own configuration comes first: it may name a mirror.
    for source in ([], ["--index-url", _TORCH_CPU_INDEX]):
        if subprocess.run([*command, *source], capture_output=True).returncode == 0:
            return
    print("No CPU build was found; the ordinary one takes several gigabytes", flush=True)


def _install_project(*, present: bool) -> None:
    # Commands and the package mapping are fixed at installation, so a change needs another.
    stamp, state = VENV / "installed-project", f"{ROOT}\n{PROJECT_FILE.read_text()}"
    if present and stamp.exists() and stamp.read_text() == state:
        return
    print("Installing finnlike", flush=True)
    subprocess.run([*_PIP, "--no-build-isolation", "--editable", ROOT], check=True)
    stamp.write_text(state)
