"""Settings by dotted key: their values in force, and edits to the user's `config.toml`.

An edit checks its own key alone, so a file with several bad settings can be mended one by one.
"""

import os
import re
from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.fs.locks import locked
from skillyard.core.fs.write import write_file
from skillyard.core.mcp import secrets_of
from skillyard.core.mounted import MountedFolder
from skillyard.core.redaction import Redactor
from skillyard.core.settings import Price, Settings, fix_for
from skillyard.core.settings_sources import GRANTS_FIX, read_toml, user_file
from skillyard.core.text import well_formed

Table = MutableMapping[str, Any]

_ADDRESSES = {
    # After a second @, libpq takes the rest of a password for the host, and quotes it in errors.
    "database": (
        r"postgres(ql)?://([^@/\s]*@)?[^@?\s]*(\?\S*)?",
        "postgresql://USER@HOST:PORT/NAME, with any @ or / of a password percent-encoded",
    ),
    "blobs": (r"s3://[\w.-]+(/[^\s?#]*)?", "s3://BUCKET/PREFIX"),
    "temporal": (r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", "HOST:PORT"),
}


def in_force(settings: Settings, key: str | None) -> Any:
    """Return one setting, or all, as plain data with defaults. A missing table entry is None.

    An MCP server has only what was set, without its credentials.
    """
    value = _plain(settings)
    redactor = Redactor(secrets_of(settings.mcp_servers.values()))
    servers = redactor.text(msgspec.json.encode(settings.mcp_servers).decode())
    value["mcp_servers"] = msgspec.json.decode(servers)
    if key is not None:
        _type_of(key)
        for part in _parts(key):
            value = value.get(part) if isinstance(value, dict) else None
    return value


def shown(key: str | None, value: Any) -> Any:
    """Return a value from `in_force` or `put` with the database's password and headers masked."""
    if key is None:
        return value | {name: shown(name, value[name]) for name in ("database", "headers")}
    if _parts(key)[0] == "headers" and value:
        return dict.fromkeys(value, "***") if key == "headers" else "***"
    if key != "database" or not value:
        return value
    ending = r"[^&]*" if "://" in value else r"\s*(?:'(?:\\.|[^'])*'|(?:\\.|\S)*)"
    value = re.sub(rf"(?i)(password\s*=){ending}", r"\1***", value)
    return re.sub(r"(?s)^((?:\w+://)?+[^:]*:).*@", r"\1***@", value)


def check_address(key: str, value: str) -> None:
    """Check the address of a cluster's server. The error omits it, as it may hold a password."""
    pattern, form = _ADDRESSES[key]
    if not re.fullmatch(pattern, value):
        raise _invalid(f"The {key} setting has the wrong form.", f"Write it as {form}.")


def words_for(key: str, value: Any) -> list[str]:
    """Turn a Python value into the words that `put` takes."""
    kind = _type_of(key)
    if value is None:
        raise _invalid(f"{key} cannot hold a null.", "Unset it instead.")
    items = value if _is_list(kind) and isinstance(value, list | tuple) else [value]
    items = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in items]
    return [
        each if isinstance(each, str) and kind is not Any else msgspec.json.encode(each).decode()
        for each in items
    ]


def put(key: str, words: Sequence[str]) -> Any:
    """Write the value that `words` spell, and return it."""
    import tomlkit

    value = _parsed(key, words)
    *parents, name = _parts(key)
    with editing() as table:
        for part in parents:
            if not isinstance(table.get(part), MutableMapping):
                table[part] = {}
            table = table[part]
        try:
            table[name] = value
        except tomlkit.exceptions.ConvertError:
            raise _invalid(f"{key} cannot hold a null.", "Leave it out: TOML has none.") from None
    return value


def put_table(document: Table, parent: str, name: str, value: dict[str, Any]) -> None:
    """Write `[parent.name]` in a document that is being edited."""
    import tomlkit

    document.setdefault(parent, tomlkit.table(is_super_table=True))[name] = value


