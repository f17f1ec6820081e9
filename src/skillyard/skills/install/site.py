"""Reads the skills that a site lists, by version 0.2 of the Agent Skills discovery draft."""

from collections.abc import Collection

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.skills.install import archives
from skillyard.skills.install.members import Member, Tree, in_memory
from skillyard.skills.install.packages import not_in_source
from skillyard.skills.install.web import Web
from skillyard.skills.names import usable_name
from skillyard.skills.snapshot import sha256_of

INDEX_PATH = "/.well-known/agent-skills/index.json"


class _Listed(msgspec.Struct, frozen=True):
    name: str
    type: str = ""
    url: str = ""
    digest: str = ""


class _Index(msgspec.Struct, frozen=True):
    skills: list[_Listed]


def read_site(
    address: str, names: Collection[str], web: Web, limits: Limits, warnings: list[str]
) -> Tree:
    """The skills of those names, or all of them, each in a folder of its name."""
    listed, index_url = _read_index(address, web)
    by_name = {usable_name(skill.name): skill for skill in listed}
    tree: dict[str, Member] = {}
    for name in dict.fromkeys(map(usable_name, names)) or by_name:
        if name not in by_name:
            raise not_in_source(name, by_name)
        skill = by_name[name]
        if skill.type and skill.type not in ("skill-md", "archive"):
            warnings.append(f"'{name}' is left out: the type {skill.type!r} is not known.")
            continue
        data = _download(skill, index_url, web)
        is_archive = skill.type == "archive"
        files = archives.unpack(data, limits) if is_archive else {"SKILL.md": in_memory(data)}
        tree |= {f"{name}/{path}": member for path, member in files.items()}
        if sum(member.size for member in tree.values()) > limits.skill_bytes:
            raise limits.exceeded("skill_bytes", "The site's skills together")
    return tree


def _read_index(address: str, web: Web) -> tuple[list[_Listed], str]:
    base = address.partition("/.well-known/")[0].rstrip("/")
    is_index = address.partition("?")[0].endswith(".json")
    data, url = web.get(address if is_index else base + INDEX_PATH, "parse_bytes")
    try:
        return msgspec.json.decode(data, type=_Index).skills, url
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        message = f"The site's index of skills cannot be read: {error}."
        raise bad_input("index_invalid", message, "Check the URL.") from None


def _download(skill: _Listed, index_url: str, web: Web) -> bytes:
    name = repr(shorten(skill.name, 80))
    if not (usable_name(skill.name) and skill.type and skill.url and skill.digest):
        raise bad_input(
            "index_invalid",
            f"The site's index lacks a name, type, URL or digest for {name}.",
            "Ask its owner for an index of version 0.2, whose files can be verified.",
        )
    limit = "archive_bytes" if skill.type == "archive" else "skill_md_bytes"
    data, _ = web.get(skill.url, limit, base=index_url)
    if f"sha256:{sha256_of(data)}" != skill.digest.lower():
        raise SkillyardError(
            "digest_mismatch",
            f"The download of {name} does not have the digest that the site's index gives.",
            "Try again, and tell the site's owner if it persists.",
        )
    return data
