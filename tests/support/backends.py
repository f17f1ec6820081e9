"""The sandbox backends as pytest parameters, each skipped where it does not work."""

import asyncio

import pytest

from skillyard.core.errors import SkillyardError
from skillyard.sandbox.backends import landlock
from skillyard.sandbox.select import select_sandbox


def _backend(name):
    try:
        asyncio.run(select_sandbox(name))
    except SkillyardError as error:
        return pytest.param(name, marks=pytest.mark.skip(reason=error.message))
    return pytest.param(name)


LINUX_BACKENDS = [_backend("bubblewrap"), _backend("landlock")]
NO_NAMESPACES = "landlock-alone"
SET_UPS = [*LINUX_BACKENDS, pytest.param(NO_NAMESPACES, marks=LINUX_BACKENDS[1].marks)]


def backend(name):
    """Also Landlock as it is on a machine that refuses namespaces."""
    if name == NO_NAMESPACES:
        return landlock.find()[1].sandbox
    return asyncio.run(select_sandbox(name))
