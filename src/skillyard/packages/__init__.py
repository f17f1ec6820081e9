"""Installs Python and Node packages into cached environments that commands see read-only."""

from skillyard.packages.cache import sweep

__all__ = ["sweep"]
