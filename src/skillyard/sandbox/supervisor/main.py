"""The server: it sets a sandbox up, then forks a supervisor for each command.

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
from .command import SHRUGGED_OFF, report, supervise
from .descendants import children, kill_child
from .watch import Watch

HEADER = struct.Struct("=I")
"""The size of the message that follows. A message's descriptors come with its header."""


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, SHRUGGED_OFF)
    # Every command starts from this state, so it is made clean once.
    os.environ.clear()
    for number in (signal.SIGXFSZ, *SHRUGGED_OFF):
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
    """Fork a supervisor for each request, which is a Landlock ruleset and a command's streams."""
    channels: dict[int, int | None] = {}  # of each supervisor, by its pid
    rulesets: dict[bytes, int | None] = {}  # one can take milliseconds to make
    while True:
        if watch.sleep(None, 0) if watch else select.select([0], [], [])[0]:
            request, fds = receive(control)
            if not request:
                break
            try:
                if request not in rulesets:
                    rulesets[request] = restrict.make_ruleset(marshal.loads(request)[0])
                pid = fork_supervisor(fds, rulesets[request], by_group=watch is None)
            except OSError as error:
                report(fds[0], "error", str(error))
            else:
                channels[pid] = fds.pop(0) if watch else None
            for fd in fds:
                os.close(fd)
        reap(channels, watch)
    if watch:
        watch.end_everything(0)


def fork_supervisor(fds: list[int], ruleset: int | None, by_group: bool) -> int:
    if (pid := os.fork()) == 0:
        try:
            supervise(fds, ruleset, by_group)
        finally:
            os._exit(0)
    return pid


def reap(channels: dict[int, int | None], watch: Watch | None) -> None:
    """Collect the supervisors that have ended.

    On a kernel that lets a command stop or kill one, that ends all it watched, before its channel
    closes and so before Skillyard hears of it.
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


def receive(control: _socket.socket) -> tuple[bytes, list[int]]:
    """Read one message and its descriptors. It is empty once Skillyard is gone."""
    header, rights, _, _ = control.recvmsg(HEADER.size, _socket.CMSG_SPACE(16))
    fds = [fd for _, _, data in rights for (fd,) in struct.iter_unpack("i", data)]
    return header and control.recv(HEADER.unpack(header)[0], _socket.MSG_WAITALL), fds


def listen(address: tuple[str, int]) -> int:
    """Make the proxy's socket, in the sandbox's own network."""
    listener = _socket.socket()
    listener.bind(address)
    listener.listen()
    return listener.detach()
