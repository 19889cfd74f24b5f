"""Named channels for notifications: the services that they reach, their storage, and sending."""
