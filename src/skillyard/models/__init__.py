"""Talks to models. `connect.py` is the way in, and `model.py` the protocol that callers use.

A new provider is a row in `providers.PROVIDERS`. A new wire protocol is a module in `wire/`.
"""
