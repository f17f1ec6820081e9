"""Moved to toolbox.py."""

from skillyard.tools.toolbox import Authorize, Call, Gate, Verdict

__all__ = ["Authorize", "Call", "Gate", "Verdict"]
