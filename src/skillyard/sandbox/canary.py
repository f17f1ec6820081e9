"""The check by which a backend earns trust: it must confine a real command."""

import tempfile
from pathlib import Path

from skillyard.core.limits import Limits
from skillyard.sandbox.policy import Policy, Sandbox

_CANARY = """
chmod 700 .; [ $? = 1 ] || echo ran > "$1"  # 127, for a system with no chmod there, is no fault.
read -r line < "$2" && echo "$line"
echo changed > "$2"
exit 0  # A failure would be searched for its cause, which takes longer than all this.
"""


async def canary_fault(sandbox: Sandbox) -> str | None:
    """A command must be able to write where it may, and neither read nor write where it may not."""
    with tempfile.TemporaryDirectory(prefix="skillyard-canary-") as name:
        folder = Path(name).resolve()
        given, canary = folder / "given", folder / "canary"
        given.mkdir()
        canary.write_text("secret\n")
        policy = Policy(
            cwd=given,
            readable=(),
            writable=(),
            tmp=given,
            environment={},
            timeout_s=30,
            limits=Limits(),
        )
        proof = given / "proof"
        outcome = await sandbox.run(
            ["/bin/sh", "-c", _CANARY, "sh", str(proof), str(canary)], policy
        )
        if not proof.exists():
            return f"a test command did not run: {outcome.stderr.last_text().strip()}"
        if outcome.stdout.head or canary.read_text() != "secret\n":
            return "a test command reached a file that it was not given"
    return None
