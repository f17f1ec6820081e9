"""The tools that a model sees. They work without the agent loop."""
