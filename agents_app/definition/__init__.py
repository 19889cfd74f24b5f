"""The schema of the agent file, and the form in which a definition is stored."""
