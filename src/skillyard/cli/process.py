"""Sets up a process of our own, which may come to hold hundreds of runs at once."""

import gc
import resource
from contextlib import suppress


def make_room() -> None:
    """A host that embeds Skillyard decides these itself."""
    with suppress(ValueError, OSError):  # each run holds a few locks and sockets
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # By default a fifth of a busy server's time goes to collections that find next to nothing.
    gc.set_threshold(50_000, 20, 20)
