"""The agent loop, for agents that the console runs. Start reading at `run`."""
