"""The task and the tool that every agent is given.

Each agent is a program that takes the model's base URL, keeps what it stores under $HOME, and
prints the answer. Its limit on rounds is lifted, and all else is as it comes.
"""

import hashlib

TASK = "Look up each order in the table, then write a short report on the late deliveries."
MOST_ROUNDS = 100_000


def lookup_order(number: int) -> str:
    """Fetch one order."""
    return hashlib.shake_128(str(number).encode()).hexdigest(100)
