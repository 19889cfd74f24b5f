"""Tags that let the pages of sessions show their agents."""
