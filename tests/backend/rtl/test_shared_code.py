"""Which of Verilator's functions are taken for equal. g++ runs them before and after."""

import subprocess

from finnlike.backend.rtl._shared_code import share_functions

BODY = """\
    VL_DEBUG_IF(VL_DBG_MSGF("+ {name}"); );
    {kind} {a};
    {kind} {b};
    {a} = vlSelf->{member};
    {b} = {number};
    vlSelf->x = {result};
"""
USUAL = {"kind": "IData/*31:0*/", "a": "t0", "b": "t1", "member": "x", "number": "300"}
# All but the second differ from the first in what they compute.
CHANGES = [
    {},
    {"a": "u7", "b": "u3"},
    {"member": "y"},
    {"number": "301"},
    {"kind": "CData/*7:0*/"},
    {"result": "t1 - t0"},
    {"a": "y", "member": "y", "number": "5"},
    {"a": "x", "member": "x", "number": "5"},
]
HEAD = """#include <cstdio>
#define VL_DEBUG_IF(...)
using CData = unsigned char;
using IData = unsigned;
struct M { IData x = 1000, y = 2000; };
"""


def function(name, changes):
    words = USUAL | changes
    words = {"result": f"{words['a']} - {words['b']}"} | words
    return f"void {name}(M* vlSelf) {{\n{BODY.format(name=name, **words)}}}\n"


def results(path):
    subprocess.run(["g++", path, "-o", path.with_suffix("")], check=True)
    return subprocess.check_output([path.with_suffix("")], text=True).split()


def test_only_the_names_of_local_variables_may_differ(tmp_path):
    path, names = tmp_path / "model.cpp", [f"f{n}" for n in range(len(CHANGES))]
    calls = "".join(f'{{ M m; {name}(&m); printf("%u ", m.x); }}' for name in names)
    path.write_text(HEAD + "".join(map(function, names, CHANGES)) + f"int main() {{ {calls} }}\n")
    before = results(path)
    assert len(set(before)) == len(CHANGES) - 1

    share_functions([path])
    assert results(path) == before
    assert "void f1(M* vlSelf) { f0(vlSelf); }" in path.read_text()
