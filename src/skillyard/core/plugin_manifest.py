"""A plugin's manifest: found and checked without running any of the plugin's code."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import msgspec

from skillyard.core.errors import SkillyardError
from skillyard.core.text import well_formed

FILE = "skillyard-plugin.toml"
FORMAT = 1
HOST_API = 1
"""The version of `skillyard.plugin`. It rises only when a plugin that worked would stop working."""

Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_-]*\Z", max_length=64)]
_ToolName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+\Z", max_length=64)]
_Variable = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
_Version = Annotated[str, msgspec.Meta(pattern=r"^[0-9][0-9A-Za-z.+!-]*\Z", max_length=64)]


class Capabilities(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The names of all that a plugin provides."""

    tools: tuple[_ToolName, ...] = ()
    models: tuple[Name, ...] = ()
    """Prefixes, for `-m PREFIX:NAME`."""
    sandboxes: tuple[Name, ...] = ()


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    id: Name
    version: _Version
    host_api: int
    capabilities: Capabilities
    description: str = ""
    key_variables: tuple[_Variable, ...] = ()
    """Those that hold its keys, which a run must never store or show."""


def read_manifest(plugin_id: str, module: str) -> Manifest:
    """That of the plugin whose entry point is called `plugin_id` and names `module`."""
    path = _locate(plugin_id, module)
    values = _read(plugin_id, path)
    # These come first: a later format may have keys that this one would call mistakes.
    for key, ours in (("format", FORMAT), ("host_api", HOST_API)):
        if type(theirs := values.get(key)) is int and theirs != ours:
            raise SkillyardError(
                "plugin_incompatible",
                f"The plugin '{plugin_id}' needs {key} {theirs}, and this Skillyard has {ours}.",
                f"Upgrade {'Skillyard' if theirs > ours else 'the plugin'}.",
            )
    try:
        manifest = msgspec.convert(values, Manifest)
    except msgspec.ValidationError as error:
        raise broken(plugin_id, f"{path}: {str(error).replace('`$.', '`')}") from None
    if manifest.id != plugin_id:
        raise broken(plugin_id, f"{path} has the id '{manifest.id}', unlike its entry point")
    return manifest


def broken(plugin_id: str, cause: str) -> SkillyardError:
    message = well_formed(f"The plugin '{plugin_id}' is broken: {cause.rstrip('.')}.")
    return SkillyardError("plugin_invalid", message, "Upgrade it, or tell its author.")


def _locate(plugin_id: str, module: str) -> Path:
    """In the innermost package of `module` that has one.

    Only the top name goes to `find_spec`, which would import the parents of a dotted one.
    """
    top, *inner = module.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        raise broken(plugin_id, f"its entry point names '{top}', which is not installed")
    folders = [Path(each) for each in spec.submodule_search_locations or ()]
    for depth in range(len(inner), -1, -1):
        for folder in folders:
            if os.path.isfile(path := folder.joinpath(*inner[:depth], FILE)):
                return path
    raise broken(plugin_id, f"there is no {FILE} in the package of '{module}'")


def _read(plugin_id: str, path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise broken(plugin_id, f"{path} cannot be read: {error}") from None
