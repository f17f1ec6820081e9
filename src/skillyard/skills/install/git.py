"""Reads one commit of a git repository.

Nothing is ever checked out. Files come straight from the objects of a bare repository, so no hook,
filter, submodule or line-end conversion has a chance to run, and the bytes are the committed ones.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.fs.safe_dir import SafeDir
from skillyard.core.limits import Limits
from skillyard.core.text import shorten
from skillyard.skills.install.sources import without_secrets
from skillyard.skills.install.tree import Member, Tree
from skillyard.skills.install.web import Deadline
from skillyard.skills.lock import Git

_LOCATION = re.compile(r"(?:(?:https?|ssh|git)://(?!-)|file://|/|\w[\w.-]*@\w[\w.-]*:(?!-)).+")
_REF = re.compile(r"(?:\w[\w./+@-]*)?")
_COMMIT = re.compile(r"(?:[0-9a-f]{40})?")
_CONFIG = (
    f"core.hooksPath={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
    "http.extraHeader=",  # one that is set for no URL in particular would go to every host
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)
# Our own token, and what points at the user's own repository inside a git hook.
_HIDDEN_VARIABLES = re.compile(
    "SKILLYARD_TOKEN|"
    "GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|SHALLOW_FILE|QUARANTINE_PATH|.*OBJECT_DIR.*)"
)
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}


@contextmanager
def open_commit(
    source: Git, limits: Limits, deadline: Deadline, warnings: list[str]
) -> Iterator[tuple[str, Tree]]:
    """Fetch a commit. Yield its hash and its files, which are readable until the block ends."""
    _check(source)
    with tempfile.TemporaryDirectory(prefix="skillyard-git-") as folder:
        git = partial(_run, folder, source, limits, deadline)
        git("init", "--bare", "--template=")
        commit = _fetch(git, source)
        listing = git("ls-tree", "-r", "-l", "-z", commit)
        with _start(folder, "cat-file", "--batch") as objects:
            tree = {}
            for line in listing.split("\0")[:-1]:
                facts, _, path = line.partition("\t")
                mode, kind, name, size = facts.split()
                if kind == "blob":
                    read = partial(_read_object, objects, name)
                    tree[path] = Member(int(size), read, mode == "100755", mode == "120000")
                else:
                    warnings.append(f"The submodule {path!r} is left out.")
            yield commit, tree


def _check(source: Git) -> None:
    """Refuse what git could take for an option or a helper: a stranger may have written it."""
    for label, text, pattern in (
        ("URL", source.location, _LOCATION),
        ("ref", source.ref, _REF),
        ("commit", source.commit, _COMMIT),
    ):
        if not (pattern.fullmatch(text) and text.isprintable()):
            raise bad_input(
                "source_invalid",
                f"{shorten(without_secrets(text), 120)!r} is not a git {label} that can be used.",
                "Give an https, ssh, git or file URL, and a branch, a tag or a commit.",
            )


def _fetch(git: Callable[..., str], source: Git) -> str:
    fetch = partial(git, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    wanted, found = source.commit or source.ref or "HEAD", "FETCH_HEAD"
    try:
        fetch("--depth=1", "--", source.location, wanted)
    except SkillyardError as error:
        if error.code == "limit":
            raise
        if re.fullmatch("[0-9a-f]{7,40}", wanted):
            # No server takes a short commit name, and some take no commit at all.
            fetch("--", source.location, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            found = wanted
        elif "shallow" in error.message:
            fetch("--", source.location, wanted)
        else:
            raise
    return git("rev-parse", "--verify", f"{found}^{{commit}}").strip()


def _read_object(objects: subprocess.Popen[bytes], name: str) -> bytes:
    assert objects.stdin and objects.stdout
    objects.stdin.write(f"{name}\n".encode())
    objects.stdin.flush()
    size = int(objects.stdout.readline().split()[2])
    return objects.stdout.read(size + 1)[:size]


def _run(folder: str, source: Git, limits: Limits, deadline: Deadline, *arguments: str) -> str:
    """Run git and return its output. Stop it if it takes too long or writes too much."""
    output, errors = Path(folder, "output"), Path(folder, "errors")
    with (
        output.open("wb") as stdout,
        errors.open("wb") as stderr,
        _start(folder, *arguments, streams=(subprocess.DEVNULL, stdout, stderr)) as git,
    ):
        try:
            while git.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    git.wait(min(deadline.left(), 0.2))
                size = sum(status.st_size for _, status in SafeDir(Path(folder)).walk_files())
                if size > limits.clone_bytes:
                    raise limits.exceeded("clone_bytes", "The repository")
                if output.stat().st_size + errors.stat().st_size > limits.parse_bytes:
                    raise limits.exceeded("parse_bytes", "The repository's list of files")
        finally:
            if git.returncode is None:  # In a session of its own, it does not hear Ctrl-C.
                with suppress(ProcessLookupError):
                    os.killpg(git.pid, signal.SIGKILL)
                git.kill()
    if git.returncode == 0:
        return output.read_bytes().decode(errors="surrogateescape")
    words = errors.read_text(errors="replace").strip().partition("\n")[0].split()
    reason = " ".join(map(without_secrets, words)).removeprefix("fatal: ").rstrip(".")
    raise SkillyardError(
        "fetch_failed",
        f"git cannot get {source.commit or source.ref or 'the default branch'}"
        f" of {without_secrets(source.location)}: {shorten(reason, 300)}.",
        "Check the URL and the ref, and that `git clone` can reach it.",
    )


def _start(
    folder: str, *arguments: str, streams: Sequence[int | IO[bytes]] = (subprocess.PIPE,) * 3
) -> subprocess.Popen[bytes]:
    """Start git. The user's settings still apply: credential helpers, proxies, `insteadOf`."""
    interactive = bool(sys.stdin) and sys.stdin.isatty()
    env = {name: text for name, text in os.environ.items() if not _HIDDEN_VARIABLES.fullmatch(name)}
    env |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_NO_LAZY_FETCH": "1"}
    env["GIT_ASKPASS"] = ""  # such a program gives its password to any host
    env["LC_ALL"] = "C"  # `_fetch` reads its errors
    config = [word for setting in _CONFIG for word in ("-c", setting)]
    try:
        return subprocess.Popen(
            ["git", f"--git-dir={folder}", *config, *arguments],
            cwd=folder,
            env=env if interactive else env | _NO_PROMPTS,
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            start_new_session=not interactive,  # ssh asks on /dev/tty, if it has one
        )
    except FileNotFoundError:
        raise SkillyardError(
            "git_missing", "This source needs git, which is not installed.", "Install git."
        ) from None
