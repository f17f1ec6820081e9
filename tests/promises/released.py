"""Reads the released manual's examples and names, and the changelog's upgrade steps.

The archive is made at a release, and never edited:

    git archive -o tests/promises/manual-VERSION.zip HEAD README.md ':(glob)docs/**/*.md' examples
"""

import re
import zipfile
from pathlib import Path

from tests.docs import shell
from tests.docs.pages import PAGES, ROOT, blocks, spans

ARCHIVE = zipfile.ZipFile(Path(__file__).with_name("manual-0.1.0.zip"))
MANUAL = zipfile.Path(ARCHIVE)
RELEASED_PAGES = [MANUAL / "README.md", *(MANUAL / "docs").iterdir()]
UNITS = {"": 1, "s": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def upgraded(changelog):
    """The old names that have an upgrade step.

    Only a first cell of nothing but names counts. A row in prose is about a name that still
    exists, and must not hide its removal later.
    """
    section = changelog.partition("\n## Upgrading\n")[2].partition("\n## ")[0]
    steps = [row["Was"] for row in _rows(section) if row.get("To upgrade")]
    cells = [was for was in steps if re.fullmatch(r"(`[^`]+`,? ?)+", was)]
    return [name for cell in cells for name in _names(cell)]


def mentions(text, names):
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text) for name in names)


def examples_to_run(page, old_names):
    """The page's blocks that today's manual does not run, less what uses one of `old_names`."""
    today = {block.content for each in PAGES for block in blocks(each)}
    changed_files = [
        name
        for name in ARCHIVE.namelist()
        if name.startswith("examples/") and (MANUAL / name).is_file()
        if not (ROOT / name).exists() or (ROOT / name).read_bytes() != ARCHIVE.read(name)
    ]
    for block in blocks(page):
        if block.content in today and not mentions(block.content, changed_files):
            continue
        if block.info in ("sh", "console"):
            lines = [line for line in shell.lines_of(block) if not mentions(line, old_names)]
            yield block.copy(info="sh", content="\n".join(lines))
        elif not mentions(block.content, old_names):
            yield block


def commands_in(reference):
    """Each command of a commands.md, and each with each of its flags. `…` is a flag's value."""
    opening, *sections = re.split(r"^#+ (?=skillyard )", reference, flags=re.M)
    shared = [row["Option"] for row in _rows(opening) if "Option" in row]
    everywhere = re.search(r"^Every command takes .*", opening, re.M)[0]
    for row in _rows(opening.partition("Before any command:")[2]):
        yield from (f"skillyard {flag}" for flag in _flags(row["Option"]))
    for section in sections:
        yield (command := section.partition("\n")[0])
        taken = _names(everywhere + "".join(re.findall(r"^\[Shared options\].*", section, re.M)))
        options = [option for option in shared if mentions(option, taken)]
        for option in options + [row["Option"] for row in _rows(section)]:
            yield from (f"{command} {flag}" for flag in _flags(option))


def settings():
    return _column("Setting", "settings.md")


def limits():
    """Each as `rounds = 50`, with its default in bytes or seconds."""
    for row in _rows(_text("limits.md")):
        number, _, unit = row["Default"].replace(",", "").partition(" ")
        yield f"{row['Limit'].strip('`')} = {int(number) * UNITS[unit]}"


def variables():
    found = (re.match(r"([A-Z]+(?:_[A-Z0-9]+)+)(=|$)", span) for span in _spans())
    return [each[1] for each in found if each]


def routes():
    """In "`GET`, `POST /a/{id}/b`, `/c`; …", both methods go with both /a/{id}/b and /a/{id}/c."""
    for row in _rows(_text("http.md")):
        for group in filter(None, row.get("Under `/v1`", "").split(";")):
            first, *others = re.findall(r"/[^`]*", group)
            parent = first.rpartition("/")[0] if "{" in first else ""
            for path in (first, *(parent + other for other in others)):
                yield from (route(method, path) for method in re.findall("[A-Z]+", group))


def route(method, path):
    return f"{method.upper()} {re.sub(r'{.*?}', '{}', path.removeprefix('/v1'))}"


def tools():
    """Each as `bash`, `bash(command)`, `bash(timeout_s)` and so on."""
    for span in _column("Tool", "running.md", "memory.md"):
        name, *parameters = re.findall(r"\w+", span)
        yield from (name, *(f"{name}({each})" for each in parameters))
    yield from re.findall(r"`(schedule_(?:create|list|cancel))`", _text("schedules.md"))


def events():
    return _column("Type", "events.md", "evidence.md")


def error_codes():
    yield from _column("Code", "authoring.md", "plugins.md", "workflows.md")
    yield from _column("Error", "durability.md", "moving.md")
    yield from _column("Error code", "models.md")
    yield from set(filter(str.isidentifier, _column("Means", "http.md"))) - {"reason"}


def attributes():
    """Those of a `Skillyard`, as `yard.runs.list`."""
    yield from (name for span in _spans() for name in re.findall(r"\byard(?:\.\w+)+", span))
    for row in _rows(_text("python.md")):
        if owner := re.fullmatch(r"`(yard\.\w+)`", row.get("Call", "")):
            yield from (f"{owner[1]}.{name}" for name in re.findall(r"`(\w+)[`(]", row["Gives"]))
    calls = (span.partition("(")[0] for span in _column("Call", "workflows.md"))
    yield from (f"yard.{call}" for call in calls if "." in call)


def classes():
    """Those that the pages on the library and on plugins name."""
    named = _names(_text("python.md")) + _names(_text("plugins.md"))
    return {name for name in named if re.fullmatch(r"([A-Z][a-z]+)+", name)} - {"TypeError"}


def _text(page):
    return (MANUAL / "docs" / page).read_text("utf-8")


def _spans():
    return (span for page in RELEASED_PAGES for span in spans(page))


def _names(text):
    return re.findall(r"`([^`\n]+)`", text)


def _flags(option):
    value = " …" if re.search(r" [^-/]", option) else ""
    return [flag + value for flag in re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", option)]


def _column(heading, *pages):
    rows = (row for page in pages for row in _rows(_text(page)))
    return [name for row in rows for name in _names(row.get(heading, ""))]


def _rows(text):
    """Of every table, each as its cells by their headings."""
    for table in re.findall(r"(?:^\|.*\n?)+", text, re.M):
        lines = [re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines()]
        headings, _, *rows = ([cell.strip() for cell in line] for line in lines)
        yield from (dict(zip(headings, row, strict=True)) for row in rows)
