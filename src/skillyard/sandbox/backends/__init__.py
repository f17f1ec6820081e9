"""One file for each way to confine a command."""
