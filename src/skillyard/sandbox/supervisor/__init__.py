"""The small program that stands between Skillyard and one command.

It starts once per command, in an interpreter of its own, and under bubblewrap it sees nothing of
Skillyard but this folder. So it imports only the standard library, and only the quick parts:
`signal`, `json` or `typing` would each add several milliseconds to every command.
"""
