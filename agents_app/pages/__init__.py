"""The pages and actions that concern agents."""
