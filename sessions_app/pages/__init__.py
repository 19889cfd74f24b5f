"""The pages of a session: its thread, its panels and the inspector."""
