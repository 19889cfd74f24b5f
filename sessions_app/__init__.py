"""The event log, and the context and thread that are projected from it."""

from sessions_app import released_names

released_names.install()
