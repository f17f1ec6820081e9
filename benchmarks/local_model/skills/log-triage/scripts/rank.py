"""Counts the lines of a file, the most common first."""

import sys
from collections import Counter
from pathlib import Path

for message, count in Counter(Path(sys.argv[1]).read_text().splitlines()).most_common():
    print(f"{count} times: {message}")
