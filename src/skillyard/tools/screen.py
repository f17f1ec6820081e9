"""Turns what a command drew for a terminal into plain text. No I/O."""

import re

REDRAWN = "[Only the last frame of a redrawn line is shown. `cat -v` shows all.]"

_CONTROL = re.compile(r"[\r\x08\x1b]")
# The cursor goes to the line's start, or up or down. What comes next replaces a line.
_MOVE = r"\r|\x1b\[(?:[01]?G|2K|(\d{0,4})([ABEF]))"
_FRAME = re.compile(rf"([^\r\n\x1b]+)|(\n)|{_MOVE}")
# Every other code: colours and the like, titles and links, and those of two or three characters.
_CODE = re.compile(
    rf"(?!{_MOVE})\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[ -/]*[0-~])?"
)


def last_frame(text: str) -> str:
    """Return `text` without colour codes, and with each redrawn line as it was drawn last.

    A note says if a line was redrawn, since a file with old Macintosh line ends looks the same.
    """
    if not _CONTROL.search(text):
        return text
    lines, row, redrawn = [""], 0, False
    for match in _FRAME.finditer(_CODE.sub("", text)):
        frame, line_feed, count, direction = match.groups()
        if line_feed:
            row += 1
            if row == len(lines):
                lines.append("")
        elif direction:
            step = int(count or 1) * (-1 if direction in "AF" else 1)
            row = min(max(row + step, 0), len(lines) - 1)
        elif frame and (frame.strip() or not lines[row]):  # blanks only wipe the last frame
            redrawn = redrawn or bool(lines[row].strip())
            lines[row] = _backspaced(frame)
    shown = "\n".join(lines)
    return f"{shown.rstrip()}\n{REDRAWN}\n" if redrawn else shown


def _backspaced(frame: str) -> str:
    if "\b" not in frame:
        return frame
    kept: list[str] = []
    cursor = 0
    for char in frame:
        if char == "\b":
            cursor = max(cursor - 1, 0)
        else:
            kept[cursor : cursor + 1] = char
            cursor += 1
    return "".join(kept)
