"""Sends Skillyard the command's listening socket or notifier. See `intercept/handoff.py`."""

import _socket
import os
import struct

from .restrict import Ruleset, confine


def confine_and_hand_off(
    ruleset: Ruleset | None, seccomp: bytes, channel: int, address: tuple[str, int] | None
) -> None:
    # This calls getsockname, which under the filter would wait for a notifier that nobody has yet.
    sender = _socket.socket(fileno=channel)
    notifier = confine(ruleset, seccomp, with_notifier=address is None)
    fd = _listen(address) if address else notifier
    sender.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", fd))])
    sender.close()
    os.close(fd)  # A command that held its own notifier could answer itself.


def _listen(address: tuple[str, int]) -> int:
    listener = _socket.socket()
    listener.bind(address)
    listener.listen()
    return listener.detach()
