"""Helpers that show things, find things and run the C++ compiler."""

import inspect
import os
import subprocess
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Any

from finnlike.core.modelwrapper import ModelWrapper
from finnlike.display.notebook import in_notebook
from finnlike.errors import InputError, ToolError

if TYPE_CHECKING:
    from finnlike.core.model_views import NetronView

__all__ = ["CppBuilder", "get_finn_root", "showInNetron", "showSrc", "which"]


def showInNetron(
    model_filename: str | os.PathLike[str], localhost_url: str | None = None, port: int | None = 0
) -> "NetronView | None":
    """Shows the graph in a notebook, served on 127.0.0.1.

    A script only prints the command for it, since its server would end with it.
    """
    model = ModelWrapper(model_filename)
    if in_notebook():
        return model.show_in_netron(port=port or 0)
    print(f"To see the graph, run: netron {model_filename}")
    return None


def showSrc(what: Any) -> None:
    print(inspect.getsource(getattr(what, "stands_for", what)))


def get_finn_root() -> str:
    if "FINN_ROOT" not in os.environ:
        raise InputError("set $FINN_ROOT to the folder in which the script looks for FINN's files")
    return os.environ["FINN_ROOT"]


class CppBuilder:
    """Collects a g++ command. Its parts are text for the shell, and may hold `*` or `$NAME`."""

    def __init__(self) -> None:
        self.include_paths: list[str] = []
        self.cpp_files: list[str] = []
        self.executable_path = ""

    def append_includes(self, library_path: str) -> None:
        self.include_paths.append(library_path)

    def append_sources(self, cpp_file: str) -> None:
        self.cpp_files.append(cpp_file)

    def set_executable_path(self, path: str) -> None:
        self.executable_path = path

    def build(self, code_gen_dir: str) -> None:
        """Runs the command, and leaves it in `compile.sh` of this folder."""
        words = ("g++ -o", self.executable_path, *self.cpp_files, *self.include_paths)
        self.compile_script = script = f"{code_gen_dir}/compile.sh"
        Path(script).write_text(" ".join(map(str, words)) + "\n")
        done = subprocess.run(["bash", script], capture_output=True, text=True)
        if done.returncode:
            raise ToolError(f"{script} failed:\n{done.stderr}")
