"""The MCP client. The SDK is an extra, and slow to import, so it is loaded at the first use."""
