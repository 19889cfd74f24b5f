"""The event log, and the context and thread that are projected from it."""
