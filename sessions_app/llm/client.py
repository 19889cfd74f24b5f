"""Call a model: the body that is sent, and the one layer that retries and keeps time."""

import json
import random
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import orjson

from sessions_app.errors import ModelError
from sessions_app.llm.cost import cost_of
from sessions_app.llm.diagnosis import diagnose_event
from sessions_app.llm.errors import TransientError
from sessions_app.llm.exchange import TICK_SECONDS, Received, exchange
from sessions_app.llm.protocols import protocol_named
from sessions_app.llm.reader import ReplyReader
from sessions_app.llm.replies import answer_so_far
from sessions_app.llm.spec import Connection
from sessions_app.llm.sse import DONE
from sessions_app.messages import ModelProfile, Reply, Request
from sessions_app.values import JsonObject, well_formed

FIRST_BACKOFF_SECONDS = 0.5
MAX_WAIT_SECONDS = 60
# Showing all of a long answer after each chunk would take quadratic time.
SHOWN_ONE_BY_ONE = 100
SHOW_EVERY_SECONDS = 0.05


def request_bytes(request: Request) -> bytes:
    """Return exactly what is sent, which depends on the request alone."""
    body = protocol_named(request.profile.protocol).body(request) | request.profile.extra_body
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:  # It holds half a surrogate pair, or a number past 64 bits.
        return well_formed(json.dumps(body, ensure_ascii=False, separators=(",", ":"))).encode()


def request_body(request: Request) -> JsonObject:
    """The JSON that is sent, which shares no part with the request."""
    body: JsonObject = json.loads(request_bytes(request))
    return body


def complete(
    connection: Connection,
    request: Request,
    on_progress: Callable[[str], None] | None = None,
    body: bytes | None = None,
) -> Reply:
    """Get one reply, or raise ModelError, ContextOverflow or AccessRefused.

    `on_progress` gets the whole answer so far, several times a second, whether or not
    anything arrives. That text starts again after a retry. Whatever it raises ends the call and
    passes through untouched. `body` is for a caller that has the request's bytes already.
    """
    body = body or request_bytes(request)
    return RetryingCall(connection, request.profile, body, on_progress or (lambda text: None)).run()


class RetryingCall:
    """Makes one call, and tries again after a transient error while time and retries remain.

    An attempt returns its failure, so that nothing `on_progress` raises is taken for one.
    """

    def __init__(
        self,
        connection: Connection,
        profile: ModelProfile,
        body: bytes,
        on_progress: Callable[[str], None],
    ) -> None:
        self.connection = connection
        self.spec = connection.spec
        self.profile = profile
        self.body = body
        self.on_progress = on_progress
        self.started = time.monotonic()
        self.deadline = self.started + self.spec.timeout
        self.retries = 0

    def run(self) -> Reply:
        while isinstance(outcome := self._attempt(), ModelError):
            wait = self._wait_after(outcome)
            if wait is None:
                raise self._final(outcome)
            self._sleep(wait)
            self.retries += 1
        latency_ms = round((time.monotonic() - self.started) * 1000)
        cost = cost_of(self.spec, outcome.usage, outcome.cost)
        return replace(outcome, cost=cost, latency_ms=latency_ms, retries=self.retries)

    def _attempt(self) -> Reply | ModelError:
        reader = protocol_named(self.profile.protocol).reader()
        ended, events, show_at = False, 0, 0.0
        with closing(exchange(self.connection, self.body)) as arrivals:
            while time.monotonic() < self.deadline:
                try:
                    received = next(arrivals)
                    if received:
                        ended = self._read(reader, received) or ended
                except StopIteration:
                    break
                except ModelError as error:
                    # Once the server has said why the reply ended, only usage can be lost.
                    if reader.finish and isinstance(error, TransientError):
                        break
                    return error
                events += 1
                if events < SHOWN_ONE_BY_ONE or time.monotonic() >= show_at:
                    self.on_progress(answer_so_far(reader.text))
                    show_at = time.monotonic() + SHOW_EVERY_SECONDS
                # Reading on for a tick lets the response end, and its connection be used again.
                if ended and received is None:
                    break
        if reader.finish:
            return reader.reply(self.profile.model)
        if time.monotonic() >= self.deadline:
            return TransientError(
                f"No complete reply came within {self.spec.timeout:g} s (timeout)."
            )
        return TransientError("The stream ended before the reply was complete.")

    def _read(self, reader: ReplyReader, received: Received) -> bool:
        """Feed the reader, and tell whether the server has said that nothing follows."""
        text = received.text.strip()
        if text in {"", DONE} and not received.whole:
            return bool(text)
        try:
            event = json.loads(text)
            if failure := reader.error_in(event[0] if isinstance(event, list) else event):
                raise diagnose_event(self.connection, failure)
            if received.whole:
                reader.read_document(event)
            else:
                reader.read_event(event)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise ModelError(
                f"The answer from {self.spec.url} is not in the {self.spec.protocol} protocol. "
                "Check protocol and base_url."
            ) from error
        return reader.is_closed

    def _wait_after(self, error: ModelError) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        if not isinstance(error, TransientError) or self.retries >= self.spec.retries:
            return None
        backoff = FIRST_BACKOFF_SECONDS * 2**self.retries * random.uniform(0.75, 1)
        wait = min(backoff if error.retry_after is None else error.retry_after, MAX_WAIT_SECONDS)
        return wait if time.monotonic() + wait < self.deadline else None

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self.on_progress("")
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, TICK_SECONDS))
            self.on_progress("")

    def _final(self, error: ModelError) -> ModelError:
        tries = f" Tried {self.retries + 1} times." if self.retries else ""
        message = f"Model {self.connection.name!r}: {error}{tries}"
        if isinstance(error, TransientError):
            error = ModelError()
            error.is_outage = True
        error.args = (message,)
        error.retries = self.retries
        return error