def remove(key: str) -> bool:
    """Remove a key, and return whether it was there. An unknown key can be removed too."""
    *parents, name = _parts(key)
    with editing() as document:
        table: Any = document
        for part in parents:
            table = table.get(part) if isinstance(table, MutableMapping) else None
        if not isinstance(table, MutableMapping) or name not in table:
            _type_of(key)
            return False
        del table[name]
    return True


@contextmanager
def editing() -> Iterator[Table]:
    """Yield the file's settings to change, and then save them. Other edits wait meanwhile."""
    import tomlkit

    path = user_file().resolve()  # a link into someone's dotfiles stays a link
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path.parent):  # not the file, which gets replaced
        read_toml(user_file())  # refuses a damaged file in the same words as a run does
        before = path.read_text("utf-8-sig") if path.exists() else ""
        document = tomlkit.parse(before)
        yield document
        if (after := tomlkit.dumps(document)) != before:
            write_file(path, after.encode(), 0o600, durable=True)


def _parts(key: str) -> list[str]:
    """Split a key at its dots, but for those within the name of a model that has a price."""
    found = re.fullmatch(rf"(prices)\.\"?(.+?)\"?(?:\.({'|'.join(Price.__struct_fields__)}))?", key)
    return list(filter(None, found.groups())) if found else key.split(".")


def _plain(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _type_of(key: str) -> Any:
    kind: Any = Settings
    for part in _parts(key):
        fields = get_type_hints(kind, include_extras=True) if _is_struct(kind) else {}
        if part in fields:
            kind = fields[part]
        elif part and get_origin(kind) is dict:
            kind = get_args(kind)[1]
        elif not part or kind is not Any:
            fix = f"{did_you_mean(part, fields)}`skillyard config get` lists them."
            raise _invalid(f"There is no setting '{key}'.", GRANTS_FIX if part == "grants" else fix)
    return kind


def _is_struct(kind: Any) -> bool:
    return hasattr(kind, "__struct_fields__")


def _is_list(kind: Any) -> bool:
    return tuple[str, ...] in (kind, *get_args(kind))


def _parsed(key: str, words: Sequence[str]) -> Any:
    kind = _type_of(key)
    if _is_struct(kind) or get_origin(kind) is dict:
        raise _invalid(f"{key} is a table.", f"Set one of its entries: {key}.NAME.")
    if any(word != well_formed(word) for word in (key, *words)):
        raise _invalid("A setting must be UTF-8.", "Type it again.")
    if _is_list(kind):
        return [_item(key, word) for word in words]
    if len(words) != 1:
        raise _invalid(f"{key} takes one value.", "Quote one that has spaces.")
    if key in _ADDRESSES:
        check_address(key, words[0])
    try:
        if kind is Any:
            return msgspec.json.decode(words[0])
        return msgspec.convert(words[0], kind, strict=False)
    except msgspec.ValidationError as error:
        choices = [each for each in get_args(kind) if isinstance(each, str)]
        fix = (
            f"Choose one of: {', '.join(choices)}." if choices else fix_for(error, "Give another.")
        )
        raise _invalid(f"A bad value for {key}: {error}.", fix) from None
    except msgspec.DecodeError:  # as with --model-option, what is not JSON is text
        return words[0]


def _item(key: str, word: str) -> str:
    if key in ("skill_dirs", "mcp_config") and not word.startswith("~"):
        return os.path.abspath(word)  # in the file, it would be relative to the file
    if key == "mounts":
        return str(MountedFolder.parse(word, Path.cwd()))
    if key == "secrets" and not re.fullmatch(r"(?a)[A-Za-z_]\w*", word):
        # The word is not repeated: it may well be the secret.
        raise _invalid(f"{key} takes the names of variables.", "Export the value; give its name.")
    return word


def _invalid(message: str, fix: str) -> SkillyardError:
    return bad_input("settings_invalid", message, fix)
