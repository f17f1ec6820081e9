"""The agent loop, and the context that it gives a model."""
