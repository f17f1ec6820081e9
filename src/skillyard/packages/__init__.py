"""Installs Python and Node packages into cached environments that commands see read-only."""
