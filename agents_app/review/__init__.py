"""Monitors, their findings, and the digest."""
