"""Finds installed plugins, checks their manifests, and only then imports their code.

What was found or loaded is cached for the life of the process. A failure is not cached.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import msgspec

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.text import well_formed

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")
GROUP = "skillyard.plugins"
FILE = "skillyard-plugin.toml"
FORMAT = 1
HOST_API = 1
"""The version of `skillyard.plugin`. It rises only when a plugin that worked would stop working."""
_Name = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_-]*\Z", max_length=64)]
_ToolName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+\Z", max_length=64)]
_Variable = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*\Z")]
_Version = Annotated[str, msgspec.Meta(pattern=r"^[0-9][0-9A-Za-z.+!-]*\Z", max_length=64)]


class Capabilities(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The names of everything that a plugin provides."""

    tools: tuple[_ToolName, ...] = ()
    models: tuple[_Name, ...] = ()
    """Prefixes, for `-m PREFIX:NAME`."""
    sandboxes: tuple[_Name, ...] = ()


class PluginManifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    id: _Name
    version: _Version
    host_api: int
    capabilities: Capabilities
    description: str = ""
    key_variables: tuple[_Variable, ...] = ()
    """The variables that hold its API keys, which a run must never store or show."""


class Provided(msgspec.Struct, frozen=True):
    """A loaded plugin's tools, models and sandboxes, by name."""

    tools: dict[str, Any]
    models: dict[str, Callable[..., Any]]
    sandboxes: dict[str, Callable[..., Any]]


def installed() -> list[str]:
    return sorted({entry.name for entry in _entry_points()})


def manifest_of(plugin_id: str) -> PluginManifest:
    return _find(plugin_id)[1]


def manifests(enabled: Sequence[str]) -> Iterator[PluginManifest]:
    """Yield the valid manifests. Invalid ones are reported when a run's tools are gathered."""
    for plugin_id in enabled:
        with suppress(SkillyardError):
            yield manifest_of(plugin_id)


def offered(kind: Literal["models", "sandboxes"], enabled: Sequence[str]) -> dict[str, str]:
    """Map each name of that kind to the first plugin that declares it, importing none."""
    owners: dict[str, str] = {}
    for manifest in manifests(enabled):
        for name in getattr(manifest.capabilities, kind):
            owners.setdefault(name, manifest.id)
    return owners


@cache
def load(plugin_id: str) -> Provided:
    """Import a plugin, and check that it provides exactly what its manifest declares."""
    entry, manifest = _find(plugin_id)
    try:
        provided = _provided(entry.load())
    except (Exception, SystemExit) as error:
        raise _broken(plugin_id, f"loading {entry.value} raised {_described(error)}") from error
    for kind in Capabilities.__struct_fields__:
        declared, given = set(getattr(manifest.capabilities, kind)), set(getattr(provided, kind))
        if extra := given - declared:
            cause = f"it provides {min(extra, key=str)!r}, which is not among the {kind} of {FILE}"
            raise _broken(plugin_id, cause)
        if missing := declared - given:
            raise _broken(plugin_id, f"it lacks '{min(missing)}', one of the {kind} of {FILE}")
    return provided


@contextmanager
def blamed_on(plugin_id: str) -> Iterator[None]:
    """Report an exception in a plugin's code as the plugin's failure, and not as our bug."""
    try:
        yield
    except SkillyardError:
        raise
    except (Exception, SystemExit) as error:
        message = f"The plugin '{plugin_id}' failed: {_described(error)}."
        raise SkillyardError("plugin_failed", message, "Try again, or tell its author.") from error


def checked(value: object, kind: type[T]) -> T:
    """Validate a struct that a plugin returned, so that the ledger can read it back."""
    if not isinstance(value, kind):
        raise TypeError(f"it returned {type(value).__name__}, not {kind.__name__}")
    return msgspec.json.decode(msgspec.json.encode(value), type=kind)


@cache
def _find(plugin_id: str) -> tuple["EntryPoint", PluginManifest]:
    entries = {entry.value: entry for entry in _entry_points() if entry.name == plugin_id}
    if not entries:
        raise bad_input(
            "plugin_not_found",
            well_formed(f"The plugin '{plugin_id}' is not installed."),
            f"{did_you_mean(plugin_id, installed())}Install its package where Skillyard is.",
        )
    if len(entries) > 1:  # the order of sys.path must not decide whose code runs
        message = f"Several packages have a plugin '{plugin_id}': {', '.join(sorted(entries))}."
        raise SkillyardError("plugin_invalid", message, "Uninstall all but one.")
    [(value, entry)] = entries.items()
    return entry, _read_manifest(plugin_id, value.partition(":")[0].strip())


def _entry_points() -> Sequence["EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import, and then it reads every package

    try:
        return list(entry_points(group=GROUP))
    except (OSError, TypeError, ValueError) as error:
        message = f"An installed package has damaged entry points: {_described(error)}."
        raise SkillyardError("plugin_invalid", message, "Install it again.") from error


def _read_manifest(plugin_id: str, module: str) -> PluginManifest:
    """Read and check the manifest of the plugin whose entry point names `module`."""
    import tomllib

    path = _locate(plugin_id, module)
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise _broken(plugin_id, f"{path} cannot be read: {error}") from None
    # These come first: a later format may have keys that this one would call mistakes.
    for key, ours in (("format", FORMAT), ("host_api", HOST_API)):
        if type(theirs := values.get(key)) is int and theirs != ours:
            raise SkillyardError(
                "plugin_incompatible",
                f"The plugin '{plugin_id}' needs {key} {theirs}, and this Skillyard has {ours}.",
                f"Upgrade {'Skillyard' if theirs > ours else 'the plugin'}.",
            )
    try:
        manifest = msgspec.convert(values, PluginManifest)
    except msgspec.ValidationError as error:
        raise _broken(plugin_id, f"{path}: {str(error).replace('`$.', '`')}") from None
    if manifest.id != plugin_id:
        raise _broken(plugin_id, f"{path} has the id '{manifest.id}', unlike its entry point")
    return manifest


def _locate(plugin_id: str, module: str) -> Path:
    """Find the manifest in the innermost package of `module` that has one.

    Only the top name goes to `find_spec`, which would import the parents of a dotted one.
    """
    top, *inner = module.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        raise _broken(plugin_id, f"its entry point names '{top}', which is not installed")
    folders = [Path(each) for each in spec.submodule_search_locations or ()]
    for depth in range(len(inner), -1, -1):
        for folder in folders:
            if os.path.isfile(path := folder.joinpath(*inner[:depth], FILE)):
                return path
    raise _broken(plugin_id, f"there is no {FILE} in the package of '{module}'")


def _provided(plugin: Any) -> Provided:
    if not all(hasattr(plugin, kind) for kind in Provided.__struct_fields__):
        raise TypeError("it is not a skillyard.plugin.Plugin")
    tools = {}
    for each in plugin.tools:
        if not hasattr(each, "needs_approval"):
            raise TypeError(f"{getattr(each, '__name__', each)} lacks @tool")
        if each.spec.name in tools:
            raise ValueError(f"two tools are called '{each.spec.name}'")
        tools[each.spec.name] = each
    return Provided(tools, dict(plugin.models), dict(plugin.sandboxes))


def _broken(plugin_id: str, cause: str) -> SkillyardError:
    message = well_formed(f"The plugin '{plugin_id}' is broken: {cause.rstrip('.')}.")
    return SkillyardError("plugin_invalid", message, "Upgrade it, or tell its author.")


def _described(error: BaseException) -> str:
    return well_formed(f"{type(error).__name__}: {error}").rstrip(".: ")
