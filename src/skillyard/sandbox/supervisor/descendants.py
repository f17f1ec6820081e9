"""Lists the processes below this one, and kills its children with no risk from a reused pid."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` without its enums
import os

KERNEL_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


def children(pid: int) -> list[int]:
    if not KERNEL_LISTS_CHILDREN:
        everyone = (int(entry) for entry in os.listdir("/proc") if entry.isdigit())
        return [other for other in everyone if _status(other).get("PPid") == str(pid)]
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    lists = (_read(f"/proc/{pid}/task/{thread}/children") for thread in threads)
    return [int(child) for listed in lists for child in listed.split()]


def own_children() -> set[int]:
    """List this process's children. It has one thread, so this is quicker than `children`."""
    if not KERNEL_LISTS_CHILDREN:
        return set(children(os.getpid()))
    fd, listed = os.open("/proc/thread-self/children", os.O_RDONLY), b""
    while chunk := os.read(fd, 4096):
        listed += chunk
    os.close(fd)
    return set(map(int, listed.split()))


def descendants() -> list[int]:
    """List the processes below us. Never kill by this list: a pid may have been reused."""
    found = children(os.getpid())
    for pid in found:
        found.extend(children(pid))
    return list(dict.fromkeys(found))


def name_of(pid: int) -> str:
    """Return a process's name, or "" if it has ended."""
    status = _status(pid)
    return "" if status.get("State", "Z").startswith("Z") else status["Name"]


def kill_child(pid: int) -> None:
    """Kill a child of ours, and the group that it leads or led.

    Until we reap a child, its number can name no other process or group. Killing the group is
    atomic, so it stops a command that forks faster than we can list it.
    """
    for kill in (os.killpg, os.kill):
        try:
            kill(pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            continue


def _status(pid: int) -> dict[str, str]:
    lines = (line.partition(":\t") for line in _read(f"/proc/{pid}/status").split("\n"))
    return {key: value for key, _, value in lines}


def _read(path: str) -> str:
    """Read a file of /proc, or return "" if its process is gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
