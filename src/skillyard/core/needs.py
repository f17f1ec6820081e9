"""What a skill requires beyond the bare sandbox."""

from typing import Literal

import msgspec

from skillyard.core.mcp import Server

Kind = Literal["python", "npm", "program", "host", "secret", "mcp"]
State = Literal["present", "automatic", "needs_approval", "missing"]

Basis = Literal["declared", "named", "known", "guessed"]
"""How we know of a need.

`declared` is in a manifest, a script's own block or the front matter, and `named` in an install
line. `known` is an import or a call that the table of well-known packages maps, and `guessed` one
that it does not. A host or a credential that is only seen in code is `guessed` too.
"""


class Need(msgspec.Struct, frozen=True):
    kind: Kind
    value: str
    """A requirement (`pandas>=2`, `docx@9`), or the name of a program, host, variable or server."""
    file: str
    line: int
    basis: Basis = "declared"
    optional: bool = False
    """The skill may work without it: a script checks for it first, or only an example uses it."""
    server: Server | None = None
    """An MCP server's description, if the skill has one."""


class ReviewedNeed(msgspec.Struct, frozen=True, omit_defaults=True):
    """A need, and how it stands on this machine."""

    kind: Kind
    value: str
    state: State
    file: str
    """Empty for a host that an earlier run was refused."""
    line: int
    server: Server | None = None

    @property
    def need(self) -> Need:
        return Need(self.kind, self.value, self.file, self.line, server=self.server)


class Finding(msgspec.Struct, frozen=True):
    """Something in a skill that a person should see before they trust it."""

    code: str
    message: str
    file: str
    line: int
