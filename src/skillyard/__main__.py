"""`python -m skillyard` is the command line."""

from skillyard.cli.main import main

main()
