"""The gateway: oversees an agent that runs elsewhere, by standing between it and its model."""
