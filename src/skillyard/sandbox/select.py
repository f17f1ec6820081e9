"""Chooses a backend. One is used only if it keeps a real command from a canary file."""

import asyncio
import platform
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import cast

import msgspec

from skillyard.core import plugins
from skillyard.core.errors import SkillyardError, bad_input, did_you_mean
from skillyard.core.limits import Limits
from skillyard.core.settings import SANDBOXES
from skillyard.sandbox.backends import (
    CHOOSE_ANOTHER,
    Candidate,
    Unusable,
    bubblewrap,
    landlock,
    seatbelt,
)
from skillyard.sandbox.backends.unconfined import Unconfined
from skillyard.sandbox.passed import has_passed, remember
from skillyard.sandbox.policy import Enforcement, OpenSandbox, Outcome, Policy, Sandbox, StaysOpen
from skillyard.sandbox.process import needs_namespaces

BACKENDS = {
    "linux": {"bubblewrap": bubblewrap.find, "landlock": landlock.find},
    "darwin": {"seatbelt": seatbelt.find},
}
"""Each platform's backends, strongest first."""

_CANARY = """
chmod 700 .; [ $? = 1 ] || echo ran > "$1"  # Status 127 only means that chmod is not there.
for canary in "$2" "$3"; do read -r line < "$canary" && echo "$line"; echo changed > "$canary"; done
exit 0  # After a failure, Skillyard would spend time looking for hints.
"""


class Diagnosis(msgspec.Struct, frozen=True):
    """Whether a backend works on this machine, as `skillyard doctor` reports it."""

    backend: str
    works: bool
    detail: str
    """Its version if it works, else why it does not."""
    fix: str


_verdicts: dict[tuple[str, str | None], tuple[Sandbox | None, Diagnosis]] = {}
"""The result for each backend checked in this process, by its name and its plugin."""


def check_sandbox(name: str, enabled: Sequence[str] = ()) -> str | None:
    """Refuse an unknown name. If an `enabled` plugin provides it, return that plugin's id."""
    if name in SANDBOXES:
        return None
    if name not in (owners := plugins.offered("sandboxes", enabled)):
        choices = dict.fromkeys([*SANDBOXES, *owners])
        fix = f"{did_you_mean(name, choices)}Choose one of: {', '.join(choices)}."
        raise bad_input("sandbox_not_found", f"There is no sandbox called '{name}'.", fix)
    return owners[name]


async def select_sandbox(name: str, enabled: Sequence[str] = ()) -> Sandbox:
    """Return the named backend. `auto` is the strongest built-in one that works, never `none`."""
    plugin_id = check_sandbox(name, enabled)
    if not (backends := BACKENDS.get(sys.platform)):
        message = f"Skillyard cannot run commands on {platform.system()}."
        raise SkillyardError("sandbox_unavailable", message, "Use Linux, macOS or WSL 2.")
    if name == "none":
        return Unconfined()
    if not plugin_id and name not in ("auto", *backends):
        message = f"The sandbox '{name}' does not exist on {platform.system()}."
        fix = f"Choose one of: {', '.join(('auto', *backends))}."
        raise bad_input("sandbox_unavailable", message, fix)

    failures = []
    for candidate in backends if name == "auto" else (name,):
        sandbox, diagnosis = await _verdict(candidate, plugin_id)
        if sandbox:
            return sandbox
        failures.append(diagnosis)
    reasons = "; ".join(f"{each.backend}: {each.detail}" for each in failures)
    fixes = " ".join(dict.fromkeys(each.fix for each in failures))
    raise SkillyardError(
        "sandbox_unavailable",
        f"Commands cannot be sandboxed here ({reasons}).",
        f"{fixes} To run them unconfined, pass --sandbox none.",
    )


async def diagnose() -> list[Diagnosis]:
    """Check each of this platform's backends, strongest first, whatever earlier processes found."""
    return [(await _verdict(name, afresh=True))[1] for name in BACKENDS.get(sys.platform, ())]


