"""How memories enter a session, and how it learns that one is no longer valid."""
