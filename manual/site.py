"""Builds the manual as a site, in build/manual/site.

The site also has two pages from the repository's root, so the pages are first copied together.
"""

import os
import re
import shutil
import subprocess
import sys

from manual.source import ROOT

DOCS = ROOT / "docs"
BUILD = ROOT / "build/manual"
FROM_THE_ROOT = (ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md")
_CODE_OR_LINK = re.compile(r"^```.*?^```|\[([^\]]*)\]\(([^):#]+)(#[^)]*)?\)", re.M | re.S)


def place_of(file):
    """Return a file's path in the site, or None if it is not part of the site."""
    if file in FROM_THE_ROOT:
        return f"project/{file.name.lower()}"
    return str(file.relative_to(DOCS)) if file.is_relative_to(DOCS) else None


def relinked(page):
    """Return a page's text for the site. A link to a file that the site lacks becomes its text."""

    def link(found):
        text, path, anchor = found.groups("")
        if not path:
            return found[0]
        if not (target := place_of((page.parent / path).resolve())):
            return text
        return f"[{text}]({os.path.relpath(target, os.path.dirname(place_of(page)))}{anchor})"

    return _CODE_OR_LINK.sub(link, page.read_text())


def unescaped(text):
    r"""Write `\|` in a table's code as `|`. GitHub needs the backslash, and the site shows it."""

    def row(line):
        return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), line[0])

    return re.sub(r"^\|.*", row, text, flags=re.M)


def build():
    shutil.rmtree(BUILD, ignore_errors=True)
    shutil.copytree(DOCS, BUILD / "docs")
    (BUILD / "docs/project").mkdir()
    for page in (*DOCS.rglob("*.md"), *FROM_THE_ROOT):
        (BUILD / "docs" / place_of(page)).write_text(unescaped(relinked(page)))
    shutil.copy(ROOT / "manual/zensical.toml", BUILD)
    shutil.copy(ROOT / "manual/site.css", BUILD / "docs")
    return subprocess.call([sys.executable, "-m", "zensical", "build", "--strict"], cwd=BUILD)


if __name__ == "__main__":
    sys.exit(build())
