"""Keeps open pages up to date: a watcher nudges, and each audience reads the log for itself."""
