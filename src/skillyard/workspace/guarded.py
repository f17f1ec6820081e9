"""The table of what is hidden, and what is read-only, in the user's own folder. It reads no file."""

import re
from collections.abc import Iterable

from skillyard.core.fs.tree import is_dotenv

# Hidden at any depth, beside `.env` files, unless git tracks it.
_KEY = re.compile(r"id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(p12|pfx|ppk|jks)", re.I | re.S)
_KEY_OR_NOT = (".pem", ".key", ".p8")  # also certificates and slides, so the text decides

# Read-only, whether or not it exists: other programs run it or trust it.
READ_ONLY = (
    *("skillyard.toml", "skillyard.lock", "skillyard.lock.new", "skills-lock.json"),
    *(".agents", ".claude", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".roo"),
    *(".kiro", ".opencode", "opencode.json", ".aider.conf.yml", ".mcp.json"),
    *(".vscode", ".idea", ".zed", ".devcontainer", ".envrc"),
)
# The same, in each git folder: the workspace's, a submodule's, a work tree's or a nested one.
IN_GIT = ("hooks", "config", "config.worktree", "commondir", "info/attributes")

_IN_GIT = re.compile(rf"(.*/)?\.git/((modules|worktrees)/.+/)?({'|'.join(IN_GIT)})(/.*)?", re.S)


def is_secret(name: str, start: bytes = b"PRIVATE KEY") -> bool:
    """Whether a file of this name is hidden. Without the `start` of its text, whether it may be."""
    if name.lower().endswith(_KEY_OR_NOT):
        return b"PRIVATE KEY" in start
    return is_dotenv(name) or bool(_KEY.fullmatch(name))


def is_read_only(path: str) -> bool:
    """Whether the table names a path, relative to the workspace, or a folder above it."""
    return is_under(path, READ_ONLY) or bool(_IN_GIT.fullmatch(path.casefold()))


def is_under(path: str, others: Iterable[str]) -> bool:
    """Whether it is one of `others` or inside one, in any case: some file systems ignore that."""
    return f"{path}/".casefold().startswith(tuple(f"{each}/".casefold() for each in others))
