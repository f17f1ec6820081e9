"""Finds what a skill, or one command of it, needs. Nothing is run or installed."""

from skillyard.skills.needs.analysis import analyse
from skillyard.skills.needs.command import CommandNeeds, for_command
from skillyard.skills.needs.known import conda_package_of, distribution_of
from skillyard.skills.needs.values import Analysis, Read, Unread, text_of

__all__ = [
    "Analysis",
    "CommandNeeds",
    "Read",
    "Unread",
    "analyse",
    "conda_package_of",
    "distribution_of",
    "for_command",
    "text_of",
]
