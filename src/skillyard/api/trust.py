"""`Skillyard.trust`: the hosts, secrets and packages that individual skills are given."""

import builtins
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from skillyard.admin.review import review_skill
from skillyard.core.errors import bad_input
from skillyard.core.settings import Grants, Settings
from skillyard.core.trust import Trust, TrustKeeper, TrustStore
from skillyard.packages.names import check_packages
from skillyard.runtime.inputs import listed
from skillyard.sandbox.proxy.hosts import check_hosts
from skillyard.skills import lock
from skillyard.skills.catalog import scan
from skillyard.skills.snapshot import Snapshot, contents_of
from skillyard.tools.environment import check_variables
from skillyard.tools.trust_request import TrustRequest


class Trusts:
    """Gives individual skills the hosts, secrets and packages that they ask for.

    No method asks for confirmation. To get it, show a person what `request` returns, and then pass
    that to `grant`.
    """

    def __init__(self, settings: Settings, keeper: TrustKeeper) -> None:
        self._settings, self._keeper = settings, keeper

    def list(self) -> builtins.list[Trust]:
        """List the trusted skills, and what each was given."""
        trusted = (each for each in self._keeper.read().skills if not each.declined)
        return sorted(trusted, key=lambda each: (each.name, each.folder))

    def request(self, name: str) -> TrustRequest:
        """Return what a skill asks for, as its files are now."""
        settings = self._settings
        entry = scan(settings.skill_dirs, settings.limits).require(name)
        files = contents_of(folder := Path(entry.path), settings.limits, left_out=[])
        lock.verify(folder, Snapshot.of(files))
        review = review_skill(entry.name, files, settings, self._keeper.read(), folder)
        kinds = ("host", "secret", "mcp")
        needs = (each.need for each in review.needs if each.kind in kinds or each in review.wanted)
        return TrustRequest.of(review.name, review.digest, entry.path, needs, settings)

    def grant(
        self,
        skill: str | TrustRequest,
        *,
        allow_hosts: Sequence[str] = (),
        secrets: Sequence[str] = (),
        env: Sequence[str] = (),
        packages: Sequence[str] = (),
        editing: bool = False,
    ) -> Trust:
        """Trust a skill with what it asks for, and with anything named here.

        What it was given before stays. The trust ends when the skill's files change, unless
        `editing` binds it to the skill's folder instead.
        """
        request = self.request(skill) if isinstance(skill, str) else skill
        given = Grants(*(tuple(listed(each)) for each in (allow_hosts, env, secrets, packages)))
        check_hosts(given.allow_hosts)
        check_packages(given.packages)
        check_variables(given)
        is_installed = lock.is_installed(Path(request.folder))
        if editing and is_installed:
            message = f"'{request.name}' was installed by `add`, so an update would keep its trust."
            raise bad_input("trust_invalid", message, "Leave out --editing.")
        new = replace(request.answered(yes=True).with_grants(given), editing=editing)

        def add(store: TrustStore) -> Trust:
            answer = new
            if had := store.find(new.digest or "", "" if is_installed else new.folder):
                approved = tuple(dict.fromkeys(had.approved + new.approved))
                answer = replace(new, approved=approved, editing=editing or had.editing)
                answer = answer.with_grants(had)
            store.put(answer)
            return answer

        return self._keeper.change(add)

    def decline(self, request: TrustRequest) -> None:
        """Remember a refusal, so that no run asks again. Any trust that the skill has is kept."""

        def remember(store: TrustStore) -> None:
            if not store.find(request.digest, os.path.realpath(request.folder)):
                store.put(request.answered(yes=False))

        self._keeper.change(remember)

    def revoke(self, *names: str) -> builtins.list[Trust]:
        """Take all trust from the skills with these names, and return what they had."""
        catalog = scan(self._settings.skill_dirs, self._settings.limits)
        known = {each.name for each in self._keeper.read().skills}
        exact = {name if name in known else catalog.require(name).name for name in names}
        return self._keeper.change(lambda store: store.revoke(exact))
