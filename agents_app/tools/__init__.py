"""What an agent can call: HTTP APIs, Python functions, MCP servers and built-in tools."""
