"""Works out what trusting a skill would give it, and spells the command that does so."""

import os
import re
import shlex
from collections.abc import Iterable

import msgspec

from skillyard.core.errors import SkillyardError, bad_input
from skillyard.core.mcp import Server, filled
from skillyard.core.needs import Need
from skillyard.core.plugins import PluginManifest, manifests
from skillyard.core.settings import Settings
from skillyard.core.trust import Trust
from skillyard.models.providers import PROVIDERS, Provider
from skillyard.packages.wanted import bare_name, package_of
from skillyard.sandbox.proxy.hosts import as_address, is_local, is_public, parse_pattern
from skillyard.skills import discovery

_OWN_KEYS = ("SKILLYARD_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
# These may hold the password of Skillyard's database, bucket, package index or proxy.
_OWN_SETTINGS = re.compile(r"(?i)(SKILLYARD|UV|PIP|NPM_CONFIG)_.*|.*_PROXY|AWS_ACCESS_KEY_ID")
_FLAGS = {"host": "--allow-host", "secret": "--secret"}


class TrustRequest(msgspec.Struct, frozen=True):
    """What one skill asks of the user."""

    name: str
    digest: str
    folder: str
    needs: tuple[Need, ...]
    """What trusting it gives."""
    withheld: tuple[Need, ...]
    """The hosts and secrets that it gets only if the user names them."""
    reason: str = ""
    """Set if it asks only to install a large package. A yes then approves just that package."""

    @classmethod
    def of(
        cls, name: str, digest: str, folder: str, needs: Iterable[Need], settings: Settings
    ) -> "TrustRequest":
        distinct: dict[tuple[str, str], Need] = {}
        for need in needs:
            if need.kind != "mcp" or need.server:  # only the user can describe the others
                for each in (need, *withheld_from(need, settings)):
                    distinct.setdefault((each.kind, each.value), each)
        # A need with no file is a host that was refused, which a model may have chosen.
        given = tuple(n for n in distinct.values() if n.file and is_inferred(n, settings))
        withheld = tuple(each for each in distinct.values() if each not in given)
        return cls(name, digest, folder, given, withheld)

    def answered(self, yes: bool) -> Trust:
        """Return the record of the user's answer, for the trust store."""
        needs = self.needs if yes else ()

        def values(kind: str) -> tuple[str, ...]:
            return tuple(each.value for each in needs if each.kind == kind)

        return Trust(
            name=self.name,
            digest=self.digest,
            folder=os.path.realpath(self.folder),
            allow_hosts=values("host"),
            secrets=values("secret"),
            approved=tuple(map(bare_name, filter(None, map(package_of, needs)))),
            servers={each.value: each.server.fingerprint for each in needs if each.server},
            declined=not yes,
        )


def own_keys(settings: Settings) -> list[str]:
    """Name the variables that hold Skillyard's own credentials."""
    holders: list[Provider | PluginManifest] = [*PROVIDERS.values(), *manifests(settings.plugins)]
    names = [name for holder in holders for name in holder.key_variables]
    return [*names, *filter(None, [settings.api_key_env, *_OWN_KEYS])]


def is_inferred(need: Need, settings: Settings) -> bool:
    """Whether trusting a skill grants this need, without the user having to name it."""
    if need.kind == "secret":
        return need.value not in own_keys(settings) and not _OWN_SETTINGS.fullmatch(need.value)
    if need.kind != "host":
        return True
    try:
        host = parse_pattern(need.value).host
    except SkillyardError:
        return False
    address = as_address(host)
    return is_public(address) if address else not ("*" in host or is_local(host))


def _host_of(url: str) -> str:
    """Return the host that a server's URL names here. Empty if a variable in it is unset."""
    found = re.match(r"(?i)https?://(?:[^/?#]*@)?([^/?#$]+)(?:[/?#]|$)", filled(url, os.environ))
    return found[1] if found else ""


def withheld_from(need: Need, settings: Settings) -> list[Need]:
    """List the hosts and secrets that a skill's MCP server gets only if the user names them."""
    if not need.server:
        return []
    parts = [Need("secret", name, need.file, need.line) for name in need.server.variables]
    parts.append(Need("host", _host_of(need.server.url), need.file, need.line))
    return [each for each in parts if each.value and not is_inferred(each, settings)]


def not_granted(need: Need, answers: Iterable[Trust], given: Settings) -> list[Need]:
    """List what the user must still grant before a skill's MCP server may be used."""
    marks = [each.servers.get(need.value) for each in answers]
    is_trusted = need.server and need.server.fingerprint in marks
    unmet = [each for each in withheld_from(need, given) if not is_met(each, given)]
    return unmet if is_trusted else [need, *unmet]


def granted_server(
    skill: str, folder: str, need: Need, answers: Iterable[Trust], given: Settings
) -> Server:
    """Return the MCP server that a skill describes, with its hosts. Raises unless it is trusted."""
    if not need.server:
        message = f"The skill '{skill}' needs the MCP server '{need.value}', which is not set."
        fix = f"The user can add it: {add_command(need.value)}"
        raise bad_input("mcp_server_not_found", message, fix)
    if lacking := not_granted(need, answers, given):
        message = f"The MCP server '{need.value}' of the skill '{skill}' is not trusted."
        fix = f"The user can allow it: {trust_command(skill, folder, lacking)}"
        raise bad_input("mcp_server_untrusted", message, fix)
    own = filter(None, [_host_of(need.server.url)])
    return msgspec.structs.replace(need.server, skill=skill, allow_hosts=(*given.allow_hosts, *own))


def is_met(need: Need, grants: Settings) -> bool:
    """Whether `grants` give a host or a secret, or have an MCP server of the user's own."""
    if need.kind == "mcp":
        return need.value in grants.mcp_servers
    if need.kind == "secret":
        return need.value in (*grants.secrets, *(each.partition("=")[0] for each in grants.env))
    try:
        wanted = parse_pattern(need.value)
    except SkillyardError:
        return False
    patterns = map(parse_pattern, grants.allow_hosts)
    return any(each.covers(wanted.host, wanted.port or 443) for each in patterns)


def trust_command(name: str, folder: str, named: Iterable[Need] = ()) -> str:
    """Spell the command that trusts a skill, with these hosts and secrets beyond what is found."""
    words = ["skillyard", "trust", name]
    if folder and not any(folder.startswith(f"{root}/") for root in discovery.roots(None)):
        words += ["--skills-dir", os.path.relpath(folder)]
    flags = (word for n in named if n.kind in _FLAGS for word in (_FLAGS[n.kind], n.value))
    return shlex.join([*words, *flags])


def add_command(server: str) -> str:
    return f"skillyard mcp add {shlex.quote(server)} URL"
