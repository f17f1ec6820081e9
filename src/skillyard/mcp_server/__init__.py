"""The MCP front end. Its modules need the `mcp` extra."""
