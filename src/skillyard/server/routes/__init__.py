"""The routes under /v1. Each gets the `yard` of the caller's own scope."""
