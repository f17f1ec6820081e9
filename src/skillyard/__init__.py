"""Run Agent Skills with any model: sandboxed, pinned by hash, safe to kill."""
