"""Tries a change to an agent on the steps that it has already taken."""
