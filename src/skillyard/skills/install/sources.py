"""Parses what a person types after `add`: a path, a shorthand of `npx skills`, or a URL."""

import os
import re
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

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
# A dotted name with nothing after it is more often a missing file, such as `pdf.zip`.
_HOST_FIRST = re.compile(
    r"(?P<loopback>localhost|127(?:\.\d+){3}):\d+(?:[/?#]|$)|www\."
    r"|(?:[\w-]+\.)+(?:[a-z]{2,}(?::\d+)?/|(?:com|org|net|io|dev|ai|app)(?:[?#]|$))",
    re.I,
)
_FORGE = re.compile(r"^https?://(?P<user>[^/]*@)?(?:www\.)?(?P<host>git(?:hub|lab)\.com)/", re.I)
_REPOSITORY_PAGE = re.compile(
    r"(?P<repo>https://(?:[^/]*@)?(?:github\.com/[^/]+|gitlab\.com(?!/api/)(?:/(?!-/)[^/]+)+)"
    r"/[^/]+?)(?:\.git)?/?"
)
# GitLab's pages and GitHub's, on any host, then their raw files. `rest` is a ref and a path.
_FILE_PAGES = (
    re.compile(r"(?P<repo>https?://.+?)/-/(?:tree|blob|commit)/(?P<rest>.+)"),
    re.compile(r"(?P<repo>https?://.+?)/-/(?P<raw>raw)/(?P<rest>.+/skill\.md)", re.I),
    re.compile(r"(?P<repo>https?://[^/]+/[^/]+/[^/]+)/(?:tree|blob|commit)/(?P<rest>.+)"),
    re.compile(r"(?P<repo>https?://[^/]+/[^/]+/[^/]+)/(?P<raw>raw)/(?P<rest>.+/skill\.md)", re.I),
)
_RAW_GITHUB = re.compile(r"^https?://raw\.githubusercontent\.com/([^/]+/[^/]+)/")
_LISTED_SKILL = re.compile(r".+/\.well-known/(?:agent-)?skills/([\w-]+)(?:/(?:skill\.md)?)?", re.I)
_SKILL_MD = re.compile(r"(?:^|/)skill\.md$", re.I)
_COMMIT = re.compile(r"[0-9a-f]{7,64}|HEAD")
_ANCHOR = re.compile(r"(?!v?\d+$)[\w-]+|:~:.*")  # `v2` and `v1.2` are surely refs
_ARCHIVE_URL = re.compile(r"https?://[^/]+/[^?]*\.(?:zip|skill|tar|tar\.gz|tgz)(?:\?.*)?", re.I)
_GIT_URL = re.compile(r"(?:ssh|git|file)://.+|https?://.+/.+\.git/?|\w[\w.-]*@\w[\w.-]*:.+")


class SourceSpec(msgspec.Struct, frozen=True):
    """A parsed source, with the folder or the skill in it that was asked for."""

    source: Source
    path: str = ""
    """Look only under this folder of the source."""
    skill: str = ""
    other_readings: tuple["SourceSpec", ...] = ()
    """What else a URL may mean. The first whose ref the repository has is meant instead."""
    fragment: str = ""
    """What followed `#`: an anchor on the page, unless the repository has a ref of that name."""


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
        ref, _, skill = ref.partition("@")
        return SourceSpec(Git(os.path.abspath(repository), ref), skill=skill)
    place, _, skill = path.rpartition("@")
    if os.path.exists(place) and ":" not in skill:  # `git@host:repo` names no folder `git`
        return replace(parse(place), skill=skill)
    return parse_remote(text.strip())


