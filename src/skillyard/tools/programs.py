"""Prepares two things that programs need: the time zone, and a usable LibreOffice profile."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from skillyard.core.events import ScheduleFired
from skillyard.core.fs.safe_dir import SafeDir

_PROFILES = (".config/libreoffice/4/user", "Library/Application Support/LibreOffice/4/user")
_MOST_SETTINGS_BYTES = 16 << 20


def time_zone(fired: ScheduleFired | None) -> dict[str, str]:
    """Return `TZ` for a run: its schedule's zone, or the user's. Without it, /etc says."""
    if fired:
        if offset := re.fullmatch(r"([+-])(\d\d):(\d\d)", fired.zone):
            sign, hours, minutes = offset.groups()
            west = "-" if sign == "+" else "+"  # POSIX counts the other way
            return {"TZ": f"<{sign}{hours}{minutes}>{west}{hours}:{minutes}"}
        return {"TZ": fired.zone}
    return {"TZ": os.environ["TZ"]} if "TZ" in os.environ else {}


def set_aside_unfinished_profile(home: Path) -> None:
    """Rename a LibreOffice profile whose first start failed. No command may be running.

    The next start would finish it by overwriting the macros that were put there meanwhile. A
    script that calls one then reports success, having done nothing.
    """
    files = SafeDir(home)
    for profile in _PROFILES:
        with suppress(OSError):
            was_begun = files.stat(f"{profile}/extensions/buildid")
            if was_begun and not _is_finished(files, profile):
                files.rename(profile, f"unfinished-{secrets.token_hex(4)}")


def _is_finished(files: SafeDir, profile: str) -> bool:
    try:
        with files.open(f"{profile}/registrymodifications.xcu") as settings:
            return b"ooSetupInstCompleted" in settings.read(_MOST_SETTINGS_BYTES)
    except FileNotFoundError:
        return False
