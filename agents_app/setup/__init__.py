"""Connecting a model, and trying models and tools before an agent depends on them."""
