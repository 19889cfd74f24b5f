"""Agents: their definitions, tools and runs."""
