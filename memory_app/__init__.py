"""Long-term memory, shared between agents."""
