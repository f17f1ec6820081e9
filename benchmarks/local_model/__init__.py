"""Measures the local model on varied requests. See docs/reference/models.md."""
