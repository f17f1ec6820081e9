"""A command on a pseudo-terminal of its own, to type at and to read from."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

PATIENCE_S = 120
# A terminal turns Ctrl-C into a signal only for the session that it controls.
_LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\r")


class Screen:
    """`raw` is all that the command has written, and `text` that without its sequences."""

    def __init__(self, command):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (24, 100))
        self._process = subprocess.Popen(
            [sys.executable, "-c", _LOGIN, *command],
            stdin=slave,
            env=os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"},
        )
        os.close(slave)
        self._bytes, self._seen = b"", 0

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        return _SEQUENCE.sub("", self.raw)

    def expect(self, text):
        """Wait for `text`, after whatever was expected last."""
        while (at := self.text.find(text, self._seen)) < 0:
            assert self._read(), f"It ended without {text!r}:\n{self.text}"
        self._seen = at + len(text)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def interrupt(self):
        """Ctrl-C, once it sleeps: Python's `input` misses one between its prompt and its read."""
        stat = Path(f"/proc/{self._process.pid}/stat")
        while stat.exists() and stat.read_text().rpartition(")")[2].split()[0] == "R":
            time.sleep(0.01)
        self.press("\x03")

    def finish(self):
        while self._read():
            pass
        return self._process.wait(PATIENCE_S)

    def _read(self):
        assert select.select([self._master], [], [], PATIENCE_S)[0], f"Stuck at:\n{self.text}"
        chunk = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            chunk = os.read(self._master, 1 << 16)
        self._bytes += chunk
        return bool(chunk)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        os.close(self._master)
