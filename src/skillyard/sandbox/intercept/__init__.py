"""Answers the system calls that Landlock cannot confine."""
