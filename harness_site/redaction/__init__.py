"""Erases leaked payloads and end users from everything that the other apps keep."""
