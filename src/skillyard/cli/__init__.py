"""The command line: it parses, calls the runtime, and presents."""
