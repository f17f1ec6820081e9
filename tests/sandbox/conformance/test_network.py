"""No socket of a command reaches one outside. Every listener here is the test's own."""

import contextlib
import socket
import uuid

import pytest

from tests.support.backends import NO_NAMESPACES
from tests.support.boxes import printed


def heard(listener):
    with contextlib.suppress(BlockingIOError):
        if listener.type == socket.SOCK_DGRAM:
            return bool(listener.recv(1))
        listener.accept()[0].close()
        return True
    return False


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=lambda k: k.name)
@pytest.mark.parametrize("where", ["loopback", "path", "abstract"])
def test_cannot_reach_a_listener_outside(box, unconfined, monkeypatch, where, kind):
    monkeypatch.chdir(box.work)  # A socket's path must be short.
    family, address = {
        "loopback": (socket.AF_INET, ("127.0.0.1", 0)),
        "path": (socket.AF_UNIX, "../outside/socket"),
        "abstract": (socket.AF_UNIX, f"\0{uuid.uuid4()}"),
    }[where]
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        probe = f"""
            import socket
            client = socket.socket({family:d}, {kind:d})
            client.connect({listener.getsockname()!r})
            client.send(b"x")
        """
        box.python(probe)
        assert not heard(listener)
        printed(unconfined.python(probe))
        assert heard(listener)


def test_cannot_make_a_socket_of_a_family_that_is_not_confined(box):
    outcome = box.python("""
        import errno, socket
        for family in range(1, 46):
            try:
                socket.socket(family, socket.SOCK_DGRAM)
            except OSError as error:
                if error.errno == errno.EAFNOSUPPORT:
                    continue
            print(socket.AddressFamily(family).name)
    """)
    confined = {"AF_UNIX"}
    if box.has_namespaces:
        confined |= {"AF_INET", "AF_INET6", "AF_NETLINK"}
    assert set(printed(outcome).split()) <= confined


def test_a_local_server_works_or_the_hint_says_why_not(any_box):
    outcome = any_box.python("""
        import socket
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.socket().connect(server.getsockname())
    """)
    fails = any_box.name == NO_NAMESPACES
    assert (outcome.exit_code != 0, "no namespaces" in outcome.hint) == (fails, fails)
