"""The kinds of place that a skill comes from, as the lock file records them.

What a person types after `add`, in the spellings that `npx skills` made common.
"""

import os
import re
from urllib.parse import unquote

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.skills.discovery import skill_file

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


class _Source(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="type"):
    location: str


class Local(_Source, frozen=True, tag="local"):
    """A folder or an archive on this machine."""


class Download(_Source, frozen=True, tag="download"):
    """An archive at a URL."""


class Site(_Source, frozen=True, tag="site"):
    """A site that publishes an index of skills."""


class Git(_Source, frozen=True, tag="git"):
    ref: str = ""
    """What `update` follows. Empty for the default branch."""
    commit: str = ""
    """What `sync` restores. Empty until `ref` is resolved."""


Source = Local | Download | Site | Git


def without_secrets(url: str) -> str:
    """A location that is fit for a lock file or a message."""
    if "://" not in url:
        return url
    address, _, query = url.partition("?")
    is_ssh = url.lower().startswith("ssh://")
    address = _USER_INFO.sub(lambda m: re.sub(":.*@", "@", m[0]) if is_ssh else "", address)
    kept = [pair for pair in query.split("&") if not _SECRET_PARAMETER.search(pair.split("=")[0])]
    return f"{address}?{'&'.join(kept)}".removesuffix("?")


class Request(msgspec.Struct, frozen=True):
    source: Source
    path: str = ""
    """Look only under this folder of the source."""
    skill: str = ""


def parse(text: str) -> Request:
    """What exists on this machine wins over `owner/repo`."""
    path = os.path.expanduser(text)
    repository, _, ref = path.rpartition("#")
    if os.path.isfile(f"{path}/HEAD") and os.path.isdir(f"{path}/objects"):
        return Request(Git(os.path.abspath(path)))
    if os.path.isfile(path) and skill_file([os.path.basename(path)]):
        return Request(Local(os.path.dirname(os.path.abspath(path))))
    if os.path.exists(path):
        return Request(Local(os.path.abspath(path)))
    if os.path.isdir(repository):
        return Request(Git(os.path.abspath(repository), ref))
    return parse_remote(text)


def parse_remote(text: str) -> Request:
    address, _, fragment = text.partition("#")
    ref, _, skill = map(unquote, fragment.partition("@"))
    if _ARCHIVE_URL.fullmatch(address):
        return Request(Download(address))
    if page := _GITHUB_PAGE.fullmatch(address) or _GITLAB_PAGE.fullmatch(address):
        source = Git(f"{page['repo']}.git", ref or unquote(page["ref"] or ""))
        return Request(source, folder_of(unquote(page["path"] or "")), skill)
    if _GIT_URL.fullmatch(address):
        return Request(Git(address, ref), skill=skill)
    if address.startswith(("https://", "http://")):
        return Request(Git(address, ref) if ref else Site(address), skill=skill)
    short = _SHORTHAND.fullmatch(address)
    if not short or address.endswith((".zip", ".tar.gz", ".tgz")):
        raise _unknown(text)
    source = Git(f"https://{short['host'] or 'github'}.com/{short['repo']}.git", ref)
    return Request(source, folder_of(short["path"] or ""), skill or short["skill"] or "")


def folder_of(path: str) -> str:
    """A skill's folder, from its own path or that of its SKILL.md."""
    return re.sub(r"(?i)(?:^|/)skill\.md$", "", path).strip("/")


def _unknown(text: str) -> SkillyardError:
    return bad_input(
        "source_not_found",
        f"There is no file or folder {without_secrets(text)!r}, and it names no other source.",
        "Give a folder, an archive, a URL or owner/repo[/path][@skill][#ref].",
    )
