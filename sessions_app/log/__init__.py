"""The append-only log: event types, the one way to write, and the ways to read."""
