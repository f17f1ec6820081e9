from skillyard.tools.guarded_sandboxes import GuardedSandboxes

__all__ = ["GuardedSandboxes"]
