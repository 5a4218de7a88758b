"""Checks the name that a user gives a design. It must serve in SystemVerilog, C++, C and Tcl."""

import re

from finnlike.errors import InputError

_LONGEST = 40
# Names that the generated files, modules and namespaces use already, or that C and POSIX do.
_TAKEN = re.compile(
    r"fl(_.*)?|bench|layers|simulator|testbench|uart_shell|finn_shell|finnlike(_.*)?|hls|std|main"
    r"|shm|sem|mq|(?-i:(Bit)?Stream|Signed|Unsigned|SyncErrors)",
    re.I,
)


def check_design_name(name: str) -> None:
    # Imported here, since most builds give no name.
    from pygments.lexers import CLexer, CppLexer, SystemVerilogLexer
    from pygments.token import Keyword, Operator

    if not re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name) or len(name) > _LONGEST:
        raise InputError(
            f"{name!r} cannot name a design; start with a letter, and use up to {_LONGEST} "
            "letters, digits and single underscores between them"
        )
    lexers = (SystemVerilogLexer(), CppLexer(), CLexer())
    kinds = (next(iter(lexer.get_tokens(name)))[0] for lexer in lexers)
    if _TAKEN.fullmatch(name) or any(kind in Keyword or kind in Operator for kind in kinds):
        raise InputError(f"{name!r} has a meaning in the generated code; try {f'my_{name}'!r}")
