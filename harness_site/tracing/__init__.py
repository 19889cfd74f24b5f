"""Traces: what led to something and what came of it, across sessions, agents and memory."""
