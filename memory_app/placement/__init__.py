"""How memories enter a session, and how it learns that one no longer holds."""
