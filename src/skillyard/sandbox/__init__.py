"""Confining commands, and the folders that they work in."""
