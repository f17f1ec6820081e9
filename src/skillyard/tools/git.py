"""Makes git in the user's own folder work as theirs does, without their credentials or helpers."""

import asyncio
import os
import re
import shlex
import subprocess
import threading
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from skillyard.core.fs.write import write_file
from skillyard.core.scope import Scope
from skillyard.core.settings import Settings
from skillyard.sandbox.policy import Moved, Policy
from skillyard.sandbox.readable import is_within
from skillyard.workspace.git.config import (
    UserConfig,
    cause,
    config_text,
    git_program,
    user_config,
    without_credentials,
)
from skillyard.workspace.git.copy import GitCopy
from skillyard.workspace.git.repository import Repository, find_repository, read_small
from skillyard.workspace.workspace import Workspace

_IDENTITY = [f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")]
_NO_HELPERS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "credential.helper": "",
    "commit.gpgSign": "false",
    "tag.gpgSign": "false",
    "tag.forceSignAnnotated": "false",
    "log.showSignature": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_SHIM = """\
#!/bin/sh
# Fails unless this call is for the workspace. Prints its words, without git's own options.
words() (
    [ -z "$GIT_DIR" ] || exit 1
    while :; do
        case $1 in
            -C) cd -P "${{2:-.}}" && shift 2 || exit 1 ;;
            -c) shift 2 || exit 1 ;;
            init | clone | --bare | --git-dir*) exit 1 ;;
            -*) shift ;;
            *) break ;;
        esac
    done
    cd -P . || exit 1
    until [ "$PWD" = {root} ]; do
        [ ! -e .git ] && [ "$PWD" != / ] && cd -P .. || exit 1
    done
    [ ! -d .git ] || exit 1
    while [ $# != 0 ]; do
        [ "$1" = push ] || printf '%s ' "$1"
        case $1 in -m | -[!-]*m | --message) shift ;; esac
        [ $# = 0 ] || shift
    done
)
if words=$(words "$@" 2>/dev/null); then
    export GIT_DIR={copy} GIT_WORK_TREE={top}
    case $words in  # Given no path, these would list the folders above, which may not be readable.
        *" "[!-]* | *" -- "*) ;;
        "status "* | "add "*A* | "add "*--all* | "stash "*-u* | "stash "*u" "*)
            [ {root} = {top} ] || set -- "$@" -- ":(literal)"{root}/ ;;
    esac
fi
exec {git} "$@"
"""
_SYNCING = threading.Lock()  # a background command can end while another starts


class Git:
    """Sets git up for a run's commands. A run with a `scope` gets no settings of the host's."""

    def __init__(
        self, workspace: Workspace, settings: Settings, scope: Scope, has_namespaces: bool
    ) -> None:
        self._workspace, self._root, self._settings = workspace, workspace.files.root, settings
        self._personal, self._has_namespaces = scope == Scope(), has_namespaces

    async def give(self, policy: Policy, hidden: Iterable[str]) -> tuple[Policy, list[str]]:
        """Add to a command's policy what its git needs. Return it, and any warnings.

        git is told to ignore the `hidden` files of the workspace, which it could not read.
        """
        if self._workspace.is_private:
            return policy, []
        return await asyncio.to_thread(self._give, policy, hidden)

    async def keep_changes(self) -> list[str]:
        """After a command, copy its commits to the real repository. Return notes on a failure."""
        return [] if self._workspace.is_private else (await asyncio.to_thread(self._sync))[1]

    def _give(self, policy: Policy, hidden: Iterable[str]) -> tuple[Policy, list[str]]:
        policy, warnings = self._without_credentials(policy)
        if not git_program():
            return policy, warnings
        top = self._repository.top if self._repository else self._root
        unread = (f"\n/{_literal((self._root / path).relative_to(top))}" for path in hidden)
        self._write("gitignore", self._config.excludes + os.fsencode("".join(unread)))
        environment = dict(policy.environment)
        for name in _IDENTITY if self._personal else ():
            if not any(name == item.partition("=")[0] for item in self._settings.env):
                environment.pop(name, None)
        policy = replace(policy, environment=self._variables | environment)
        is_given, notes = self._sync()
        if self._config.problem:
            warnings.append(f"Commands' git has none of your settings: {self._config.problem}")
        return self._with_copy(policy, is_given), [*warnings, *notes]

    def _sync(self) -> tuple[bool, list[str]]:
        try:
            with _SYNCING:
                is_given, note = self._copy.sync() if self._copy else (False, "")
        except (OSError, subprocess.SubprocessError) as error:
            return False, [f"Commands cannot use the workspace's repository: {cause(error)}"]
        return is_given, [note] if note else []

    @cached_property
    def _config(self) -> UserConfig:
        return user_config(self._root, personal=self._personal)

    @cached_property
    def _repository(self) -> Repository | None:
        return find_repository(self._root)

    @cached_property
    def _copy(self) -> GitCopy | None:
        """The copy of the repository for commands, or None if they can write to the real one."""
        mounts = (each for each in self._settings.mounted if each.writable and not each.is_moved)
        given, found = [self._root, *(each.host for each in mounts)], self._repository
        if not found or self._settings.sandbox == "none" or not git_program():
            return None
        if is_within(found.top, given) and is_within(found.common, given):
            return None
        return GitCopy(self._workspace.folder / "git", self._root, found, self._config.repository)

    @cached_property
    def _variables(self) -> dict[str, str]:
        """Write the settings, and return the variables by which git finds them."""
        config, theirs = self._config, os.environ if self._personal else {}
        rules = {
            "core.excludesFile": str(self._workspace.bin / "gitignore"),
            "core.attributesFile": self._write("gitattributes", config.attributes),
        }
        email = theirs.get("EMAIL") or "skillyard@localhost"
        defaults = [("user.name", "Skillyard"), ("user.email", email), *config.settings]
        forced = self._write("gitconfig-forced", config_text((_NO_HELPERS | rules).items()))
        variables = {name: theirs[name] for name in _IDENTITY if theirs.get(name)}
        variables["GIT_CONFIG_SYSTEM"] = self._write(
            "gitconfig", config_text([*defaults, *rules.items()])
        )
        # These outrank a repository's own settings, but not in one that a test makes elsewhere.
        folders = [f"{self._root}/", *([str(self._repository.own)] if self._repository else [])]
        for number, folder in enumerate(folders):
            variables[f"GIT_CONFIG_KEY_{number}"] = f"includeIf.gitdir:{_literal(folder)}.path"
            variables[f"GIT_CONFIG_VALUE_{number}"] = forced
        return variables | {"GIT_CONFIG_COUNT": str(len(folders)), "GIT_EDITOR": "true"}

    def _without_credentials(self, policy: Policy) -> tuple[Policy, list[str]]:
        """Mount a copy with no credentials over each git config that holds one.

        That needs namespaces. Without them, `refuse_unhidden` has refused the run, so the warning
        is only for `--sandbox none`, or for a credential that was added since the run began.
        """
        found, exposes = without_credentials(self._root), self._workspace.guard.exposes
        cleaned = {file: clean for file, clean in found.items() if not exposes(file)}
        if not self._has_namespaces:
            return policy, [
                f"{file.relative_to(self._root)} holds a credential, which a sandbox without"
                " namespaces cannot hide from commands. Keep it in a credential helper instead."
                for file in cleaned
            ]
        covers = [
            Moved(Path(self._write(f"gitconfig-{number}", clean)), file)
            for number, (file, clean) in enumerate(cleaned.items())
        ]
        return replace(policy, moved=(*policy.moved, *covers)), []

    def _with_copy(self, policy: Policy, is_given: bool) -> Policy:
        """Add the repository's copy to a policy, with a `git` shim that uses it."""
        if not (is_given and self._copy and self._repository):
            (self._workspace.bin / "git").unlink(missing_ok=True)
            return policy
        top, copy = self._repository.top, self._copy.copy.root
        paths = {"root": self._root, "copy": copy, "top": top, "git": git_program()}
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        self._write("git", os.fsencode(_SHIM.format(**quoted)), 0o755)
        above = [folder for folder in self._root.parents if folder.is_relative_to(top)]
        rules = [folder / name for folder in above for name in (".gitignore", ".gitattributes")]
        wanted = [self._repository.common / "objects", *rules]
        read = [path for path in wanted if path.exists() and not path.is_symlink()]
        return replace(
            policy, readable=(*policy.readable, *read), writable=(*policy.writable, copy)
        )

    def _write(self, name: str, data: bytes, mode: int = 0o644) -> str:
        """Write a file that commands can read, unless it is unchanged: it may be mounted."""
        path = self._workspace.bin / name
        if not path.exists() or read_small(path) != data:
            write_file(path, data, mode)
        return str(path)


def _literal(path: str | Path) -> str:
    """Return a pattern of git's that matches this path."""
    return re.sub(r"[][*?\\ ]", r"\\\g<0>", str(path)).replace("\n", "?")
