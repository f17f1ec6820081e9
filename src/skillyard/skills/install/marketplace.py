"""Reads a marketplace's list of agent plugins. A stranger wrote it, so each source is checked."""

import posixpath
import re
from typing import Any

import msgspec

from skillyard.core.errors import bad_input
from skillyard.core.text import shorten
from skillyard.skills.lock import Git, Source

MARKETPLACES = (
    ".claude-plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
    ".github/plugin/marketplace.json",
)
_SHORTHAND = re.compile(r"\w[\w-]*/[\w.-]+")
_ORIGIN = re.compile(r"(https?|ssh)://(?:[\w.:%-]+@)?([\w.-]+(?::\d+)?)/|\w[\w.-]*@([\w.-]+):")


class _Where(msgspec.Struct, frozen=True):
    source: str = "local"
    repo: str = ""
    url: str = ""
    path: str = ""
    ref: str = ""
    sha: str = ""


class Listing(msgspec.Struct, frozen=True):
    """One entry of a marketplace."""

    name: str
    path: str
    """The plugin's folder: in the marketplace's source, or else in `repository`."""
    fields: dict[str, Any] = {}
    """The entry itself, which may stand in for a manifest."""
    repository: Git | None = None
    refusal: str = ""
    """Why it cannot be fetched."""

    def check(self) -> None:
        if self.refusal:
            message = f"The plugin '{self.name}' is refused: {self.refusal}."
            fix = "If you trust its source, give that to `skillyard add` yourself."
            raise bad_input("source_unsafe", message, fix)


def listings(document: dict[str, Any], folder: str, source: Source) -> list[Listing]:
    """Read the entries of the marketplace that lies in `folder` of `source`."""
    match document:
        case {"metadata": {"pluginRoot": str(base)}}:
            pass
        case _:
            base = ""
    entries = document.get("plugins")
    return [
        _listing(entry, folder, base, source)
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict) and isinstance(entry.get("name"), str)
    ]


def _listing(entry: dict[str, Any], folder: str, base: str, source: Source) -> Listing:
    name, given = shorten(entry["name"], 80), entry.get("source")
    try:
        where = _Where(path=given) if isinstance(given, str) else msgspec.convert(given, _Where)
    except msgspec.ValidationError:
        return Listing(name, "", entry, refusal="its source is malformed")
    if where.source == "local":
        path = inside(folder, posixpath.join("" if where.path[:2] == "./" else base, where.path))
        repository, refusal = None, ""
    elif where.source in ("github", "url", "git-subdir"):
        url = where.repo or where.url
        if _SHORTHAND.fullmatch(url):
            url = f"https://github.com/{url.removesuffix('.git')}.git"
        path, repository = inside("", where.path), Git(url, where.ref, where.sha.lower())
        is_allowed = url.startswith("https://") or is_same_server(url, source.location)
        refusal = "" if is_allowed else f"{shorten(url, 120)!r} is not an https URL"
    else:
        kind = shorten(where.source, 40)
        return Listing(name, "", entry, refusal=f"a source of the kind {kind!r} is not supported")
    if path is None:
        refusal = f"{shorten(where.path, 120)!r} leads out of its source"
    return Listing(name, path or "", entry, repository, refusal)


def inside(folder: str, path: str) -> str | None:
    """Join a relative path to a folder of a source. None if it leads out of that folder."""
    path = posixpath.normpath(path)
    if path.partition("/")[0] in ("", ".."):
        return None
    return folder if path == "." else posixpath.join(folder, path)


def is_same_server(one: str, other: str) -> bool:
    """Whether two URLs have one scheme, host and port. A path on this machine has none."""
    first, second = (_ORIGIN.match(url.lower()) for url in (one, other))
    return bool(first and second and first.groups() == second.groups())
