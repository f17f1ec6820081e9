"""Plugins of a test's own, laid out as an installer leaves them.

A process keeps the plugins that it has loaded, so these tests start the command anew each time.
"""

import textwrap

import pytest
import tomlkit

from tests.support.rig import write_files

SHOUT = """
@tool(read_only=True)
def shout(text: str) -> str:
    return f"{text.upper()} from {__name__}"

plugin = Plugin(tools=[shout])
"""


class Site:
    """A folder on the command's PYTHONPATH."""

    def __init__(self, folder):
        self.folder = folder

    def install(self, plugin_id, code=SHOUT, *, package=None, text=None, **manifest):
        """`manifest` replaces keys of a sound one, or drops them with None; `text`, all of it."""
        package = package or f"{plugin_id}_package"
        sound = {"format": 1, "id": plugin_id, "version": "1.2", "host_api": 1}
        values = sound | {"capabilities": {"tools": ["shout"]}} | manifest
        toml = tomlkit.dumps({key: value for key, value in values.items() if value is not None})
        files = {
            "/__init__.py": f"open({str(self.folder / package)!r} + '.imported', 'w').close()",
            "/code.py": "from skillyard.plugin import *\n" + textwrap.dedent(code),
            "/skillyard-plugin.toml": text or toml,
            "-1.2.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n",
            "-1.2.dist-info/entry_points.txt": (
                f"[skillyard.plugins]\n{plugin_id} = {package}.code:plugin\n"
            ),
        }
        write_files(self.folder, {package + name: content for name, content in files.items()})
        return self.folder / package

    @property
    def imported(self):
        return {path.stem.removesuffix("_package") for path in self.folder.glob("*.imported")}


@pytest.fixture
def site(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    return Site(folder)


@pytest.fixture
def enabled(home):
    """Writes the setting itself, as for a plugin that broke after it was enabled."""
    return lambda *ids: (home / "config.toml").write_text(tomlkit.dumps({"plugins": ids}))
