"""The state of the line to one server: how much more it may send, and why it was cut."""

from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

ENVELOPE_BYTES = 1_000_000
"""Allowed on top of `max_bytes`, for the tool list and whatever surrounds an answer."""
MAX_MESSAGES = 10_000


class Failure(Exception):
    """A request got no answer. The message is a sentence about the server."""


class Unsent(Failure):
    """The server certainly did not act on it."""


class Stale(Unsent):
    """The connection had ended, so a new one may do better."""


class Wire:
    def __init__(self, max_bytes: int) -> None:
        self.cause: Future[str] = Future()
        self.last_words = ""
        """The end of a process's standard error."""
        self.requests_open = 0
        self._max_bytes = max_bytes
        self._bytes = self._messages = 0

    @property
    def is_cut(self) -> bool:
        return self.cause.done()

    def cut(self, cause: str) -> None:
        """End the connection, from any thread. The first cause stands."""
        with suppress(InvalidStateError):
            self.cause.set_result(cause)

    def admits(self, size: int, messages: int) -> bool:
        """Count what has come in, and cut the line once that is a flood."""
        self._bytes += size
        self._messages += messages
        shares = max(1, self.requests_open)
        if self._bytes > (self._max_bytes + ENVELOPE_BYTES) * shares:
            self.cut(f"It sent more than the limit of {self._max_bytes:,} bytes.")
        elif self._messages > MAX_MESSAGES * shares:
            self.cut(f"It sent more than {MAX_MESSAGES:,} messages with no answer among them.")
        return not self.is_cut

    def count_afresh(self) -> None:
        self._bytes = self._messages = 0
