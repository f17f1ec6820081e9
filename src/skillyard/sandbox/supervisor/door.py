"""Hands Skillyard the descriptor by which it serves the command. `sandbox/door.py` receives it."""

import _socket
import os
import struct


def listen(address: tuple[str, int]) -> int:
    listener = _socket.socket()
    listener.bind(address)
    listener.listen()
    return listener.detach()


def hand_over(door: int, fd: int) -> None:
    """Closes both: a command that held its own notifier could answer itself."""
    sender = _socket.socket(fileno=door)
    sender.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", fd))])
    sender.close()
    os.close(fd)
