"""Logs an agent's OpenTelemetry spans as threads, in the way that the gateway logs requests."""
