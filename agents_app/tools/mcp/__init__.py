"""Tools that MCP servers offer. The SDK is slow to import, so the first connection loads it."""
