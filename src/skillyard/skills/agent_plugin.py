"""How a skill carries the files of its agent plugin, and where they lie when it runs. No I/O.

`add` copies the files that a plugin's skills share into the `.plugin` folder of each skill that
uses them, so a skill is still one folder with one digest. In there, an empty marker file stands at
the skill's "place": the path that its folder had in the plugin, such as `skills/pdf`.
"""

import posixpath
import re
from collections.abc import Collection, Iterable

MANIFEST = "plugin.json"
HOST_MANIFESTS = (f".claude-plugin/{MANIFEST}", f".codex-plugin/{MANIFEST}")
SHARED = ".plugin/"
SERVERS = f"{SHARED}.mcp.json"
"""All of the plugin's MCP servers, wherever it declared them."""
MARK = ".skill-is-here"
ROOT_VARIABLES = ("PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT", "CODEX_PLUGIN_ROOT")
DATA_VARIABLES = ("PLUGIN_DATA", "CLAUDE_PLUGIN_DATA")

_ROOT = rf"\$(?:\{{(?:{'|'.join(ROOT_VARIABLES)})\}}|{'|'.join(ROOT_VARIABLES)})/"
_PATH = (
    rf"(?:({_ROOT})|(?<![\w./$}}>~-])(?=\.\./|(?:\./)?(?:scripts|references|assets)/))"
    r"([\w./@+-]*[\w/])"
)


def place_of(files: Iterable[str]) -> str:
    """Return a skill's path in its plugin. Empty if it has no plugin, or is the plugin's root."""
    marks = (path for path in files if path.startswith(SHARED) and path.endswith(f"/{MARK}"))
    return posixpath.dirname(min(marks, default="").removeprefix(SHARED))


def session_folders(name: str, files: Iterable[str]) -> tuple[str, str]:
    """Return the paths of the plugin's folder and the skill's, in a session's `skills/`."""
    place = place_of(files)
    return (f"{name}+plugin", f"{name}+plugin/{place}") if place else (name, name)


def laid_out(files: Collection[str]) -> dict[str, str]:
    """Map each path from the plugin's root to the skill's file that belongs there."""
    if not (place := place_of(files)):
        return {path: path for path in files}
    shared = {path.removeprefix(SHARED): path for path in files if path.startswith(SHARED)}
    return {at: path for at, path in shared.items() if not at.startswith(f"{place}/")} | {
        f"{place}/{path}": path for path in files if not path.startswith(SHARED)
    }


def listed(files: Collection[str]) -> list[str]:
    """List the files as a command sees them from $SKILL_DIR: the skill's, then its plugin's."""
    if not (place := place_of(files)):
        return list(files)
    paths = [posixpath.relpath(f"/{at}", f"/{place}") for at in laid_out(files)]
    return sorted(paths, key=lambda path: path.startswith("../"))


def file_named(reference: str, files: Collection[str]) -> str | None:
    """Find the skill's file that a path means: from the skill's folder, or else the plugin's."""
    layout, inner = laid_out(files), re.sub(f"^{_ROOT}", "", reference)
    starts = (place_of(files), "") if inner == reference else ("",)
    paths = (posixpath.normpath(posixpath.join(start, inner)) for start in starts)
    return next((layout[path] for path in paths if path in layout), None)


def fill_root(text: str, root: str, files: Collection[str], file: str = "") -> str:
    """Make each path to one of the plugin's files absolute, in the text of the skill's `file`.

    Any other path stays as it is, since many skills are about how to write a plugin.
    """
    place = place_of(files)
    if not (place or "PLUGIN_ROOT" in text):
        return text
    layout = laid_out(files)
    known = {*layout, *map(posixpath.dirname, layout)}
    here = posixpath.dirname(next((at for at in layout if layout[at] == file), f"{place}/"))

    def resolve(match: re.Match[str]) -> str:
        for start in ("",) if match[1] else (here, place, ""):
            path = posixpath.normpath(posixpath.join(start, match[2]))
            if match[1] and path in known:
                return f"{root}/{match[2]}"
            if path in layout:
                is_shared = place and layout[path].startswith(SHARED)
                return f"{root}/{path}" if is_shared else match[0]
        return match[0]

    return re.sub(_PATH, resolve, text)
