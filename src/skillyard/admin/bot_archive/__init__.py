"""Moves a bot from one home to another, as a file of JSON Lines."""
