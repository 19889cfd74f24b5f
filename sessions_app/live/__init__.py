"""Keeps open pages up to date: a watcher nudges sockets, and each reads the log for itself."""
