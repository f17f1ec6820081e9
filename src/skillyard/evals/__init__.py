"""Evals: run a skill's cases with and without it, and say whether it helps."""
