"""Enters new namespaces and mounts a file system in them, as bubblewrap would."""

import _socket
import os
import stat
import struct

from .restrict import call, prctl

# From linux/sched.h, mount.h, fcntl.h, sockios.h and prctl.h. The same on x86_64 and aarch64.
NEWNS, NEWCGROUP, NEWIPC, NEWUSER, NEWPID, NEWNET = (1 << n for n in (17, 25, 27, 28, 29, 30))
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REC, MS_PRIVATE, MNT_DETACH = 2, 4, 8, 1 << 14, 1 << 18, 2
OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH = 1, 4
AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = -100, 0x1000, 0x8000
READ_ONLY, NO_SUID, NO_DEVICES = 1, 2, 4
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
PR_SET_PDEATHSIG, SIGKILL = 1, 9
PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}

Mount = tuple[str, bytes, bytes]
"""`mounts.Mount`, as it arrives: a kind, a source and a target."""

ATTRIBUTES = {
    "read": READ_ONLY | NO_SUID | NO_DEVICES,
    "write": NO_SUID | NO_DEVICES,
    "device": NO_SUID,
    "proc": READ_ONLY,  # Root needs no capability to write to /proc/sys.
}
DEVICES = (b"null", b"zero", b"full", b"random", b"urandom", b"tty")
DEVICE_LINKS = {
    b"ptmx": b"pts/ptmx",
    b"fd": b"/proc/self/fd",
    b"stdin": b"fd/0",
    b"stdout": b"fd/1",
    b"stderr": b"fd/2",
}


def enter(mounts: list[Mount]) -> None:
    """Enter new namespaces, in which only `mounts` exist. It returns in a child, which is pid 1."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", NEWUSER | NEWNS | NEWPID | NEWNET | NEWIPC | NEWCGROUP)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())
    if first := os.fork():
        os.close(0)
        os.waitpid(first, 0)
        os._exit(0)
    prctl(PR_SET_PDEATHSIG, SIGKILL)
    any_socket = _socket.socket()
    call("ioctl", any_socket.fileno(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    any_socket.close()

    call("mount", 0, b"/", 0, MS_REC | MS_PRIVATE, 0)
    call("mount", b"proc", b"/proc", b"proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, 0)
    call("mount", b"devpts", b"/dev/pts", b"devpts", MS_NOSUID, b"newinstance,ptmxmode=666")
    mounts = [each for mount in mounts for each in (_dev() if mount[0] == "dev" else [mount])]
    sources = [_take(kind, source) for kind, source, _ in mounts]
    _mount_empty(b"/dev")  # The new root. Any existing folder would do as its mount point.
    os.chdir("/dev")
    call("syscall", PIVOT_ROOT[os.uname().machine], b".", b".")
    call("umount2", b".", MNT_DETACH)
    _attach(mounts, sources)
    _set_attributes(AT_FDCWD, b"/", 0, READ_ONLY)


def protect_devices() -> None:
    """Keep root from changing the mode of the host's devices. They can still be written to."""
    for name in DEVICES:
        if os.path.exists(b"/dev/" + name):
            _set_attributes(AT_FDCWD, b"/dev/" + name, 0, READ_ONLY)


def narrow(mounts: list[Mount]) -> None:
    """Change the mounts for this process and its descendants alone."""
    call("unshare", NEWNS)
    _attach(mounts, [_take(kind, source) for kind, source, _ in mounts])


def _dev() -> list[Mount]:
    return [
        ("empty", b"", b"/dev"),
        ("scratch", b"", b"/dev/shm"),
        *(("device", b"/dev/" + name, b"/dev/" + name) for name in (*DEVICES, b"pts")),
        *(("link", target, b"/dev/" + name) for name, target in DEVICE_LINKS.items()),
    ]


def _take(kind: str, source: bytes) -> int | None:
    """Copy the mounts at `source`, to be attached once it can no longer be reached."""
    if kind not in ATTRIBUTES or (kind != "write" and not os.path.exists(source)):
        return None
    tree = call("syscall", OPEN_TREE, AT_FDCWD, source, OPEN_TREE_CLONE | AT_RECURSIVE)
    _set_attributes(tree, b"", AT_EMPTY_PATH | AT_RECURSIVE, ATTRIBUTES[kind])
    return tree


def _attach(mounts: list[Mount], sources: list[int | None]) -> None:
    """Mount each in turn. A link planted on the way to a target leads only to earlier mounts."""
    for (kind, source, target), tree in zip(mounts, sources, strict=True):
        if kind == "link":
            os.symlink(source, target)
        elif kind in ("empty", "scratch"):
            os.makedirs(target, exist_ok=True)
            _mount_empty(target)
        elif tree is not None:
            if stat.S_ISDIR(os.fstat(tree).st_mode):
                os.makedirs(target, exist_ok=True)
            elif not os.path.lexists(target):
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.mknod(target)
            call("syscall", MOVE_MOUNT, tree, b"", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH)
            os.close(tree)
    for kind, _, target in mounts:
        if kind == "empty":
            _set_attributes(AT_FDCWD, target, 0, READ_ONLY)


def _mount_empty(target: bytes) -> None:
    call("mount", b"tmpfs", target, b"tmpfs", MS_NOSUID | MS_NODEV, b"mode=755")


def _set_attributes(fd: int, path: bytes, flags: int, attributes: int) -> None:
    change = struct.pack("4Q", attributes, 0, 0, 0)
    call("syscall", MOUNT_SETATTR, fd, path, flags, change, len(change))
