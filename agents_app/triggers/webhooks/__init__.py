"""Webhooks: who sent a delivery, what it asks for, and the session and run that it gets."""
