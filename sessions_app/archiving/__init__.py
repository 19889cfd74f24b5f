"""Tiered storage: which payloads may leave the database, and moving them to the archive."""
