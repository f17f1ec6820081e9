"""Copies an embedded home into a cluster. Nothing imports it until that is asked for."""
