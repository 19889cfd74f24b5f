"""The agent loop. Start reading at `loop`."""
