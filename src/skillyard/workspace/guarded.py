"""The table of what is hidden, and what is read-only, in the user's own folder."""

import re
from collections.abc import Iterable

from skillyard.core.fs.tree import is_dotenv

# Hidden at any depth, beside `.env` files, unless git tracks it.
_KEY = re.compile(r"id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.+\.(p12|pfx|ppk|jks)", re.I | re.S)
_KEY_OR_NOT = (".pem", ".key", ".p8")  # also certificates and slides, so the text decides
PACKAGES = frozenset({"node_modules", "site-packages"})
"""Folders that are not searched: the keys in an installed package are public."""
MAY_BE_SECRET = re.compile(r"id_|\.(?:env|p[ef8p1]|key|jks)", re.I).search
"""A quick test, which every name that `is_secret` accepts passes."""

# Read-only, whether or not it exists: other programs run it or trust it.
READ_ONLY = (
    *("skillyard.toml", "skillyard.lock", "skillyard.lock.new", "skills-lock.json"),
    *(".agents", ".claude", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".roo"),
    *(".kiro", ".opencode", "opencode.json", ".aider.conf.yml", ".mcp.json"),
    *(".vscode", ".idea", ".zed", ".devcontainer", ".envrc", ".husky", ".githooks"),
)
# The same, in each git folder: the workspace's, a submodule's, a work tree's or a nested one.
IN_GIT = ("hooks", "config", "config.worktree", "commondir", "info/attributes")
WORK_TREES = ".git/worktrees"
"""Read-only where a mount holds it. It is never put back: the user may be at work in another."""


def is_secret(name: str, start: bytes = b"PRIVATE KEY") -> bool:
    """Whether a file of this name is hidden. Without the `start` of its text, whether it may be."""
    if name.lower().endswith(_KEY_OR_NOT):
        return b"PRIVATE KEY" in start
    return is_dotenv(name) or bool(_KEY.fullmatch(name))


def is_under(path: str, others: Iterable[str]) -> bool:
    """Whether it is one of `others` or inside one, in any case: some file systems ignore that."""
    return f"{path}/".casefold().startswith(tuple(f"{each}/".casefold() for each in others))
