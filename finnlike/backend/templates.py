"""Access to the template packages, and text that is safe to put in generated code."""

import re
from functools import cache
from importlib.resources import files

import jinja2


def source(package: str, name: str) -> str:
    """A file of the package or of one of its folders, as it is."""
    root = files(f"finnlike.{package}")
    for folder in root.iterdir():
        if folder.is_dir() and (file := folder.joinpath(name)).is_file():
            return file.read_text(encoding="utf-8")
    return root.joinpath(name).read_text(encoding="utf-8")


def comment_text(text: str) -> str:
    """Text from a model, reduced to what can neither end a comment nor act as a directive."""
    return "'" + re.sub(r"[^A-Za-z0-9_./:, -]", "_", text)[:120] + "'"


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: source(package, name)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = comment_text
    return environment


def render(package: str, name: str, /, **values: object) -> str:
    return _environment(package).get_template(name).render(values)
