"""The HTTP API and the pages: thin front ends over `api`."""
