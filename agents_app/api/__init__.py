"""The HTTP API for agents. Each module has a `router`."""
