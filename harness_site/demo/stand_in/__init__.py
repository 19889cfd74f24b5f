"""A rule-based stand-in for a model. It knows only the messages that it is sent."""