def parse_remote(text: str) -> SourceSpec:
    """Parse a URL, or a shorthand such as `owner/repo/path@skill#ref`."""
    address, _, fragment = _as_url(text).partition("#")
    ref, _, skill = map(unquote, fragment.partition("@"))
    if address.startswith(("https://", "http://")):
        return _parse_web(address, ref, skill)
    if _GIT_URL.fullmatch(address):
        return SourceSpec(Git(address, ref), skill=skill)
    short = _SHORTHAND.fullmatch(address)
    if not short or address.endswith((".zip", ".tar.gz", ".tgz")):
        raise bad_input(
            "source_not_found",
            f"There is no file or folder {without_secrets(text)!r}, and it names no other source.",
            "Give a folder, an archive, a URL or owner/repo[/path][@skill][#ref].",
        )
    source = Git(f"https://{short['host'] or 'github'}.com/{short['repo']}.git", ref)
    return SourceSpec(source, folder_of(short["path"] or ""), skill or short["skill"] or "")


def _as_url(text: str) -> str:
    """Add the scheme that a browser hides, and spell GitHub and GitLab in one way."""
    if host := _HOST_FIRST.match(text):
        text = f"{'http' if host['loopback'] else 'https'}://{text}"
    return _FORGE.sub(lambda url: f"https://{url['user'] or ''}{url['host'].lower()}/", text)


def _parse_web(address: str, ref: str, skill: str) -> SourceSpec:
    """Parse an HTTP URL. `ref` is its fragment, which may be only a place on the page."""
    url = address.partition("?")[0]
    on_forge = _RAW_GITHUB.sub(r"https://github.com/\1/raw/", url)
    page = next(filter(None, (pattern.fullmatch(on_forge) for pattern in _FILE_PAGES)), None)
    if _ARCHIVE_URL.fullmatch(address):
        return SourceSpec(Download(address.replace("/blob/", "/raw/", 1) if page else address))
    if page:
        return _parse_file_page(page, address, skill)
    if _GIT_URL.fullmatch(url):
        return SourceSpec(Git(url, ref), skill=skill)
    if listed := _LISTED_SKILL.fullmatch(url):
        return SourceSpec(Site(address), skill=listed[1])
    if _SKILL_MD.search(url):
        return SourceSpec(Download(address))
    if home := _REPOSITORY_PAGE.fullmatch(url):
        url = f"{home['repo']}.git"
    at_ref = SourceSpec(Git(url, ref), skill=skill)
    if ref and (_COMMIT.fullmatch(ref) or not _ANCHOR.fullmatch(ref)):
        return at_ref
    whole = SourceSpec(Git(url) if home else Site(address), skill=skill)
    return replace(whole, other_readings=(at_ref,), fragment=ref) if ref else whole


def _parse_file_page(page: re.Match[str], address: str, skill: str) -> SourceSpec:
    """Parse the URL of a folder or a file. Only its repository knows where the ref ends."""
    rest = re.sub("^refs/(?:heads|tags)/", "", unquote(page["rest"]))
    parts, location = folder_of(rest).split("/"), page["repo"].removesuffix(".git") + ".git"
    *longer, shortest = (
        SourceSpec(Git(location, "/".join(parts[:cut])), "/".join(parts[cut:]), skill)
        for cut in range(len(parts), 0, -1)
    )
    if "raw" in page.groupdict() and not _COMMIT.fullmatch(parts[0]):
        # The repository has the whole skill. If git cannot reach it, there is still the one file.
        return SourceSpec(Download(address), other_readings=(*longer, shortest))
    return replace(shortest, other_readings=tuple(longer))


def folder_of(path: str) -> str:
    """Return a skill's folder, from its own path or that of its SKILL.md."""
    return _SKILL_MD.sub("", path).strip("/")


def without_secrets(url: str) -> str:
    """Strip passwords and tokens from a URL, for a lock file or a message."""
    if "://" not in url:
        return url
    address, _, query = url.partition("?")
    is_ssh = url.lower().startswith("ssh://")
    address = _USER_INFO.sub(lambda m: re.sub(":.*@", "@", m[0]) if is_ssh else "", address)
    kept = [pair for pair in query.split("&") if not _SECRET_PARAMETER.search(pair.split("=")[0])]
    return f"{address}?{'&'.join(kept)}".removesuffix("?")
