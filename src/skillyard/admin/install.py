"""Installs skills with the user's consent: shows what they ask for, locks it, and trusts them."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

from msgspec.structs import replace

from skillyard.admin.lock_versions import Resolver
from skillyard.admin.review import review_skill
from skillyard.core.results import OnProgress
from skillyard.core.settings import Settings
from skillyard.core.text import shorten
from skillyard.core.trust import TrustKeeper
from skillyard.skills.install.diff import text_diff
from skillyard.skills.install.operations import Operations, Plan
from skillyard.skills.install.report import Change, InstallReport
from skillyard.skills.install.tree import FetchedSkill
from skillyard.skills.lock import Locked, recorded_needs
from skillyard.skills.needs import analyse
from skillyard.tools.trust_request import TrustRequest, is_met

Confirm = Callable[[list[Change]], bool | Literal["trust"]]


class Install:
    """Carries out `add`, `update` or `sync`. Needs come from a skill's files, never from a lock."""

    def __init__(
        self,
        operations: Operations,
        settings: Settings,
        keeper: TrustKeeper,
        on_progress: OnProgress,
    ) -> None:
        self._operations, self._settings, self._keeper = operations, settings, keeper
        self._resolver = Resolver(settings.limits, operations.warnings, on_progress)

    def add(
        self, source: str, names: Collection[str], plugins: Collection[str], confirm: Confirm | None
    ) -> InstallReport:
        plan = self._operations.plan_add(source, names, plugins)
        return self._carry_out(plan, confirm, describe_all=True)

    def update(self, name: str | None, confirm: Confirm | None) -> InstallReport:
        return self._carry_out(self._operations.plan_update(name), confirm, describe_all=False)

    def accept(self, name: str) -> InstallReport:
        [change] = self._operations.accept(name, self._record).skills
        if self._loses_trust(change):
            self._operations.warnings.append(self._no_longer_trusted(change))
        return self._operations.report([change])

    def sync(self) -> InstallReport:
        return self._operations.sync(self._record)

    def _carry_out(
        self, plan: Plan, confirm: Confirm | None, *, describe_all: bool
    ) -> InstallReport:
        operations, fetched = self._operations, {skill.name: skill for skill in plan.skills}
        changes = [
            self._described(change, fetched[change.name])
            if describe_all or change.action != "unchanged"
            else change
            for change in operations.preview(plan)
        ]
        answer = confirm(changes) if confirm else True
        if not answer:
            return operations.report([])
        if not operations.dry_run:
            operations.apply(replace(plan, skills=[*map(self._with_entry, plan.skills)]))
            if answer == "trust":
                changes = [self._trust(c, fetched[c.name]) if c.asks_trust else c for c in changes]
        for change in changes:
            operations.warnings += self._warnings_about(change)
        wanting = sorted(change.name for change in changes if change.asks_trust)
        command = f"skillyard trust {' '.join(wanting)}" if wanting else None
        return replace(operations.report(changes), trust_command=command)

    def _described(self, change: Change, skill: FetchedSkill) -> Change:
        """Add what a person should know before they agree to a change."""
        store = self._keeper.read()
        review = review_skill(skill.name, skill.files, self._settings, store, links=skill.links_out)
        old = self._operations.locked.get(skill.name)
        change = replace(
            change,
            description=skill.description,
            file_count=len(skill.files),
            scripts=skill.scripts,
            replaces=old.source if old else None,
            needs=review.needs,
            findings=review.findings,
            unreadable=review.unreadable,
            loses_trust=self._loses_trust(change),
        )
        if not review.trusted:
            asked = self._trust_request(change).needs
            if not all(is_met(need, self._settings) for need in asked):
                change = replace(change, asks_trust=[need.value for need in asked])
        if change.action != "updated":
            return change
        files = self._operations.installed_files(skill.name)
        before = {f"{need.kind} {need.value}" for need in analyse(files, files.__getitem__).needs}
        after = {f"{need.kind} {need.value}" for need in review.needs}
        return replace(
            change,
            needs_added=sorted(after - before),
            needs_removed=sorted(before - after),
            diff=text_diff(files, skill.files, self._settings.limits),
        )

    def _with_entry(self, skill: FetchedSkill) -> FetchedSkill:
        """Complete a skill's lock entry. An older one stays as it is until the skill changes."""
        old = self._operations.locked.get(skill.name)
        if old and old.needs is None and old.digest == skill.locked.digest:
            return skill
        return replace(skill, locked=self._record(skill.name, skill.files, skill.locked))

    def _record(self, name: str, files: Mapping[str, bytes], entry: Locked) -> Locked:
        old = self._operations.locked.get(name)
        needs = analyse(files, files.__getitem__, entry.digest).needs
        entry = replace(entry, needs=recorded_needs(needs))
        if self._operations.dry_run:
            return entry
        return replace(entry, versions=self._resolver.versions(name, needs, old))

    def _trust_request(self, change: Change) -> TrustRequest:
        # A host with no file was only refused in a run, so the user must name it.
        needs = [n.need for n in change.needs if n.file and n.kind in ("host", "secret", "mcp")]
        return TrustRequest.of(change.name, change.digest, change.path, needs, self._settings)

    def _trust(self, change: Change, skill: FetchedSkill) -> Change:
        answer = self._trust_request(change).answered(True)
        self._keeper.change(lambda store: store.put(answer))
        needs = review_skill(skill.name, skill.files, self._settings, self._keeper.read()).needs
        return replace(
            change, needs=needs, asks_trust=[], loses_trust=False, trusted_with=change.asks_trust
        )

    def _loses_trust(self, change: Change) -> bool:
        old = self._operations.locked.get(change.name)
        return bool(old and self._is_trusted(old.digest) and not self._is_trusted(change.digest))

    def _no_longer_trusted(self, change: Change) -> str:
        verb = "would no longer be" if self._operations.dry_run else "is no longer"
        return f"'{change.name}' {verb} trusted, because its files are not those that you trusted."

    def _warnings_about(self, change: Change) -> list[str]:
        warnings = []
        if change.replaces and change.replaces.location != change.source.location:
            warnings.append(
                f"'{change.name}' from {shorten(change.source.location, 200)} replaces the skill of"
                f" that name from {shorten(change.replaces.location, 200)}."
            )
        if change.loses_trust:
            warnings.append(self._no_longer_trusted(change))
        return warnings

    def _is_trusted(self, digest: str) -> bool:
        answer = self._keeper.read().find(digest)
        return answer is not None and not answer.declined
