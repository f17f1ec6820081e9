"""Checking, starting and packing skills."""
