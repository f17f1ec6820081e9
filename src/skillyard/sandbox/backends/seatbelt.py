"""The Seatbelt backend, for macOS. It is untested, and used only if the canary check passes."""

import os
import platform
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ClassVar

import msgspec

from skillyard.sandbox.backends import Candidate, Unusable
from skillyard.sandbox.launch import GROUP_ONLY, GROUP_ONLY_WARNING, Confinement, Launch
from skillyard.sandbox.policy import Enforcement, Policy
from skillyard.sandbox.process import Server, Supervised
from skillyard.sandbox.proxy.hosts import PROXY_HOST, proxy_variables
from skillyard.sandbox.readable import System, is_within, system

PROGRAM = "/usr/bin/sandbox-exec"

_SYSTEM_FOLDERS = (
    # Not all of /System: /System/Volumes/Data is another way to every home folder.
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer/CommandLineTools", "/Applications"),
    *("/Library/Fonts", "/Library/Frameworks"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
    *(f"/opt/homebrew/{part}" for part in ("bin", "Caskroom", "Cellar", "lib", "opt", "share")),
    # Not all of Homebrew's etc, where servers keep their passwords and OpenSSL its private keys.
    *(f"/opt/homebrew/etc/{part}" for part in ("ca-certificates", "fonts")),
    *(f"/opt/homebrew/etc/openssl@3/{part}" for part in ("openssl.cnf", "cert.pem", "certs")),
)

_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow mach-lookup (global-name "com.apple.fonts") (global-name "com.apple.FontObjectsServer"))
(allow system-socket (socket-domain AF_UNIX))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
(allow pseudo-tty)
(allow file-read* file-write* file-ioctl (literal "/dev/ptmx"))
(allow file-read* file-write* file-ioctl
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
"""Only a terminal that the command made itself has that extension, so the user's stay closed."""


class Profile(msgspec.Struct, frozen=True):
    """A Seatbelt profile. Paths are parameters and not text, so no file's name can add a rule."""

    text: str
    parameters: dict[str, Path]

    def arguments(self) -> list[str]:
        return ["-p", self.text, *(f"-D{name}={path}" for name, path in self.parameters.items())]


class Seatbelt(Supervised, frozen=True):
    name: ClassVar[str] = "seatbelt"
    program: str
    proxy_port: int | None = None

    def enforcement(self, policy: Policy) -> Enforcement:
        # sysctl gives away the arguments and variables of the user's other processes.
        open_to_it = ("file_metadata", "environment", "process_list", "shared_memory", "privileges")
        warning = (
            "The Seatbelt sandbox is untested: only a check of reads and writes vouches for it."
        )
        return Enforcement.without((*open_to_it, *GROUP_ONLY), [warning, GROUP_ONLY_WARNING])

    def launch(self, policy: Policy) -> Launch:
        return Launch(by_group=True)

    @asynccontextmanager
    async def open(self, policy: Policy) -> AsyncIterator[Server]:
        """Open a sandbox. It has no network of its own, so the proxy is on the host's loopback."""
        if not policy.hosts:
            async with super().open(policy) as server:
                yield server
            return
        with socket.create_server((PROXY_HOST, 0)) as listener:
            proxied = Seatbelt(self.program, listener.getsockname()[1])
            async with Supervised.open(proxied, policy) as server:
                server.serve(listener.detach())
                yield server

    def confinement(self, policy: Policy) -> Confinement:
        profile = compile_profile(policy, system(), self.proxy_port)
        # Through a shell, so that a missing program gives 127 and not a status of sandbox-exec's.
        prefix: tuple[str, ...] = (
            self.program,
            *profile.arguments(),
            "/bin/sh",
            "-c",
            'exec "$@"',
            "sh",
        )
        if port := self.proxy_port:
            variables = proxy_variables(policy.hosts, has_own_loopback=False, port=port)
            prefix = ("/usr/bin/env", *map("=".join, variables.items()), *prefix)
        return Confinement(prefix=prefix)


def compile_profile(policy: Policy, system: System, proxy_port: int | None = None) -> Profile:
    """Build the profile for a policy. Of the rules that match, the last one wins."""
    writable = (*policy.writable, policy.tmp)
    readable = (*map(Path, _SYSTEM_FOLDERS), *system.folders, *policy.readable, *writable)
    # Seatbelt sees real paths, and /etc is a link.
    public = [Path("/private", *path.parts[1:]) for path in system.public]
    # To move a folder would take what is protected in it out from under its rule.
    guarded = (*policy.protected, *policy.masked)
    pinned = sorted({*writable, *(up for path in guarded for up in path.parents)})
    inside_protected = [path for path in writable if is_within(path.parent, policy.protected)]
    inside_hidden = [path for path in readable if is_within(path, policy.hidden)]
    rules = (
        ("allow file-read* file-map-executable", "(subpath {})", (*readable, *public)),
        ("deny file-read-data", "(subpath {})", policy.hidden),
        ("allow file-read-data", "(subpath {})", inside_hidden),
        ("allow file-write*", "(subpath {})", writable),
        ("allow network-bind network-inbound", "(local unix-socket (subpath {}))", writable),
        ("allow network-outbound", "(remote unix-socket (subpath {}))", writable),
        ("deny file-write*", "(subpath {})", (*policy.protected, *policy.read_only)),
        ("allow file-write*", "(subpath {})", inside_protected),
        ("deny file-read-data file-write* file-link", "(subpath {})", policy.masked),
        ("deny file-write-unlink", "(literal {})", pinned),
    )
    names: dict[Path, str] = {}
    text = _BASE
    if proxy_port:
        text += f'(allow network-outbound (remote ip "localhost:{proxy_port}"))\n'
    for rule, form, paths in rules:
        for path in paths:  # A rule to each path: one with no filter would match everything.
            name = names.setdefault(path, f"PATH_{len(names)}")
            parameter = f'(param "{name}")'
            text += f"({rule} {form.format(parameter)})\n"
    return Profile(text, {name: path for path, name in names.items()})


def find() -> list[Candidate]:
    fix = "Run it outside any other sandbox, since Seatbelt does not nest, or in a Linux container."
    if not os.path.exists(PROGRAM):
        raise Unusable(f"{PROGRAM} is missing", "Run it in a Linux container.")
    return [Candidate(Seatbelt(PROGRAM), f"macOS {platform.mac_ver()[0]}", fix)]
