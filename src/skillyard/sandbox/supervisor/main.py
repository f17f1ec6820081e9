"""The server: it sets a sandbox up, then forks a supervisor whenever Skillyard asks for one.

Standard input is a socket to Skillyard. When it reaches its end, Skillyard has closed the sandbox
or is dead, and everything is ended. The server never sees a command's words or variables.
"""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import _socket
import gc
import marshal
import os
import select
import struct

from . import namespaces, restrict
from .command import receive, report, supervise
from .descendants import children, kill_child
from .watch import Watch

BLOCKED_SIGNALS = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
"""We must outlive the commands, whatever a `pkill python` or a closing terminal sends us."""


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, BLOCKED_SIGNALS)
    # Every command starts from this state, so it is made clean once.
    os.environ.clear()
    for number in (signal.SIGXFSZ, *BLOCKED_SIGNALS):
        signal.signal(number, signal.SIG_DFL)
    control = _socket.socket(fileno=0)
    setup = marshal.loads(receive(control)[0])
    if setup["root"]:
        namespaces.enter(setup["root"])
    if setup["can_mount"] and os.geteuid() == 0:
        namespaces.protect_devices()
    handed = [listen(setup["proxy"])] if setup["proxy"] else []
    if not setup["by_group"]:
        handed += restrict.confine_server(setup["seccomp"], setup["notifier"])
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack(f"{len(handed)}i", *handed))
    control.sendmsg([b"!"], [rights] if handed else [])
    for fd in handed:
        os.close(fd)  # A command that held its own notifier could answer itself.
    gc.disable()  # A collection in a fork would copy every page.
    serve(control, None if setup["by_group"] else Watch())
    os._exit(0)


def serve(control: _socket.socket, watch: Watch | None) -> None:
    """Fork a supervisor for each request, which has a Landlock ruleset, mounts and a channel."""
    channels: dict[int, int | None] = {}  # by each supervisor's pid
    rulesets: dict[bytes, int | None] = {}  # by request: one can take milliseconds to make
    while True:
        if watch.sleep(None, 0) if watch else select.select([0], [], [])[0]:
            request, fds = receive(control)
            if not request:
                break
            (wanted, mounts, _), (channel,) = marshal.loads(request), fds
            try:
                if request not in rulesets:
                    rulesets[request] = restrict.make_ruleset(wanted)
                pid = fork_supervisor(channel, rulesets[request], mounts, by_group=watch is None)
            except OSError as error:
                report(channel, "error", str(error))
                os.close(channel)
            else:
                channels[pid] = channel if watch else None
                if not watch:  # With no subreaper, `reap` has nothing to end before it closes.
                    os.close(channel)
        reap(channels, watch)
    if watch:
        watch.end_everything(0)


def fork_supervisor(
    channel: int, ruleset: int | None, mounts: list[namespaces.Mount], by_group: bool
) -> int:
    if pid := os.fork():
        return pid
    try:
        signal.set_wakeup_fd(-1)
        nothing = os.open(os.devnull, os.O_WRONLY)
        keep_only([channel, nothing, nothing, *([ruleset] if ruleset else [])])
        supervise(_socket.socket(fileno=0), 3 if ruleset else None, mounts, by_group)
    finally:
        os._exit(0)


def keep_only(fds: list[int]) -> None:
    """Renumber these descriptors from 0, to be closed by exec, and close all the others."""
    spare = max(fds) + len(fds)
    for number, fd in enumerate([os.dup2(fd, spare + at) for at, fd in enumerate(fds)]):
        os.dup2(fd, number, inheritable=False)
    os.closerange(len(fds), os.sysconf("SC_OPEN_MAX"))


def reap(channels: dict[int, int | None], watch: Watch | None) -> None:
    """Collect the supervisors that have ended.

    Before Linux 6.12, a command can stop or kill its supervisor. The command's processes then
    become our children. We kill them before we close that channel, so they are gone by the time
    that Skillyard learns of it.
    """
    for pid in list(channels):
        reaped, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if reaped and os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGKILL)
        elif reaped:
            channel = channels.pop(pid)
            while watch and status and (orphans := set(children(os.getpid())) - set(channels)):
                for orphan in orphans:
                    kill_child(orphan)
                    os.waitpid(orphan, 0)
            if channel:
                os.close(channel)


def listen(address: tuple[str, int]) -> int:
    """Make the proxy's socket, in the sandbox's own network."""
    listener = _socket.socket()
    listener.bind(address)
    listener.listen()
    return listener.detach()
