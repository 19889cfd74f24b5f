"""What wakes an agent: its schedule, webhooks, and other agents' events."""
