"""Turns a skill's review into checks: what its commands would lack here, and how to mend it."""

import os
from collections.abc import Iterator
from pathlib import Path

from skillyard.admin.doctor.check import Check, problem
from skillyard.admin.doctor.servers import examine_servers
from skillyard.admin.need_state import remedy_for, trust_in
from skillyard.admin.review import review_skill, trust_command_for
from skillyard.core.needs import State
from skillyard.core.settings import Grants, Settings
from skillyard.core.text import shorten, some_of
from skillyard.core.trust import TrustStore
from skillyard.skills import lock
from skillyard.skills.catalog import scan
from skillyard.skills.needs import analyse
from skillyard.skills.snapshot import Snapshot, contents_of

_MET: dict[State, str] = {"present": "Present", "automatic": "Installed on first use"}


def examine_skill(
    settings: Settings, store: TrustStore, name: str, has_get_secret: bool
) -> Iterator[Check]:
    entry = scan(settings.skill_dirs, settings.limits).require(name)
    path = Path(entry.path)
    files = contents_of(path, settings.limits, left_out=[])
    yield Check("skill", "ok", f"{entry.name}, in {path}")
    if error := lock.error_for(path, Snapshot.of(files)):
        yield problem("lock", error)

    review = review_skill(entry.name, files, settings, store, path)
    analysis = analyse(files, files.__getitem__, review.digest)
    for state, words in _MET.items():
        if met := [shorten(need.value, 80) for need in review.needs if need.state == state]:
            yield Check("needs", "ok", f"{words}: {some_of(met)}.")
    # A host or a secret that is only seen in code may be an example, or one choice of several.
    required = {
        (need.kind, need.value)
        for need in analysis.needs
        if not need.optional and (need.kind not in ("host", "secret") or need.basis != "guessed")
    }
    command = trust_command_for(review, settings, path)
    for need in review.needs:
        is_unset = need.state == "missing" and (need.kind == "secret" or need.server)
        if need.state in _MET or is_unset:
            continue  # `unset_variables` and `examine_servers` have those
        source = f"{need.file}:{need.line}" if need.file else "An earlier run"
        lack = "is missing" if need.state == "missing" else "needs approval"
        yield Check(
            need.kind,
            "problem" if (need.kind, need.value) in required else "advice",
            f"{source} uses {shorten(need.value, 200)}, which {lack}.",
            remedy_for(need) or command,
        )
    given = settings.with_grants(trust_in(store, review.digest, path))
    granted = [
        need for need in review.needs if need.kind == "mcp" and need.state != "needs_approval"
    ]
    servers = (settings.mcp_servers.get(need.value) or need.server for need in granted)
    yield from examine_servers(list(filter(None, servers)), given.secrets, has_get_secret)
    invalid = {manifest.file for manifest in analysis.manifests if manifest.error}
    for each in review.unreadable:
        detail = f"{each.file} cannot be read: {shorten(each.reason, 200)}"
        if each.file in invalid:
            yield Check("unread", "problem", detail, "Correct its syntax.")
        else:
            yield Check("unread", "advice", detail)
    yield from unset_variables(given, has_get_secret)


def unset_variables(grants: Grants, has_get_secret: bool) -> Iterator[Check]:
    secrets = () if has_get_secret else grants.secrets
    for subject, items in (("secret", secrets), ("env", grants.env)):
        for name in dict.fromkeys(items):
            if "=" not in name and name not in os.environ:
                yield Check(subject, "problem", f"{name} is granted but not set.", "Export it.")
