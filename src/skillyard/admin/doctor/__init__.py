"""Finds what would stop a run, on this machine or with one skill."""
