"""Runs commands, confined: a `Policy` goes in and an `Outcome` comes out (`policy.py`).

`select.py` picks one of `backends/`, which turns the policy into a `Launch`. `process.py` opens a
sandbox with the `supervisor/` program in it, and `pool.py` keeps that for a session's next command.
"""
