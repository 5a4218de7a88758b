"""Debian's package manager, where it can run without asking for a password."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache


def usable() -> bool:
    if not (shutil.which("apt-get") and shutil.which("apt-cache")):
        return False
    if os.geteuid() == 0:
        return True
    if not shutil.which("sudo"):
        return False
    return subprocess.run(["sudo", "-n", "apt-get", "-v"], capture_output=True).returncode == 0


def candidate(package: str) -> str:
    """The version that `install` would take; empty if there is none."""
    _update()
    command = ["apt-cache", "show", "--no-all-versions", package]
    for line in subprocess.run(command, capture_output=True, text=True).stdout.splitlines():
        if line.startswith("Version:"):
            return line.rpartition(":")[2].strip()
    return ""


def install(packages: Sequence[str]) -> None:
    """Tries to install the packages. The caller looks at the result, and has other ways."""
    print(f"Installing {', '.join(packages)} with apt", flush=True)
    _update()
    _apt_get("install", "-y", "--no-install-recommends", *packages)


@cache
def _update() -> None:
    _apt_get("update")


def _apt_get(*arguments: str) -> None:
    sudo = ["sudo", "-n"] if os.geteuid() else []
    subprocess.run(
        [*sudo, "apt-get", "-qq", *arguments],
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )
