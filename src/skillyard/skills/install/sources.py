"""The kinds of place that a skill comes from, as the lock file records them."""

import re

import msgspec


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

# Over HTTP a token often stands in for the user's name. Over SSH the name is no secret.
_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_PARAMETER = re.compile("token|key|sig|secret|auth|credential|pass|jwt|^x-amz-", re.I)


def without_secrets(url: str) -> str:
    """A location that is fit for a lock file or a message."""
    if "://" not in url:
        return url
    address, _, query = url.partition("?")
    is_ssh = url.lower().startswith("ssh://")
    address = _USER_INFO.sub(lambda m: re.sub(":.*@", "@", m[0]) if is_ssh else "", address)
    kept = [pair for pair in query.split("&") if not _SECRET_PARAMETER.search(pair.split("=")[0])]
    return f"{address}?{'&'.join(kept)}".removesuffix("?")
