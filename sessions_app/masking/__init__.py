"""Keeps secrets out of the log: finds them in text, masks them, and encrypts stored ones."""
