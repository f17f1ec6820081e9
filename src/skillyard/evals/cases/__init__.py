"""Reads the case files that people already have, and adds cases to them."""
