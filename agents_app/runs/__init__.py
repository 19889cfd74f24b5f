"""Runs as rows and as events: queueing one, and reading how far it has come."""
