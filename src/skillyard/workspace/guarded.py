from skillyard.workspace.guard import is_under

__all__ = ["is_under"]
