"""Writes a new skill that already works, for its author to turn into their own."""

import os
import unicodedata
from pathlib import Path

import msgspec
import yaml

from skillyard.core.errors import bad_input
from skillyard.core.fs.safe_dir import remove_tree
from skillyard.core.text import shorten
from skillyard.skills.authoring.specification import NAME_RULE, is_valid_name, nearest_valid_name

_SKILL_MD = """\
---
{name_field}
description: Count the lines and words of text files. Use when the user asks how long a file is.
---

# {name}

<!--
Make this skill your own, then delete this comment.

A model chooses a skill by its description alone: say what it does and when to use it, in the
words that a user would type. Below, write the steps. Put exact work in scripts/, and long
background in references/, with a link from here that says when to read it. Rewrite the cases in
evals/ too: `skillyard eval run {name}` then tells whether the skill helps.
-->

## Steps

1. Run this, with the user's files in place of FILE:

   ```bash
   python scripts/main.py FILE...
   ```

2. If it fails, tell the user what it printed. Do not guess the figures.
3. Answer with one line for each file.

## Example

Asked "How long is notes.txt?", answer "notes.txt has 12 lines and 85 words."
"""

_SCRIPT = '''\
#!/usr/bin/env python3
# /// script
# dependencies = []
# ///
"""Count the lines and words of text files."""

import argparse
import sys
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", metavar="FILE", nargs="*", type=Path)
    files = parser.parse_args().files
    if not files:
        parser.print_help()
    for file in files:
        try:
            text = file.read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            sys.exit(f"Cannot read {file}: {error.strerror}. Check the path.")
        print(f"{file}: lines {len(text.splitlines())}, words {len(text.split())}")


if __name__ == "__main__":
    main()
'''

_CASES = r"""{
  "skill_name": "NAME",
  "evals": [
    {
      "id": "words",
      "prompt": "How many words has notes.txt?",
      "files": ["evals/files/notes.txt"],
      "assertions": [
        {"text": "It says 13", "type": "contains_pattern", "pattern": "(?i)\\b(13|thirteen)\\b"}
      ]
    }
  ]
}
"""
_NOTES = "Call the printer about the posters.\nBook a room for Friday at noon.\n"


class NewSkill(msgspec.Struct, frozen=True):
    name: str
    path: str
    files: list[str]


def start(name: str, parent: Path) -> NewSkill:
    """Write a new skill in a folder of that name, under `parent`."""
    name = unicodedata.normalize("NFKC", name)
    if not is_valid_name(name):
        message = f"The name {shorten(name, 80)!r} is not {NAME_RULE}."
        raise bad_input("name_invalid", message, f"Try '{nearest_valid_name(name)}'.")
    # Dumped, so that a name like `no` or `123` is quoted for readers that give YAML types.
    name_field = yaml.safe_dump({"name": name}, allow_unicode=True).strip()
    files = {
        "SKILL.md": _SKILL_MD.format(name=name, name_field=name_field),
        "scripts/main.py": _SCRIPT,
        "evals/evals.json": _CASES.replace("NAME", name),
        "evals/files/notes.txt": _NOTES,
    }
    folder = Path(os.path.abspath(parent / name))
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        folder.mkdir()
    except FileExistsError:
        fix = "Choose another name, or another folder to make it in."
        raise bad_input("skill_exists", f"{folder} already exists.", fix) from None
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).touch(0o777 if text.startswith("#!") else 0o666)
            (folder / path).write_text(text, encoding="utf-8")
    except BaseException:
        remove_tree(folder)  # half a skill would block the next try
        raise
    return NewSkill(name, str(folder), [*files])
