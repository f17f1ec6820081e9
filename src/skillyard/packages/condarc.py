"""Tells py-rattler how to reach conda-forge, from conda's settings, which it does not read."""

import os
from pathlib import Path
from typing import Any

import msgspec
import yaml

from skillyard.packages.installer import InstallFailed

_CHANNEL = "conda-forge"


class _Condarc(msgspec.Struct):
    channel_alias: str = ""
    custom_channels: dict[str, str] = {}
    proxy_servers: dict[str, str] = {}
    ssl_verify: bool | str = True


def channel_settings() -> dict[str, str]:
    """Return variables for py-rattler. URLs go in variables, which other users cannot read."""
    settings = _read()
    variables = {f"{scheme}_proxy": url for scheme, url in settings.proxy_servers.items()}
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.channel_alias
    if mirror := settings.custom_channels.get(_CHANNEL, alias):
        variables["SKILLYARD_CONDA_FORGE"] = f"{mirror.rstrip('/')}/{_CHANNEL}"
    certificates = os.path.expanduser(os.environ.get("CONDA_SSL_VERIFY", str(settings.ssl_verify)))
    if os.path.isabs(certificates):
        variables["SSL_CERT_FILE"] = certificates
    return variables


def _read() -> _Condarc:
    merged: dict[str, Any] = {}
    for file in filter(os.path.isfile, _files()):
        try:
            found = dict(yaml.safe_load(file.read_bytes()) or {})
            merged |= {key: value for key, value in found.items() if value is not None}
            msgspec.convert(merged, _Condarc)
        except (OSError, TypeError, ValueError, yaml.YAMLError):
            # Do not fall back to the public channel: the file may be there to forbid it.
            reason = f"Conda's settings file {file.name} cannot be read."
            raise InstallFailed(reason, "`conda config --validate` says why.") from None
    return msgspec.convert(merged, _Condarc)


def _files() -> list[Path]:
    """Return conda's settings files in its own order: a later one wins."""
    home = Path.home()
    config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    folders = (Path("/etc/conda"), config / "conda", home / ".conda")
    files = [folder / name for folder in folders for name in (".condarc", "condarc")]
    return [*files, home / ".condarc", home / ".mambarc", Path(os.environ.get("CONDARC", "/"))]
