"""The user's git repository: where it is, its config and index, and a copy for commands."""
