"""Parses what a person types after `add`, in the forms that `npx skills` made common."""

import os
import re
from urllib.parse import unquote

import msgspec

from skillyard.core.errors import bad_input
from skillyard.skills.discovery import skill_file
from skillyard.skills.lock import Download, Git, Local, Site, Source

# Over HTTP a token often stands in for the user's name. Over SSH the name is no secret.
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_PARAMETER = re.compile("token|key|sig|secret|auth|credential|pass|jwt|^x-amz-", re.I)
_SHORTHAND = re.compile(
    r"(?:(?P<host>github|gitlab):)?(?P<repo>\w[\w-]*/[\w.-]+?)(?:\.git)?"
    r"(?:/(?P<path>[^@]*))?(?:@(?P<skill>.+))?"
)
_GITHUB_PAGE = re.compile(
    r"(?P<repo>https://(?:[^/]*@)?github\.com/[^/]+/[^/]+?)(?:\.git)?"
    r"(?:/(?:tree|blob)/(?P<ref>[^/]+)(?:/(?P<path>.*))?)?/?"
)
_GITLAB_PAGE = re.compile(
    r"(?P<repo>https?://.+?)/-/(?:tree|blob)/(?P<ref>[^/]+)(?:/(?P<path>.*))?"
)
_ARCHIVE_URL = re.compile(r"https?://[^/]+/[^?]*\.(?:zip|skill|tar|tar\.gz|tgz)(?:\?.*)?", re.I)
_GIT_URL = re.compile(r"(?:ssh|git|file)://.+|https?://.+/.+\.git/?|\w[\w.-]*@\w[\w.-]*:.+")


class SourceSpec(msgspec.Struct, frozen=True):
    source: Source
    path: str = ""
    """Look only under this folder of the source."""
    skill: str = ""


def parse(text: str) -> SourceSpec:
    """Parse a source. A path that exists on this machine wins over `owner/repo`."""
    path = os.path.expanduser(text)
    repository, _, ref = path.rpartition("#")
    if os.path.isfile(f"{path}/HEAD") and os.path.isdir(f"{path}/objects"):
        return SourceSpec(Git(os.path.abspath(path)))
    if os.path.isfile(path) and skill_file([os.path.basename(path)]):
        return SourceSpec(Local(os.path.dirname(os.path.abspath(path))))
    if os.path.exists(path):
        return SourceSpec(Local(os.path.abspath(path)))
    if os.path.isdir(repository):
        return SourceSpec(Git(os.path.abspath(repository), ref))
    return parse_remote(text)


def parse_remote(text: str) -> SourceSpec:
    address, _, fragment = text.partition("#")
    ref, _, skill = map(unquote, fragment.partition("@"))
    if _ARCHIVE_URL.fullmatch(address):
        return SourceSpec(Download(address))
    if page := _GITHUB_PAGE.fullmatch(address) or _GITLAB_PAGE.fullmatch(address):
        source = Git(f"{page['repo']}.git", ref or unquote(page["ref"] or ""))
        return SourceSpec(source, folder_of(unquote(page["path"] or "")), skill)
    if _GIT_URL.fullmatch(address):
        return SourceSpec(Git(address, ref), skill=skill)
    if address.startswith(("https://", "http://")):
        return SourceSpec(Git(address, ref) if ref else Site(address), skill=skill)
    short = _SHORTHAND.fullmatch(address)
    if not short or address.endswith((".zip", ".tar.gz", ".tgz")):
        raise bad_input(
            "source_not_found",
            f"There is no file or folder {without_secrets(text)!r}, and it names no other source.",
            "Give a folder, an archive, a URL or owner/repo[/path][@skill][#ref].",
        )
    source = Git(f"https://{short['host'] or 'github'}.com/{short['repo']}.git", ref)
    return SourceSpec(source, folder_of(short["path"] or ""), skill or short["skill"] or "")


def folder_of(path: str) -> str:
    """Return a skill's folder, from its own path or that of its SKILL.md."""
    return re.sub(r"(?i)(?:^|/)skill\.md$", "", path).strip("/")


def without_secrets(url: str) -> str:
    """Strip passwords and tokens from a URL, for a lock file or a message."""
    if "://" not in url:
        return url
    address, _, query = url.partition("?")
    is_ssh = url.lower().startswith("ssh://")
    address = _USER_INFO.sub(lambda m: re.sub(":.*@", "@", m[0]) if is_ssh else "", address)
    kept = [pair for pair in query.split("&") if not _SECRET_PARAMETER.search(pair.split("=")[0])]
    return f"{address}?{'&'.join(kept)}".removesuffix("?")
