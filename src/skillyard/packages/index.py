"""Passes pip's settings for the package index on to uv, unless the user has set uv's own."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from skillyard.packages.installer import InstallFailed

_INDEX_VARIABLES = ("DEFAULT_INDEX", "INDEX", "INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS")
_INDEX_KEYS = frozenset({"index", "index-url", "extra-index-url", "find-links", "no-index"})
_CERTIFICATE_VARIABLES = ("SYSTEM_CERTS", "NATIVE_TLS")  # the second is an older uv's name
_CERTIFICATE_KEYS = frozenset({"system-certs", "native-tls"})
_FROM_PIP = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
}


def index_settings() -> tuple[list[str], dict[str, str]]:
    """Return uv's options and variables. URLs go in variables, which other users cannot read."""
    if _uv_has(_INDEX_VARIABLES, _INDEX_KEYS):
        return [], {}
    pip = _pip_settings()
    if pip.get("keyring-provider") != "subprocess":  # the only one that uv has
        pip.pop("keyring-provider", None)
    variables = {name: " ".join(pip[key].split()) for key, name in _FROM_PIP.items() if key in pip}
    # pip passes over a folder that is not there, where uv would fail.
    links = map(os.path.expanduser, pip.get("find-links", "").split())
    variables["UV_FIND_LINKS"] = ",".join(
        link for link in links if "://" in link or (os.path.isabs(link) and os.path.exists(link))
    )
    # pip looks in every index. So does this, but in a later one only if no earlier version fits.
    if not _uv_has(["INDEX_STRATEGY"], frozenset({"index-strategy"})):
        variables["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return ["--no-index"] * no_index, {name: value for name, value in variables.items() if value}


def certificate_settings() -> dict[str, str]:
    """Have uv trust the system's certificates, as pip does, unless the user has chosen."""
    if _uv_has(_CERTIFICATE_VARIABLES, _CERTIFICATE_KEYS):
        return {}
    return {f"UV_{name}": "true" for name in _CERTIFICATE_VARIABLES}


def _uv_has(variables: Iterable[str], keys: frozenset[str]) -> bool:
    """Whether the user has set one of these, in uv's variables or its files."""
    if any(os.environ.get(f"UV_{name}") for name in variables):
        return True
    for file in _uv_files():
        with suppress(OSError, ValueError):  # uv itself reports a broken file
            table = tomllib.loads(file.read_text("utf-8"))
            if keys & {*table, *table.get("pip", ())}:
                return True
    return False


def _uv_files() -> list[Path]:
    if named := os.environ.get("UV_CONFIG_FILE"):
        return [Path(named)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return []
    return [folder / "uv/uv.toml" for folder in (Path("/etc"), *_system_dirs(), _user_dir())]


def _pip_settings() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_files(), "utf-8")
    except (configparser.Error, ValueError):
        # Do not fall back to the public index: the file may be there to forbid it.
        fix = "`pip config debug` says which."
        raise InstallFailed("One of pip's configuration files cannot be parsed.", fix) from None
    items = [
        item for name in ("global", "install") if name in parser for item in parser.items(name)
    ]
    items += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-").lstrip("-"): value for key, value in items if value}


def _pip_files() -> Iterator[Path]:
    """Yield pip's configuration files in its own order: a later one wins."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    support = "Library/Application Support/pip/pip.conf"
    yield from (folder / "pip/pip.conf" for folder in _system_dirs())
    yield from (Path("/", support), Path("/etc/pip.conf"))
    if not (named and os.path.exists(named)):
        home = Path.home()
        yield from (home / ".pip/pip.conf", _user_dir() / "pip/pip.conf", home / support)
    yield Path(sys.prefix, "pip.conf")
    if named:
        yield Path(named)


def _system_dirs() -> list[Path]:
    return list(map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)))


def _user_dir() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