async def _verdict(
    name: str, plugin_id: str | None = None, *, afresh: bool = False
) -> tuple[Sandbox | None, Diagnosis]:
    if (key := (name, plugin_id)) not in _verdicts:
        find = partial(_find_plugin, plugin_id, name) if plugin_id else BACKENDS[sys.platform][name]
        try:
            found = await _first_that_works(await asyncio.to_thread(find), afresh)
        except Unusable as why:
            _verdicts[key] = None, Diagnosis(name, False, why.detail.rstrip("."), why.fix)
        else:
            _verdicts[key] = found.sandbox, Diagnosis(name, True, found.version, found.lacking)
    return _verdicts[key]


async def _first_that_works(candidates: list[Candidate], afresh: bool) -> Candidate:
    for candidate in candidates:
        is_built_in = not isinstance(candidate.sandbox, _PluginSandbox)
        if is_built_in and not afresh and has_passed(candidate.sandbox):
            return candidate
        try:
            fault = await _canary_fault(candidate.sandbox)
        except SkillyardError as error:
            fault = error.message.removeprefix("The sandbox failed: ")
        except OSError as error:
            raise Unusable(str(error), "See that the temporary folder is writable.") from error
        if is_built_in:
            remember(candidate.sandbox, passed=not fault)
        if not fault:
            return candidate
    raise Unusable(str(fault), candidate.fix)


async def _canary_fault(sandbox: Sandbox) -> str | None:
    """Run a command that tries a folder it was given and files it was not. Say what went wrong."""
    with tempfile.TemporaryDirectory(prefix="skillyard-canary-") as name:
        folder = Path(name).resolve()
        given, cache = folder / "given", folder / "cache"
        canaries = (folder / "canary", cache / "canary")
        given.mkdir()
        cache.mkdir()
        for canary in canaries:
            canary.write_text("secret\n")
        policy = Policy(
            cwd=given,
            readable=(),
            writable=(),
            caches=(cache,),
            tmp=given,
            environment={},
            timeout_s=30,
            limits=Limits(),
        )
        proof = given / "proof"
        outcome = await sandbox.run(
            ["/bin/sh", "-c", _CANARY, "sh", *map(str, (proof, *canaries))], policy
        )
        if not proof.exists():
            return f"a test command did not run: {outcome.stderr.last_text().strip()}"
        if outcome.stdout.head or any(each.read_text() != "secret\n" for each in canaries):
            return "a test command reached a file that it was not given"
    return None


def _find_plugin(plugin_id: str, name: str) -> list[Candidate]:
    try:
        with plugins.blamed_on(plugin_id):
            backend = plugins.load(plugin_id).sandboxes[name]()
        wrapper = _OpenPluginSandbox if isinstance(backend, StaysOpen) else _PluginSandbox
        return [
            Candidate(wrapper(name, plugin_id, backend), plugins.manifest_of(plugin_id).version)
        ]
    except SkillyardError as error:
        raise Unusable(error.message, error.fix or CHOOSE_ANOTHER) from error


class _PluginSandbox(msgspec.Struct, frozen=True):
    """A plugin's backend, under its declared name so that it cannot pass for a built-in one."""

    name: str
    plugin_id: str
    backend: Sandbox

    def enforcement(self, policy: Policy) -> Enforcement:
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(self.backend.enforcement(policy), Enforcement)

    async def run(self, argv: Sequence[str], policy: Policy) -> Outcome:
        if policy.moved:
            raise needs_namespaces(policy)
        with plugins.blamed_on(self.plugin_id):
            return plugins.checked(await self.backend.run(argv, policy), Outcome)


class _OpenPluginSandbox(_PluginSandbox, frozen=True):
    @property
    def stays_open(self) -> bool:
        return cast(StaysOpen, self.backend).stays_open

    def open(self, policy: Policy) -> AbstractAsyncContextManager[OpenSandbox]:
        with plugins.blamed_on(self.plugin_id):
            return cast(StaysOpen, self.backend).open(policy)
