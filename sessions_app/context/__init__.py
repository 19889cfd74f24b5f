"""What a model is sent: a small view of a session, computed from its log alone."""
