"""The fault drill: agents, writers and viewers keep working while parts of the console fail."""
