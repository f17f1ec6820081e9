"""Reviews a skill: what it needs, how each need stands here, and what a person should see.

Nothing of the skill is run, and nothing is installed.
"""

import os
import shlex
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path

import msgspec

from skillyard.admin.need_state import FindSecret, state_of, trust_in
from skillyard.core.fs.tree import links_out_of
from skillyard.core.needs import Finding, Need, ReviewedNeed
from skillyard.core.settings import Settings
from skillyard.core.trust import TrustStore
from skillyard.skills import lock
from skillyard.skills.agent_plugin import SHARED
from skillyard.skills.catalog import scan
from skillyard.skills.findings import findings_in
from skillyard.skills.needs import analyse
from skillyard.skills.needs.values import Unread
from skillyard.skills.snapshot import Snapshot, contents_of
from skillyard.tools.trust_request import is_inferred, trust_command, withheld_from


class SkillReview(msgspec.Struct, frozen=True):
    name: str
    digest: str
    needs: list[ReviewedNeed]
    findings: list[Finding]
    unreadable: list[Unread]
    """The files that could not be parsed. They may need more than is listed."""
    trusted: bool = False

    @property
    def wanted(self) -> list[ReviewedNeed]:
        return [need for need in self.needs if need.state == "needs_approval"]


class Review(msgspec.Struct, frozen=True):
    skills: list[SkillReview]
    trust_commands: dict[str, str]
    """For each skill that lacks a host, a secret or a server, the command that grants them."""
    warnings: list[str]


def review_installed(
    names: Collection[str], settings: Settings, store: TrustStore, secret: FindSecret
) -> Review:
    """Review skills that a run could use, by name."""
    catalog, review = scan(settings.skill_dirs, settings.limits), Review([], {}, [])
    for entry in map(catalog.require, dict.fromkeys(names)):
        path = Path(entry.path)
        files = contents_of(path, settings.limits, review.warnings)
        if error := lock.error_for(path, Snapshot.of(files)):
            review.warnings.append(str(error))
        skill = review_skill(entry.name, files, settings, store, path, links_out_of(path), secret)
        review.skills.append(skill)
        if command := trust_command_for(skill, settings, path):
            review.trust_commands[skill.name] = command
    return review


def review_source(
    source: str, names: Collection[str], settings: Settings, store: TrustStore, secret: FindSecret
) -> Review:
    """Review the named skills of anything that `add` takes, or all of them."""
    from skillyard.skills.install.operations import read_source  # brings HTTP and archives
    from skillyard.skills.install.sources import without_secrets

    review = Review([], {}, [])
    for each in read_source(source, names, settings.limits, review.warnings):
        is_folder = isinstance(each.locked.source, lock.Local) and os.path.isdir(source)
        is_folder = is_folder and not any(path.startswith(SHARED) for path in each.files)
        path = Path(os.path.abspath(source), each.locked.path) if is_folder else None
        skill = review_skill(each.name, each.files, settings, store, path, each.links_out, secret)
        skill.findings.extend(findings_in(each.dotenv))
        review.skills.append(skill)
        if command := trust_command_for(skill, settings, path):
            # Until it is added, its name may be another skill's.
            add = shlex.join(["skillyard", "add", without_secrets(source), "--skill", skill.name])
            review.trust_commands[skill.name] = command if path else f"{add} && {command}"
    return review


def review_skill(
    name: str,
    files: Mapping[str, bytes],
    settings: Settings,
    store: TrustStore,
    path: Path | None = None,
    links: Iterable[str] = (),
    secret: FindSecret = os.getenv,
) -> SkillReview:
    """Review a skill's files. `path` is its folder, if it has one, and `links` lead out of it."""
    digest = Snapshot.of(files).digest
    analysis, trusted = analyse(files, files.__getitem__, digest), trust_in(store, digest, path)
    hosts = {need.value for need in analysis.needs if need.kind == "host"}
    refused = [host for host in store.refused.get(digest, ()) if host not in hosts]
    state = partial(
        state_of,
        settings=settings,
        trusted=trusted,
        approved=store.approved_packages,
        secret=secret,
    )
    needs = [
        ReviewedNeed(n.kind, n.value, state(n), n.file, n.line, n.server)
        for n in (*analysis.needs, *(Need("host", host, "", 0) for host in refused))
    ]
    is_trusted = bool(trusted.name) and not trusted.declined
    return SkillReview(name, digest, needs, findings_in(files, links), analysis.unread, is_trusted)


def trust_command_for(skill: SkillReview, settings: Settings, path: Path | None) -> str:
    """Return the command that grants a skill's secrets, servers and public hosts, or ""."""
    asked = (each.need for each in skill.wanted)
    needs = [
        need
        for need in asked
        if need.kind in ("secret", "mcp") or (need.kind == "host" and is_inferred(need, settings))
    ]
    named = [need for need in needs if not (need.file and is_inferred(need, settings))]
    parts = (each for need in needs for each in withheld_from(need, settings))
    named += [each for each in parts if each.kind == "secret"]
    return trust_command(skill.name, str(path or ""), named) if needs else ""
