"""What a person or a client can do to a session. Pages, the API and commands all call these."""
