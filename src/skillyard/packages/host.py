"""Finds the user's fonts and browsers, and links them where a command's programs will look."""

import functools
import os
import re
from pathlib import Path

import msgspec
import platformdirs

_CHROME_FOR_MAC = "Google Chrome for Testing.app/Contents/MacOS/Google Chrome for Testing"
# Where versions of Playwright expect the program, inside a browser's folder.
_LAYOUTS = (
    *(f"chrome-headless-shell-{cpu}/chrome-headless-shell" for cpu in ("linux64", "linux-arm64")),
    *(f"chrome-headless-shell-mac-{cpu}/chrome-headless-shell" for cpu in ("x64", "arm64")),
    *(f"chrome-{system}/headless_shell" for system in ("linux", "mac")),
    *(f"chrome-{system}/chrome" for system in ("linux", "linux64", "linux-arm64")),
    *(f"chrome-mac-{cpu}/{_CHROME_FOR_MAC}" for cpu in ("x64", "arm64")),
    "chrome-mac/Chromium.app/Contents/MacOS/Chromium",
)
# Each version of Playwright wants one revision, and a command may run any version. 1.66 wants 1260.
_REVISIONS = range(1100, 1500)
_GOOGLE_CHROME = Path("/opt/google/chrome/chrome")
BROWSERS = (
    Path("/usr/bin/chromium"),
    Path("/usr/lib64/chromium-browser/chromium-browser"),  # Ubuntu's in /usr/bin only starts a snap
    _GOOGLE_CHROME,
    Path("/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"),
)


class Host(msgspec.Struct, frozen=True):
    """The fonts and browsers of this machine."""

    fonts: tuple[Path, ...]
    """The user's own folders of fonts."""
    downloads: tuple[Path, ...]
    """The browsers in Playwright's cache."""
    chromium: Path | None
    """The browser to use when Playwright asks for a revision that is not among the downloads."""

    @property
    def readable(self) -> tuple[Path, ...]:
        chrome = [_GOOGLE_CHROME.parent.resolve()] if self.chromium == _GOOGLE_CHROME else []
        return (*self.fonts, *self.downloads, *chrome)

    def variables(self, folder: Path) -> dict[str, str]:
        """Return the variables that lead to the links in `folder`."""
        variables = {}
        if self.fonts:  # fontconfig looks in the `fonts` of each
            variables["XDG_DATA_DIRS"] = f"{folder}/share:/usr/local/share:/usr/share"
        if self.chromium or self.downloads:
            variables["PLAYWRIGHT_BROWSERS_PATH"] = f"{folder}/browsers"
        return variables

    def link_into(self, folder: Path) -> None:
        links = {f"share/fonts/{number}": str(path) for number, path in enumerate(self.fonts)}
        if self.chromium:
            links |= {f"browsers/host/{layout}": str(self.chromium) for layout in _LAYOUTS}
            for name in ("chromium", "chromium_headless_shell"):
                links |= {f"browsers/{name}-{revision}": "host" for revision in _REVISIONS}
        links |= {f"browsers/{path.name}": str(path) for path in self.downloads}
        for parent in set(map(os.path.dirname, links)):
            os.makedirs(folder / parent, exist_ok=True)
        for name, target in links.items():
            os.symlink(target, f"{folder}/{name}")


@functools.cache
def find_host() -> Host:
    home = Path(os.path.expanduser("~"))
    fonts = (platformdirs.user_data_path("fonts"), home / ".fonts", home / "Library/Fonts")
    cache = os.environ.get("PLAYWRIGHT_BROWSERS_PATH", "")
    if not os.path.isabs(cache):
        cache = platformdirs.user_cache_dir("ms-playwright")
    # Not the whole cache: it also holds profiles, with the cookies of the user's sessions.
    complete = (marker.parent for marker in Path(cache).glob("*/INSTALLATION_COMPLETE"))
    downloads = _real_folders(*(each for each in complete if re.fullmatch(r"\w+-\d+", each.name)))
    downloaded = (each / layout for each in reversed(downloads) for layout in _LAYOUTS)
    chromium = next(filter(os.path.isfile, (*BROWSERS, *downloaded)), None)
    return Host(_real_folders(*fonts), downloads, chromium)


def _real_folders(*paths: Path) -> tuple[Path, ...]:
    """Leave out links, which may lead to a folder that holds much else."""
    folders = (path for path in paths if os.path.isdir(path) and not os.path.islink(path))
    return tuple(sorted({folder.resolve() for folder in folders}))
