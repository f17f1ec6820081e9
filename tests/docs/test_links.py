"""What a page refers to exists: files, headings, commands and their flags."""

import re
import tomllib

import click

from manual import site
from manual.source import PACKAGE
from skillyard.cli.main import cli
from tests.docs.pages import PAGES, ROOT, anchors, links, name_of, spans


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_a_command(span):
    """In prose a command may lack its arguments, so only its names and its flags count."""
    command, words = cli, span.split()[1:]
    while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
        if (command := command.commands.get(words.pop(0))) is None:
            return False
    flags = {"--help", *(flag for p in command.params for flag in p.opts + p.secondary_opts)}
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", span.partition(" -- ")[0])) <= flags


def test_every_relative_link_leads_to_a_file_and_its_heading():
    relative = [(page, link) for page in PAGES for link in links(page) if "://" not in link]
    assert relative
    assert not [(name_of(page), link) for page, link in relative if not leads_somewhere(page, link)]


def test_a_page_that_the_source_names_exists_with_its_heading():
    files = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.toml"), *ROOT.glob("benchmarks/**/*.py")]
    text = "".join(file.read_text() for file in files)
    named = set(re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", text))
    assert named
    assert not [link for link in named if not leads_somewhere(ROOT / "README.md", link)]


def test_the_sites_navigation_has_every_page_once():
    parts = tomllib.loads((ROOT / "manual/zensical.toml").read_text())["project"]["nav"]
    listed = [page for part in parts for pages in part.values() for page in pages]
    assert sorted(listed) == sorted(filter(None, map(site.place_of, PAGES)))


def test_every_page_is_linked_from_another():
    paths = ((page, link.partition("#")[0]) for page in PAGES for link in links(page))
    linked = {(page.parent / path).resolve() for page, path in paths if path}
    assert not set(PAGES) - linked - {ROOT / "README.md"}


def test_a_command_that_is_named_in_prose_exists_with_its_flags():
    named = [
        (name_of(page), s) for page in PAGES for s in spans(page) if s.startswith("skillyard ")
    ]
    named = [(page, span) for page, span in named if span != "skillyard call"]  # a trace's span
    assert not [(page, span) for page, span in named if not is_a_command(span)]


def test_the_files_that_the_architecture_names_exist():
    files = [
        span for span in spans(ROOT / "docs/explanation/architecture.md") if span.endswith(".py")
    ]
    assert files
    assert not [file for file in files if not (ROOT / "src/skillyard" / file).exists()]
