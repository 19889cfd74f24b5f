"""The HTTP API for sessions. Each module has a `router`."""
