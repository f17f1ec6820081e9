"""Keeps the host's paths out of the errors and warnings that go to a remote caller."""

import re
from pathlib import Path

from skillyard.core.paths import cache_dir, config_dir, data_dir
from skillyard.runtime.mcp_toolbox import McpToolbox

_FOLDERS = re.compile(r"""(?<![^\s'"`(=])/(?:[^\s/]+/)+""")


def told(toolbox: McpToolbox, text: str) -> str:
    """Of each absolute path, only the last part is left."""
    if toolbox.is_local:
        return text
    # These come first, since their names may have spaces, at which the pattern stops.
    known = [data_dir(), cache_dir(), config_dir(), Path.cwd(), Path.home()]
    known += [Path(each).absolute() for each in toolbox.yard.settings.skill_dirs or ()]
    for folder in sorted((str(each) for each in known if each.name), key=len, reverse=True):
        text = re.sub(rf"(?<![\w/]){re.escape(folder)}\b", "/host/folder", text)
    return _FOLDERS.sub("…/", text)
