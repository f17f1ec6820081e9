"""Measures the local model on varied requests. See docs/local-model.md."""
