"""Finds the packages that a skill's scripts import and none of its manifests declares. No I/O."""

import re
from collections.abc import Collection, Iterator

from skillyard.skills.front_matter import Note
from skillyard.skills.requirements import Import, Manifest, Read, declared, imported


def undeclared_imports(files: Collection[str], read: Read) -> Iterator[tuple[str, Note]]:
    """One note for each package, with the file that first imports it."""
    manifests = declared(files, read)
    for manifest in manifests:
        if manifest.error:
            message = f"Its dependencies cannot be read: {manifest.error}."
            yield manifest.file, Note("manifest_invalid", message, "Correct its syntax.")
    seen: set[tuple[str, str]] = set()
    for each in imported(files, read):
        if each.optional or (each.ecosystem, each.package) in seen:
            continue
        seen.add((each.ecosystem, each.package))
        if not any(_provides(manifest, each) for manifest in manifests):
            message = f"'{each.module}' is imported, and no manifest declares it."
            yield each.file, Note("import_undeclared", message, _fix(each), each.line)


def _provides(manifest: Manifest, needed: Import) -> bool:
    if manifest.ecosystem != needed.ecosystem:
        return False
    if manifest.error:  # one finding is enough
        return True
    names = [requirement.name for requirement in manifest.requirements]
    if needed.ecosystem == "node":
        return needed.package in names
    # Loosely, as `google` comes from google-auth and `cv2` from opencv-python-headless.
    wanted = (_bare(needed.module), _bare(needed.package))
    return any(part in _bare(name) for name in names for part in wanted)


def _bare(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())


def _fix(needed: Import) -> str:
    if needed.ecosystem == "node":
        return f"Add {needed.package} to the dependencies in package.json."
    return f"Add {needed.package} to requirements.txt, or to the script's `# /// script` block."
