from skillyard.workspace.guard import recover

__all__ = ["recover"]
