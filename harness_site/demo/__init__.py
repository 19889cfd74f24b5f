"""The demo: a simulated GPU fleet, the agent that manages it, and a stand-in for its model."""
