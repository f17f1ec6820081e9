"""Skillyard beside its peers. `__main__` says how to run it."""
