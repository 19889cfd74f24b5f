"""Template tags about memory."""
