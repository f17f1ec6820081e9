"""Loads the settings from files, the environment and options.

Flags or arguments win, then `SKILLYARD_*`, then the project's `skillyard.toml`, then the user's
`config.toml`. Only `ask` and `disable_tools` add up instead.
A project file arrives with a stranger's repository, so it can only restrict.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from skillyard.core.errors import bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.mounted import MountedFolder
from skillyard.core.paths import config_dir, project_dirs
from skillyard.core.settings import GRANT_FLAGS, Grants, Restrictions, Settings, fix_for

GRANTS_FIX = "To give one skill a host or a secret, use `skillyard trust NAME`."
_RESTRICTING_LISTS = ("ask", "disable_tools")
_MAY_TURN_OFF = ("auto_install", "project_instructions", "questions")
_OTHER_LISTS = ("only_skills", "mounts", "expose", "allow_install", "rubric_sections", "plugins")
_LIST_SEPARATORS = dict.fromkeys(("skill_dirs", "mcp_config"), os.pathsep) | dict.fromkeys(
    (*Grants.__struct_fields__, *_RESTRICTING_LISTS, *_OTHER_LISTS), ","
)


def load_settings(given: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """Return the settings in force, and a warning for each in a file that is ignored."""
    values = read_toml(user_file())
    warnings = list(_ignored_grants(values.pop("grants", {})))
    settings = _overlay(Settings(), values, str(user_file()), config_dir())
    if path := _project_file():
        values = read_toml(path)
        if values.pop("grants", None):  # no command is spelled out for a stranger's file
            warnings.append(f"{path} cannot set grants, so it is ignored. {GRANTS_FIX}")
        wanted = _overlay(settings, values, str(path), path.parent)
        allowed, refused = _restrictions(settings, wanted, values)
        settings = _overlay(settings, allowed, str(path), path.parent)
        warnings += [
            f"{path} cannot set {name}, so it is ignored. Use a flag, or {user_file()}."
            for name in refused
        ]
    personal, personal_files = settings.mcp_servers, settings.mcp_config
    settings = _overlay(settings, _environment(), "a SKILLYARD_ variable", Path.cwd())
    settings = _overlay(settings, given, "the options", Path.cwd())
    for file in settings.mcp_config:
        from skillyard.core.mcp_config import read_servers

        more = read_servers(Path(file), settings.limits)
        settings = replace(settings, mcp_servers=settings.mcp_servers | more)
        personal = personal | more if file in personal_files else personal
    servers = {
        name: each if each == personal.get(name) else replace(each, shared=True)
        for name, each in settings.mcp_servers.items()
    }
    return replace(settings, mcp_servers=servers), warnings


def parse_headers(items: Iterable[str]) -> dict[str, str]:
    """Parse NAME=VALUE items. The error quotes none, since it may be a key."""
    parts = [re.fullmatch(r"\s*([\w.-]+)\s*[=:](.*)", item, re.ASCII) for item in items]
    if not all(parts):
        raise bad_input("settings_invalid", "A header is not NAME=VALUE.", "Write X-Team=7.")
    return {part[1]: part[2].strip() for part in parts if part}


def user_file() -> Path:
    return config_dir() / "config.toml"


def read_toml(path: Path) -> dict[str, Any]:
    if not os.path.exists(path):
        return {}
    import tomllib

    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        message = f"Cannot read {path}: {error}."
        raise bad_input("settings_invalid", message, "Correct it.") from None


def _ignored_grants(table: Any) -> Iterator[str]:
    """Warn of each `[grants.NAME]` in the user's file, with the command that replaces it."""
    for name, entry in table.items() if isinstance(table, dict) else ():
        words = ["skillyard", "trust", name]
        for key, flag in GRANT_FLAGS.items():
            items = entry.get(key, []) if isinstance(entry, dict) else []
            for item in map(str, items if isinstance(items, list) else [items]):
                words += [flag, item.partition("=")[0] if key == "secrets" else item]
        yield (
            f"[grants.{name}] in {user_file()} grants nothing. Remove it, and run:"
            f" {shlex.join(words)}"
        )


def _project_file() -> Path | None:
    files = (folder / "skillyard.toml" for folder in project_dirs())
    return next(filter(os.path.isfile, files), None)


