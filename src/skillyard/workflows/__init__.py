"""Workflows: the document, its check, and its interpreter."""
