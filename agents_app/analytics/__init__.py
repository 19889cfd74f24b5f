"""Figures about agents over time: counted from the log, kept in rollups, and drawn."""
