"""How what happens in a session becomes a memory. The model proposes; code decides."""
