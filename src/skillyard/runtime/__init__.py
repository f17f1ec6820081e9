"""Wires the layers together, and takes a run from its start to its end."""
