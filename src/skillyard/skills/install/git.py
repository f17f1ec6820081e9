"""Reads one commit of a git repository.

Nothing is ever checked out. Files come straight from the objects of a bare repository, so no hook,
filter, submodule or line-end conversion has a chance to run, and the bytes are the committed ones.
"""

import os
import posixpath
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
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
from skillyard.skills.install.web import TOKEN_ORIGIN, Deadline, is_token_origin
from skillyard.skills.lock import Git

_LOCATION = re.compile(r"(?:(?:https?|ssh|git)://(?!-)|file://|/|\w[\w.-]*@\w[\w.-]*:(?!-)).+")
_REF = re.compile(r"(?:\w[\w./+@-]*)?")
_COMMIT = re.compile(r"(?:[0-9a-f]{40}|[0-9a-f]{64})?")
# What git says of a SHA-256 remote: by protocol 2, by protocol 0, and over plain HTTP.
_OTHER_FORMAT = re.compile("mismatched algorithms|object format|bad revision '[0-9a-f]{64}'")
_GENERAL_ADVICE = ("Please make sure you have the correct access", "and the repository exists")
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


class Remote:
    """A repository to read. `typed` says that its URL came from the user, not from a lock file.

    `foreign` says that it came from a marketplace on another server. Then git sends no credentials.
    """

    def __init__(
        self, source: Git, limits: Limits, deadline: Deadline, *, typed: bool, foreign: bool = False
    ) -> None:
        _check(source)
        self._source, self._limits, self._deadline = source, limits, deadline
        # An askpass program gives its password to any host, so the user must have chosen this one.
        is_chosen = typed or is_token_origin(source.location)
        self._askpass = os.environ.get("GIT_ASKPASS", "") if is_chosen else ""
        self._anonymous = foreign and not is_chosen

    def existing(self, refs: Collection[str]) -> set[str]:
        """Return those of `refs` that are a branch or a tag."""
        full = {f"refs/{kind}/{ref}": ref for ref in refs for kind in ("heads", "tags")}
        with self._empty_repository("sha1") as folder:
            listing = self._run(
                folder, "ls-remote", "--heads", "--tags", "--", self._source.location, *full
            )
        return {full[name] for name in listing.split() if name in full}

    @contextmanager
    def open_commit(self) -> Iterator[tuple[str, Tree]]:
        """Fetch the commit. Yield its hash and its files, readable until the block ends."""
        with self._fetched() as (folder, commit):
            listing = self._run(folder, "ls-tree", "-r", "-l", "-z", commit)
            addresses = self._submodules(folder, commit) if "160000 commit" in listing else {}
            with _start(folder, "cat-file", "--batch") as objects:
                tree = {}
                for line in listing.split("\0")[:-1]:
                    facts, _, path = line.partition("\t")
                    mode, kind, name, size = facts.split()
                    if kind == "blob":
                        read = partial(_read_object, objects, name)
                        tree[path] = Member(int(size), read, mode == "100755", mode == "120000")
                    else:
                        tree[path] = Member(0, bytes, submodule=addresses.get(path) or "unknown")
                yield commit, tree

    @contextmanager
    def _empty_repository(self, object_format: str) -> Iterator[str]:
        with tempfile.TemporaryDirectory(prefix="skillyard-git-") as folder:
            self._run(folder, "init", "--bare", "--template=", f"--object-format={object_format}")
            yield folder

    @contextmanager
    def _fetched(self) -> Iterator[tuple[str, str]]:
        """Yield a repository that has the commit, and its hash. Its format must be the remote's."""
        for object_format in ("sha1", "sha256"):
            with self._empty_repository(object_format) as folder:
                try:
                    commit = self._fetch(folder)
                except SkillyardError as error:
                    if object_format == "sha1" and _OTHER_FORMAT.search(error.message):
                        continue
                    raise
                yield folder, commit
                return

    def _fetch(self, folder: str) -> str:
        source, git = self._source, partial(self._run, folder)
        fetch = partial(git, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        wanted, found = source.commit or source.ref or "HEAD", "FETCH_HEAD"
        try:
            fetch("--depth=1", "--", source.location, wanted)
        except SkillyardError as error:
            if error.code == "limit":
                raise
            if re.fullmatch("[0-9a-f]{7,64}", wanted):
                # No server takes a short commit name, and some take no commit at all.
                every_ref = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
                fetch("--", source.location, *every_ref)
                found = wanted
            elif "shallow" in error.message:
                fetch("--", source.location, wanted)
            else:
                raise
        return git("rev-parse", "--verify", f"{found}^{{commit}}").strip()

    def _submodules(self, folder: str, commit: str) -> dict[str, str]:
        """Read each submodule's address, by its path. An address is only ever shown."""
        blob = f"--blob={commit}:.gitmodules"
        try:
            listing = self._run(folder, "config", blob, "--no-includes", "--list", "-z")
        except SkillyardError as error:
            if error.code == "limit":
                raise
            return {}
        settings = dict(entry.partition("\n")[::2] for entry in listing.split("\0"))
        return {
            path: _submodule_address(self._source.location, url)
            for key, path in settings.items()
            if key.endswith(".path") and (url := settings.get(key.removesuffix("path") + "url"))
        }

    def _run(self, folder: str, *arguments: str) -> str:
        """Run git and return its output. Stop it if it takes too long or writes too much."""
        limits, output, errors = self._limits, Path(folder, "output"), Path(folder, "errors")
        with (
            output.open("wb") as stdout,
            errors.open("wb") as stderr,
            _start(
                folder,
                *(("-c", "credential.helper=") if self._anonymous else ()),
                *arguments,
                streams=(subprocess.DEVNULL, stdout, stderr),
                askpass=self._askpass,
            ) as git,
        ):
            try:
                while git.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        git.wait(min(self._deadline.left(), 0.2))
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
        if git.returncode != 0:
            raise self._failed(errors.read_text(errors="replace"))
        return output.read_bytes().decode(errors="surrogateescape")

    def _failed(self, errors: str) -> SkillyardError:
        """Explain a failure by git's last lines: ssh may print a banner or a warning first."""
        lines = [
            shorten(" ".join(map(without_secrets, line.split())), 300).removeprefix("fatal: ")
            for line in errors.splitlines()
            if line.strip() and not line.startswith(_GENERAL_ADVICE)
        ]
        source, reason = self._source, "; ".join(line.rstrip(".") for line in lines[-4:])
        fix = "Check the URL and the ref, and that `git clone` can reach it."
        is_withheld = self._anonymous or os.environ.get("GIT_ASKPASS", "") != self._askpass
        if "could not read" in reason and is_withheld:
            origin = "/".join(without_secrets(source.location).split("/")[:3])
            what = "your git credentials" if self._anonymous else "the password of GIT_ASKPASS"
            fix = f"If this host may have {what}, set {TOKEN_ORIGIN}={origin}."
        message = (
            f"git cannot get {source.commit or source.ref or 'the default branch'}"
            f" of {without_secrets(source.location)}: {reason}."
        )
        return SkillyardError("fetch_failed", message, fix)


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


def _submodule_address(parent: str, url: str) -> str:
    """Make a submodule's URL fit to show. A relative one starts from its parent's."""
    if url.startswith(("./", "../")):
        path = re.sub(r"^(?:\w+://[^/]*|[^/]*:)", "", parent)
        url = parent.removesuffix(path) + posixpath.normpath(f"{path}/{url}")
    return shorten(without_secrets(url), 300)


def _read_object(objects: subprocess.Popen[bytes], name: str) -> bytes:
    assert objects.stdin and objects.stdout
    objects.stdin.write(f"{name}\n".encode())
    objects.stdin.flush()
    size = int(objects.stdout.readline().split()[2])
    return objects.stdout.read(size + 1)[:size]


def _start(
    folder: str,
    *arguments: str,
    streams: Sequence[int | IO[bytes]] = (subprocess.PIPE,) * 3,
    askpass: str = "",
) -> subprocess.Popen[bytes]:
    """Start git. The user's settings still apply: credential helpers, proxies, `insteadOf`."""
    interactive = bool(sys.stdin) and sys.stdin.isatty()
    env = {name: text for name, text in os.environ.items() if not _HIDDEN_VARIABLES.fullmatch(name)}
    env |= {"GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file", "GIT_NO_LAZY_FETCH": "1"}
    env["GIT_ASKPASS"] = askpass  # even an empty one keeps git from trying other such programs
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
