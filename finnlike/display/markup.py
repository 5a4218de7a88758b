"""HTML and SVG in which text stays text: only what `tag` returns is markup."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Text that is not escaped again."""


Content = str | Iterable["Content"] | None


def printable(text: str) -> str:
    """The text with its control characters spelt out, except for line breaks.

    Text from a model must not steer a terminal, and XML cannot hold control characters.
    """
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def markup(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        return Markup(escape(printable(content)))
    return Markup("".join(map(markup, content or ())))


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element with this content, which is escaped unless it is `Markup`.

    In an attribute's name, a last underscore is dropped and the others become hyphens.
    """
    settings = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{settings}>{markup(content)}</{name}>")


def _value(value: str | float) -> str:
    return escape(printable(value)) if isinstance(value, str) else f"{round(value, 2):.10g}"
