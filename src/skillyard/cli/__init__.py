"""The command line: it parses arguments, calls `api`, and shows the result."""
