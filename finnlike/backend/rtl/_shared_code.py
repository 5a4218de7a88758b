"""Lets the instances of a module share their functions in Verilator's C++.

Verilator writes each function once for each instance, and takes two for different if only the names
of their local variables are. The copies cost g++ time, and crowd the processor's caches.
"""

import re
from collections.abc import Iterable
from pathlib import Path

_FUNCTION = re.compile(
    r"^(?:VL_\w+ )?void (?P<name>\w+)\((?P<module>\w+)\* vlSelf\) \{\n(?P<body>.*?)^\}\n",
    re.MULTILINE | re.DOTALL,
)
_TRACE = re.compile(r"^ *VL_DEBUG_IF\(.*\n", re.MULTILINE)
_LOCAL = re.compile(r"^ *(?:[CSIQ]Data/\*[\d:]+\*/|VlWide<\d+>/\*[\d:]+\*/) (\w+);$", re.MULTILINE)
# Neither a member nor part of a number. A string is one token.
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|(?:->|\.)\w+|\w+|\S')


def share_functions(files: Iterable[Path]) -> None:
    """Turns each function that equals an earlier one into a call of that."""
    first: dict[tuple[str, ...], str] = {}

    def shared(function: re.Match[str]) -> str:
        name, module = function["name"], function["module"]
        same = first.setdefault((module, *_without_local_names(function["body"])), name)
        if same == name or "static" in function["body"]:
            return function[0]
        return f"void {same}({module}*);\nvoid {name}({module}* vlSelf) {{ {same}(vlSelf); }}\n"

    for path in files:
        path.write_text(_FUNCTION.sub(shared, path.read_text("latin-1")), "latin-1")


def _without_local_names(body: str) -> list[str]:
    """The tokens, with a number for each local variable."""
    numbers = {name: f"#{number}" for number, name in enumerate(_LOCAL.findall(body))}
    return [numbers.get(token, token) for token in _TOKEN.findall(_TRACE.sub("", body))]
