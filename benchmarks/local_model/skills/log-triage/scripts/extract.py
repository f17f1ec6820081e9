"""Writes the message of each ERROR line of a log to another file."""

import sys
from pathlib import Path

log, target = map(Path, sys.argv[1:])
lines = log.read_text().splitlines()
target.write_text("".join(f"{line.split('ERROR ')[1]}\n" for line in lines if "ERROR " in line))
print(f"Wrote the errors to {target}.")