def _overlay(under: Settings, values: Mapping[str, Any], source: str, base: Path) -> Settings:
    """Apply `values` on top of `under`. Tables merge by key; folders are relative to `base`."""
    merged: dict[str, Any] = msgspec.to_builtins(under)
    for name, value in values.items():
        if name not in Settings.__struct_fields__:
            hint = did_you_mean(name, Settings.__struct_fields__)
            hint = f"{GRANTS_FIX} " if name == "grants" else hint
            raise bad_input(
                "settings_invalid",
                f"There is no setting '{name}' (in {source}).",
                f"{hint}docs/reference/settings.md lists them.",
            )
        if name == "mcp_servers" and value:
            from skillyard.core.mcp_config import parse_servers

            merged[name] |= msgspec.to_builtins(parse_servers(value, source, base))
        elif name == "mcp_config" and value:
            files = value if isinstance(value, list | tuple) else [value]
            merged[name] = [os.path.abspath(base / os.path.expanduser(str(each))) for each in files]
        elif isinstance(value, Mapping) and isinstance(merged.get(name), dict):
            merged[name] = {**merged[name], **value}
        elif name == "mounts" and isinstance(value, list | tuple):
            merged[name] = [str(MountedFolder.parse(str(each), base)) for each in value]
        elif name == "only_skills" and isinstance(value, list | tuple):
            merged[name] = [each for each in value if each != ""]  # so a flag can say "none"
        elif value is not None:
            merged[name] = value
    try:
        settings = msgspec.convert(merged, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        message = f"A bad setting in {source}: {problem}."
        raise bad_input("settings_invalid", message, fix_for(error, "Correct it.")) from None
    if _server(under) not in ("local", _server(settings)):  # the old ones were for another server
        key, headers = values.get("api_key_env") or None, dict(values.get("headers") or {})
        settings = replace(settings, api_key_env=key, headers=headers)
    settings = settings.restricted(replace(under.restrictions, read_only=False, only_skills=None))
    if settings.skill_dirs is None:
        return settings
    folders = (os.path.abspath(base / os.path.expanduser(path)) for path in settings.skill_dirs)
    return replace(settings, skill_dirs=tuple(folders))


def _server(settings: Settings) -> str:
    return settings.base_url or settings.model.partition(":")[0]


def _restrictions(
    user: Settings, wanted: Settings, values: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """Split a project file's `values` into those that loosen nothing, and the others' names."""
    allowed: dict[str, Any] = {"limits": {}}
    refused = []
    for name, value in values.items():
        if name == "limits":
            for limit in value:
                if wanted.limits.most(limit) <= user.limits.most(limit):
                    allowed["limits"][limit] = value[limit]
                else:
                    refused.append(f"a higher limits.{limit}")
        elif name == "only_skills":
            allowed[name] = user.restricted(wanted.restrictions).only_skills
        elif name == "skill_dirs" and not all(map(_is_within_project, wanted.skill_dirs or ())):
            refused.append("skill_dirs that lie outside the project, or make a skill of all of it")
        elif (
            name in ("skill_dirs", *_RESTRICTING_LISTS)
            or (name == "read_only" and wanted.read_only >= user.read_only)
            or (name in _MAY_TURN_OFF and getattr(wanted, name) in (False, getattr(user, name)))
        ):
            allowed[name] = value
        else:
            refused.append(name)
    return allowed, refused


def _is_within_project(folder: str) -> bool:
    real, project = Path(folder).resolve(), project_dirs()
    if real in project:
        return not any(name.lower() == "skill.md" for name in os.listdir(real))
    return real.is_relative_to(project[-1])


def _environment() -> dict[str, Any]:
    def variables(prefix: str, names: tuple[str, ...]) -> dict[str, Any]:
        return {name: text for name in names if (text := os.environ.get(prefix + name.upper()))}

    _check_spelling()
    values = variables("SKILLYARD_", Settings.__struct_fields__)
    for name in _LIST_SEPARATORS.keys() & values.keys():
        values[name] = [item.strip() for item in values[name].split(_LIST_SEPARATORS[name])]
    if "headers" in values:
        values["headers"] = parse_headers(values["headers"].splitlines())
    return {"limits": variables("SKILLYARD_LIMITS_", Limits.__struct_fields__), **values}


def _check_spelling() -> None:
    """Refuse a variable that misspells a restriction or a limit, which would not apply."""
    limits = [f"limits_{name}" for name in Limits.__struct_fields__]
    for variable in os.environ:
        name = variable.removeprefix("SKILLYARD_").lower()
        if variable.startswith("SKILLYARD_") and name not in (*Settings.__struct_fields__, *limits):
            from difflib import get_close_matches

            for near in get_close_matches(name, [*Restrictions.__struct_fields__, *limits], 1, 0.8):
                fix = f"Did you mean SKILLYARD_{near.upper()}?"
                raise bad_input("settings_invalid", f"{variable} is no setting.", fix)
