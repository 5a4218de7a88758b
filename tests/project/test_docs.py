"""The manual's examples run and print what it shows, its messages exist, and its links hold."""

import ast
import re

import pytest

from finnlike.cli import main
from tests.paths import ROOT
from tests.project import transcripts
from tests.project.transcripts import PAGES, PROGRAMS


def commands(page):
    blocks = re.findall(r"```(?:sh|text|console)\n(.*?)```", page.read_text(), re.DOTALL)
    return transcripts.commands("\n".join(blocks))


def pages_where(condition):
    chosen = [page for page in PAGES if condition(page)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


@pages_where(transcripts.has_examples)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transcripts.write_users_files()
    printed = transcripts.stable(transcripts.replayed(page))
    assert printed == transcripts.stable(page.read_text()), "see contributing.md to refresh them"


@pages_where(commands)
def test_all_commands_are_well_formed(page, monkeypatch):
    monkeypatch.setattr(main, "_execute", lambda options: 0)
    for program, *arguments in commands(page):
        assert PROGRAMS[program](arguments) == 0, arguments


@pages_where(lambda page: True)
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def strings_of(source):
    """Each string but the docstrings, with "…" for what an f-string fills in."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(p.value if isinstance(p, ast.Constant) else "…" for p in node.values)
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


def test_the_product_has_each_message_that_is_explained():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE))
    quoted = re.findall(r"`(.*?)`", first_cells)
    sources = (path.read_text() for path in ROOT.glob("finnlike/**/*.py"))
    strings = "\n".join(text for source in sources for text in strings_of(source))
    assert quoted
    assert [message for message in quoted if message not in strings] == []
