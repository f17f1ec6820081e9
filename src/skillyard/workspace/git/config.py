"""Reads the user's git settings with `git config`, which runs no program."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from skillyard.sandbox.readable import host_programs
from skillyard.workspace.git.repository import read_small

Setting = tuple[str, str]

# A filter's command is not passed on, but `required` is, so git fails and commits no plain text.
_HARMLESS = re.compile(
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|safe\.directory|filter\..+\.required"
    r"|core\.(autocrlf|eol|safecrlf|whitespace|commentchar|quotepath|precomposeunicode)"
    r"|i18n\.commitencoding|commit\.cleanup|merge\.(ff|conflictstyle)|pull\.(ff|rebase)"
)
_OF_THE_REPOSITORY = re.compile(
    r"core\.(repositoryformatversion|filemode|ignorecase|symlinks)|extensions\.objectformat"
    r"|branch\..+\.(remote|merge)|remote\..+\.fetch"
)
_CREDENTIAL = re.compile(r"credential\..*|.*(extraheader|token|pass|password|secret|api-?key)")
_LOGIN_IN_URL = re.compile(r"(?i)(?:(?<=http://)|(?<=https://))[^/\s]+@|(?<=://)[^/\s:]*:[^/\s]+@")
_VARIABLES = re.compile(r"HOME|XDG_CONFIG_HOME|GIT_CONFIG_.+")


class UserConfig(msgspec.Struct, frozen=True):
    settings: tuple[Setting, ...] = ()
    """The settings that say who commits and what a commit holds. The last of a name wins."""
    repository: tuple[Setting, ...] = ()
    """The settings that describe the repository: its format, and which branch follows which."""
    excludes: bytes = b""
    attributes: bytes = b""
    problem: str = ""
    """Why git could not read the settings, if it could not."""


def run_git(*words: str, cwd: Path, variables: Mapping[str, str], stdin: bytes = b"") -> bytes:
    """Run git outside the sandbox. The caller makes sure that no repository can steer it."""
    git = git_program() or "/usr/bin/git"
    return subprocess.run(
        [git, *words],
        input=stdin,
        cwd=cwd,
        env=variables,
        capture_output=True,
        check=True,
        timeout=60,
    ).stdout


def git_program() -> str | None:
    return shutil.which("git", path=os.pathsep.join(map(str, host_programs().path)))


def cause(error: Exception) -> str:
    """Return the first line that git wrote to stderr, or else the error's own text."""
    said = os.fsdecode(getattr(error, "stderr", None) or b"").strip()
    return said.splitlines()[0] if said else str(error)


def user_config(root: Path, *, personal: bool = True) -> UserConfig:
    """Return what git would use in `root`. Unless `personal`, only the repository is asked."""
    variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
    variables = variables if personal else {"GIT_CONFIG_NOSYSTEM": "1"}
    try:
        listed = run_git("config", "--list", "-z", "--show-scope", cwd=root, variables=variables)
    except (OSError, subprocess.SubprocessError) as error:
        return UserConfig(problem=cause(error))
    words = os.fsdecode(listed).split("\0")
    scoped = [
        (scope, _setting(entry)) for scope, entry in zip(words[::2], words[1::2], strict=False)
    ]
    return UserConfig(
        settings=tuple(each for _, each in scoped if _HARMLESS.fullmatch(each[0])),
        repository=tuple(_cleaned(s for _, s in scoped if _OF_THE_REPOSITORY.fullmatch(s[0]))),
        excludes=_rules(root, scoped, "core.excludesfile", "ignore") if personal else b"",
        attributes=_rules(root, scoped, "core.attributesfile", "attributes") if personal else b"",
    )


def without_credentials(root: Path) -> dict[Path, bytes]:
    """Return each config in `root`/.git that holds a credential, as it would be without any."""
    places = ("", "worktrees/*/", "modules/*/", "modules/*/*/", "modules/*/*/*/")
    files = (file for place in places for file in (root / ".git").glob(f"{place}config*"))
    real = (file for file in files if file.resolve() == file)
    return {file: clean for file in real if (clean := _clean(read_small(file))) is not None}


def config_text(settings: Iterable[Setting]) -> bytes:
    """Write settings as a config file."""
    lines = []
    for key, value in settings:
        section, *middle, name = key.split(".")
        subsection = f" {_quoted('.'.join(middle))}" if middle else ""
        lines.append(f"[{section}{subsection}]\n\t{name} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


@functools.lru_cache(64)
def _clean(config: bytes) -> bytes | None:
    words = ("config", "--list", "-z", "--no-includes", "--file", "-")
    try:
        listed = run_git(*words, cwd=Path("/"), variables={}, stdin=config)
    except (OSError, subprocess.SubprocessError):  # git is missing, or cannot parse it
        text = os.fsdecode(config).lower()
        may_hold_one = any(map(_CREDENTIAL.match, text.splitlines())) or _LOGIN_IN_URL.search(text)
        return b"" if may_hold_one else None
    settings = list(map(_setting, os.fsdecode(listed).split("\0")[:-1]))
    cleaned = _cleaned(settings)
    return None if cleaned == settings else config_text(cleaned)


def _cleaned(settings: Iterable[Setting]) -> list[Setting]:
    """Leave out the settings that are credentials, and the login in each URL."""
    return [
        (_LOGIN_IN_URL.sub("", key), _LOGIN_IN_URL.sub("", value))
        for key, value in settings
        if not _CREDENTIAL.fullmatch(key)
    ]


def _rules(root: Path, scoped: list[tuple[str, Setting]], key: str, usual: str) -> bytes:
    """Read the file that `key` names, or else the `usual` one.

    A command may have written the repository's config, or a link, to be handed any file. So a file
    that is reached in either way counts only if its name says what it is.
    """
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    named = [(scope, value) for scope, (name, value) in scoped if name == key]
    scope, value = named[-1] if named else ("global", f"{folder}/git/{usual}")
    path = root / os.path.expanduser(value)
    real = Path(os.path.realpath(path))
    is_certain = scope not in ("local", "worktree") and not path.is_symlink()
    is_certain = is_certain and not path.is_relative_to(root)
    is_named_so = re.search("(?i)ignore|exclude|attributes", real.name)
    return read_small(real) if is_certain or is_named_so else b""


def _setting(entry: str) -> Setting:
    key, has_value, value = entry.partition("\n")
    return key, value if has_value else "true"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
