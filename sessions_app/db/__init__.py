"""Database and Redis plumbing that knows nothing of sessions."""
