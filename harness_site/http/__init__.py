"""The HTTP server and Django's handler, with the limits on a request's body."""
