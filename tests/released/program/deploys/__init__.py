"""A user's app, which extends the console in the ways that the release describes."""
