"""Runs one command, confined: a `Policy` goes in and an `Outcome` comes out (`policy.py`).

`select.py` picks one of `backends/`, which turns the policy into a `Launch`. `process.py` then runs
the command under the `supervisor/` program.
"""
