"""The small program that stands between Skillyard and its commands.

    server (main.py)  ->  a supervisor for each running command (command.py)  ->  the command

It runs in an interpreter of its own, which sees nothing of Skillyard but this folder. So it imports
only the standard library, and only the quick parts: `signal`, `json` or `typing` would each add
milliseconds to a sandbox's start, and make every fork dearer.
"""
