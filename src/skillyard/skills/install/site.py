"""Reads the skills that a site lists, by either version of the Agent Skills discovery draft."""

from collections.abc import Collection, Iterator
from urllib.parse import quote

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.skills.discovery import skill_file
from skillyard.skills.install import archives
from skillyard.skills.install.tree import Member, Tree, check_paths, in_memory, not_in_source
from skillyard.skills.install.web import Web
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import check_size, sha256_of

NO_INDEX = ("source_not_found", "index_invalid", "fetch_denied")
"""The codes of the errors that may only mean that the index is somewhere else."""


class _Entry(msgspec.Struct, frozen=True):
    """One skill of an index. Version 0.1 gives its `files`, and 0.2 the three other fields."""

    name: str
    files: list[str] = []
    type: str = ""
    url: str = ""
    digest: str = ""


class _Index(msgspec.Struct, frozen=True):
    skills: list[_Entry]


def read(
    address: str, names: Collection[str], web: Web, limits: Limits, warnings: list[str]
) -> Tree:
    """Download the named skills of a site, or all, each into a folder of its name."""
    listed, index_url = _find_index(address, web)
    by_name = {usable_name(skill.name): skill for skill in listed}
    tree: dict[str, Member] = {}
    size = 0
    for name in dict.fromkeys(map(usable_name, names)) or by_name:
        if name not in by_name:
            raise not_in_source(name, by_name)
        skill = by_name[name]
        if skill.type and skill.type not in ("skill-md", "archive"):
            warnings.append(f"'{name}' is left out: the type {skill.type!r} is not known.")
            continue
        download = _listed_files if name and skill.files and not skill.type else _verified_files
        for path, member in download(skill, index_url, web, limits):
            tree[f"{name}/{path}"] = member
            size += member.size
            if size > limits.skill_bytes:
                raise limits.exceeded("skill_bytes", "The site's skills together")
    return tree


def _find_index(address: str, web: Web) -> tuple[list[_Entry], str]:
    """Read the index that the URL names, or else the newer one, or else the older."""
    url, mark, query = address.partition("?")
    if url.endswith(".json"):
        return _read_index(address, web)
    base, _, below = url.partition("/.well-known/")
    folders = ["skills"] if below.partition("/")[0] == "skills" else []
    errors = []
    for folder in dict.fromkeys([*folders, "agent-skills", "skills"]):
        try:
            index = f"{base.rstrip('/')}/.well-known/{folder}/index.json{mark}{query}"
            return _read_index(index, web)
        except SkillyardError as error:
            if error.code not in NO_INDEX:
                raise
            errors.append(error)
    raise next((error for error in errors if error.code != "source_not_found"), errors[0])


def _read_index(address: str, web: Web) -> tuple[list[_Entry], str]:
    data, url = web.get(address, "parse_bytes")
    try:
        return msgspec.json.decode(data, type=_Index).skills, url
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        message = f"The site's index of skills cannot be read: {error}."
        raise bad_input("index_invalid", message, "Check the URL.") from None


def _listed_files(
    skill: _Entry, index_url: str, web: Web, limits: Limits
) -> Iterator[tuple[str, Member]]:
    """Download a skill of version 0.1, file by file from its folder beside the index."""
    paths = list(dict.fromkeys(path.removeprefix("./") for path in skill.files))
    if not skill_file(paths):
        paths.append("SKILL.md")
    check_size(len(paths), 0, limits, f"The skill {shorten(skill.name, 80)!r}")
    check_paths(f"{skill.name}/{path}" for path in paths)
    for path in paths:
        data, _ = web.get(quote(f"{skill.name}/{path}"), "skill_bytes", base=index_url)
        yield path, in_memory(data)


def _verified_files(
    skill: _Entry, index_url: str, web: Web, limits: Limits
) -> Iterator[tuple[str, Member]]:
    """Download a skill of version 0.2, as one file that must have the index's digest."""
    name = repr(shorten(skill.name, 80))
    if not (usable_name(skill.name) and skill.type and skill.url and skill.digest):
        message = f"The site's index lacks a name, type, URL or digest for {name}."
        raise bad_input("index_invalid", message, "Tell the site's owner.")
    is_archive = skill.type == "archive"
    limit = "archive_bytes" if is_archive else "skill_md_bytes"
    data, _ = web.get(skill.url, limit, base=index_url)
    if f"sha256:{sha256_of(data)}" != skill.digest.lower():
        raise SkillyardError(
            "digest_mismatch",
            f"The download of {name} does not have the digest that the site's index gives.",
            "Try again, and tell the site's owner if it persists.",
        )
    files = archives.unpack(data, limits) if is_archive else {"SKILL.md": in_memory(data)}
    yield from files.items()
