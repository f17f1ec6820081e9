"""The URIs of a skill's files and of artifacts. No I/O."""

import mimetypes
import posixpath
from urllib.parse import quote, unquote

SKILL_MD = "SKILL.md"
# A client makes these URIs from the links in a SKILL.md too, so no more is escaped than must be.
_PLAIN = "/!$&'()*+,;=:@"
# Python's own table, and not this machine's.
_TYPES = mimetypes.MimeTypes().types_map[True] | {
    ".md": "text/markdown",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}


def of_skill(name: str, path: str = SKILL_MD) -> str:
    return f"skill://{quote(name)}/{quote(path, _PLAIN)}"


def of_artifact(run_id: str, path: str) -> str:
    return f"artifact://{run_id}/{quote(path, _PLAIN)}"


def split(uri: str) -> tuple[str, str, str]:
    """The scheme, the skill or run, and the path. Each is only ever looked up, never opened."""
    scheme, _, rest = uri.partition("://")
    owner, _, path = rest.partition("/")
    return scheme, unquote(owner), unquote(path)


def media_type(path: str) -> str | None:
    return _TYPES.get(posixpath.splitext(path)[1].lower())
